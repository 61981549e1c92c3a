"""Modules that are written in Python."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import ndarray as nd
from mxnet._frontend.types import GradReqs
from mxnet.initializer import Uniform
from mxnet.module._types import BothParams, Initialize, InputShapes, Log, Outputs, Params, Settings, Store
from mxnet.module.base_module import BaseModule
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import require

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.module.module import Module
    from mxnet.optimizer import Optimizer

__all__ = ["PythonLossModule", "PythonModule"]


class PythonModule(BaseModule):
    """The base of modules without parameters. A subclass writes the passes and ``_compute_output_shapes``."""

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Log = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._label_names = list(data_names), list(label_names or ())
        self._output_names = output_names
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    data_names = property(lambda self: self._data_names, doc="The names of the data.")
    output_names = property(lambda self: self._output_names, doc="The names of the outputs.")
    data_shapes = property(lambda self: self._data_shapes, doc="The data that is bound.")
    label_shapes = property(lambda self: self._label_shapes, doc="The labels that are bound, or None.")
    output_shapes = property(lambda self: self._output_shapes, doc="The name and the shape of each output.")

    def _compute_output_shapes(self) -> Any:
        raise NotImplementedError

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: GradReqs = "write",
    ) -> None:
        """Note the shapes of the inputs, and work out those of the outputs."""
        if self._is_repeat("binded", force_rebind, "force_rebind"):
            return
        require(
            grad_req == "write" and shared_module is None, "A PythonModule writes its gradients, and shares nothing."
        )
        for names, shapes in ((self._data_names, data_shapes), (self._label_names, label_shapes)):
            require(
                shapes is None or [each[0] for each in shapes] == names, f"The shapes {shapes} are not for {names}."
            )
        self._data_shapes, self._label_shapes = data_shapes, label_shapes
        self._output_shapes = self._compute_output_shapes()
        self.for_training, self.inputs_need_grad, self.binded = for_training, inputs_need_grad, True

    def init_params(
        self,
        initializer: Initialize | None = Uniform(0.01),
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """There are no parameters to fill."""
        self.params_initialized = True

    def get_params(self) -> BothParams:
        """Return two empty dicts."""
        return {}, {}

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """There are no parameters to optimize."""
        self.optimizer_initialized = True

    def update(self) -> None:
        """There are no parameters to update."""

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Give the metric the outputs, if the module takes labels."""
        if self._label_shapes is not None:
            require(not pre_sliced, "A PythonModule runs on one context, so its labels cannot be sliced.")
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """Passes scores on unchanged, and takes their gradient from ``grad_func(scores, labels)``."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Log = logging,
        grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        require(len(data_names) == len(label_names) == 1, "A PythonLossModule takes one input and one label.")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._grad_func = grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(self._output_names[0], self._data_shapes[0][1])]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Keep the scores, and when training the labels."""
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute the gradient of the scores."""
        require(out_grads is None and self.for_training, "A loss is bound for training, and takes no out_grads.")
        self._backward_impl()

    def _backward_impl(self) -> None:
        if self._grad_func is None:
            raise NotImplementedError("Give PythonLossModule a grad_func, or override _backward_impl.")
        self._scores_grad = nd.array(self._grad_func(self._scores, self._labels))

    def get_outputs(self, merge_multi_context: bool = True) -> Outputs:
        """Return the scores."""
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> Outputs:
        """Return the gradient of the scores."""
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
