"""Modules in a chain."""

from __future__ import annotations

import copy
import logging
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from mxnet._frontend.types import GradReqs
from mxnet.initializer import Uniform
from mxnet.module._types import Batch, BothParams, Initialize, InputShapes, Log, Outputs, Params, Settings, Store
from mxnet.module.base_module import BaseModule
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import one_of, require

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.module.module import Module
    from mxnet.monitor import Monitor
    from mxnet.optimizer import Optimizer

__all__ = ["SequentialModule"]


class SequentialModule(BaseModule):
    """Feeds each module's outputs to the next as its data."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Log = logging) -> None:
        super().__init__(logger)
        self._modules: list[Any] = []
        self._metas: list[dict[str, Any]] = []
        self._label_shapes: Any = None

    def add(self, module: BaseModule, **kwargs: Any) -> Self:
        """Append a module. With ``take_labels`` it gets the labels; with ``auto_wiring`` its inputs go by position."""
        for key in kwargs:
            one_of("A keyword of add", key, (self.META_TAKE_LABELS, self.META_AUTO_WIRING))
        self._modules.append(module)
        self._metas.append(kwargs)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    data_names = property(lambda self: self._modules[0].data_names if self._modules else [], doc="The first's data.")
    output_names = property(
        lambda self: self._modules[-1].output_names if self._modules else [], doc="The last's outputs."
    )
    data_shapes = property(lambda self: self._modules[0].data_shapes, doc="The data that is bound.")
    label_shapes = property(lambda self: self._label_shapes, doc="The labels that are bound, or None.")
    output_shapes = property(lambda self: self._modules[-1].output_shapes, doc="The name and shape of each output.")

    def _labelled(self) -> list[Any]:
        return [module for module, meta in zip(self._modules, self._metas) if meta.get(self.META_TAKE_LABELS)]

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
        """Bind each module to the shapes that the one before gives."""
        if self._is_repeat("binded", force_rebind, "force_rebind"):
            return
        require(self._modules and shared_module is None, "A SequentialModule needs modules, and cannot share another.")
        self._label_shapes = label_shapes if self._labelled() else None
        for position, (module, meta) in enumerate(zip(self._modules, self._metas)):
            if meta.get(self.META_AUTO_WIRING):
                data_shapes = [(name, shape) for name, (_, shape) in zip(module.data_names, data_shapes, strict=True)]
            labels = label_shapes if meta.get(self.META_TAKE_LABELS) else None
            passes_back = inputs_need_grad or (for_training and position > 0)
            module.bind(data_shapes, labels, for_training, passes_back, force_rebind, None, grad_req)
            data_shapes = module.output_shapes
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
        """Initialize each module. No two may have a parameter of the same name."""
        if self._is_repeat("params_initialized", force_init, "force_init"):
            return
        self._needs(1)
        names: Counter[str] = Counter()
        for module in self._modules:
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
            names.update(name for values in module.get_params() for name in values)
        repeated = [name for name, count in names.items() if count > 1]
        require(not repeated, f"Several modules have parameters named {repeated}.")
        self.params_initialized = True

    def get_params(self) -> BothParams:
        """Return the arguments and the auxiliary states of all the modules."""
        self._needs(2)
        sides = zip(*(module.get_params() for module in self._modules))
        args, aux = ({name: array for values in side for name, array in values.items()} for side in sides)
        return args, aux

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Give each module an optimizer."""
        self._needs(2)
        for module in self._modules:
            module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        self.optimizer_initialized = True

    def forward(self, data_batch: Batch | Sequence[Batch], is_train: bool | None = None) -> None:
        """Run the modules in order."""
        self._needs(2)
        batch: Any = copy.copy(data_batch)
        for module, meta in zip(self._modules, self._metas):
            for field in ("label", "provide_label"):
                setattr(batch, field, getattr(data_batch, field, None) if meta.get(self.META_TAKE_LABELS) else None)
            module.forward(batch, is_train)
            batch.data, batch.provide_data = module.get_outputs(), None

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Pass gradients back through the modules."""
        for module in reversed(self._modules[1:]):
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._modules[0].backward(out_grads)

    def update(self) -> None:
        """Have each module apply its gradients."""
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> Outputs:
        """Return the last module's outputs."""
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Outputs:
        """Return the gradients of the first module's data."""
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[NDArray] | Sequence[Sequence[NDArray]], pre_sliced: bool = False
    ) -> None:
        """Give the metric the outputs of each module that takes labels."""
        for module in self._labelled():
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        """Have ``mon`` watch every module."""
        for module in self._modules:
            module.install_monitor(mon)
