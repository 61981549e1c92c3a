"""The side of ``Module`` that runs batches on its executors, and needs no optimizer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mxnet.io._batches import DataDesc
from mxnet.module import _parts
from mxnet.module._types import (
    Batch,
    InputShapes,
    Outputs,
)
from mxnet.module.base_module import BaseModule
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import require
from reglue.core.errors import entry_point

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.monitor import Monitor


class Running(BaseModule):
    _exec_group: Any
    _data_names: list[str]
    _label_names: list[str]
    _data_shapes: Any
    _label_shapes: Any

    def _group_at(self, stages: int) -> Any:
        self._needs(stages)
        return self._exec_group

    data_shapes = property(lambda self: self._group_at(1).data_shapes, doc="The data that is bound.")
    label_shapes = property(lambda self: self._group_at(1).label_shapes, doc="The labels that are bound.")
    output_shapes = property(
        lambda self: self._group_at(1).get_output_shapes(), doc="The name and shape of each output."
    )

    def _describe_inputs(self, data_shapes: Any, label_shapes: Any) -> tuple[Any, Any]:
        both = _parts._parse_data_desc(self._data_names, self._label_names, data_shapes, label_shapes)
        self._data_shapes, self._label_shapes = both
        return both

    @entry_point
    def reshape(self, data_shapes: InputShapes, label_shapes: InputShapes | None = None) -> None:
        """Change the shapes of the inputs."""
        self._group_at(1).reshape(*self._describe_inputs(data_shapes, label_shapes))

    @entry_point
    def forward(self, data_batch: Batch | Sequence[Batch], is_train: bool | None = None) -> None:
        """Compute the outputs for a batch, which ``get_outputs`` then returns.

        Args:
            data_batch: A ``DataBatch``, or a list with one for each context. Its shapes may differ from those that were
                bound.
            is_train: Whether Dropout, BatchNorm and their like behave as in training. By default this is
                ``for_training``.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.forward(mx.io.DataBatch([nd.array([[3, 4]])]))
            >>> module.get_outputs()[0].asnumpy().tolist()
            [[7.0]]
        """
        group = self._group_at(2)
        parts: list[Any] = data_batch if isinstance(data_batch, list) else [data_batch]
        data = _resized(group.data_shapes, [part.data for part in parts])
        require(len(data) == len(group.data_shapes), f"The batch must have an array for each of {group.data_names}.")
        if data != group.data_shapes:
            labels = _resized(group.label_shapes or (), [getattr(part, "label", None) or () for part in parts])
            self.reshape(data, getattr(data_batch, "provide_label", None) or labels or self._unlabelled(data_batch))
        group.forward(data_batch, is_train)

    def _unlabelled(self, batch: Any) -> Any:
        """Labels that come back after a batch without any."""
        return [
            DataDesc(name, array.shape) for name, array in zip(self._label_names, getattr(batch, "label", None) or ())
        ]

    @entry_point
    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute the gradients of the last forward.

        Args:
            out_grads: Weights in the shape of each output, by default 1. Loss operators such as ``SoftmaxOutput`` need
                none.

        Example:
            >>> module = mx.mod.Module(sym.square(sym.var("data")), label_names=None)
            >>> module.bind([("data", (1, 2))], inputs_need_grad=True)
            >>> module.init_params()
            >>> module.forward(mx.io.DataBatch([nd.array([[3, 4]])]))
            >>> module.backward([nd.ones((1, 2))])
            >>> module.get_input_grads()[0].asnumpy().tolist()
            [[6.0, 8.0]]
        """
        self._group_at(2).backward(out_grads)

    def get_outputs(self, merge_multi_context: bool = True) -> Outputs:
        """Return a list with each output of the last forward. The next one may write to the same arrays.

        Args:
            merge_multi_context: Join the contexts' parts of the batch. If not, each output is a list with an array for
                each context.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.forward(mx.io.DataBatch([nd.array([[3, 4]])]))
            >>> [output.shape for output in module.get_outputs()]
            [(1, 1)]
        """
        return self._group_at(2).get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Outputs:
        """Return the gradients of the data, joined over the contexts or as a list for each."""
        return self._group_at(2).get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> Outputs:
        """Return the arrays of ``state_names``, joined over the contexts or as a list for each."""
        return self._group_at(2).get_states(merge_multi_context)

    def set_states(
        self, states: Sequence[NDArray | Sequence[NDArray]] | None = None, value: float | None = None
    ) -> None:
        """Set the states to the arrays ``states``, or fill them with ``value``."""
        self._group_at(2).set_states(states, value)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[NDArray] | Sequence[Sequence[NDArray]], pre_sliced: bool = False
    ) -> None:
        """Give a metric the outputs of the last forward, with their labels.

        Args:
            eval_metric: An ``EvalMetric``.
            labels: A list with an array for each label that was bound, such as a batch's ``label``.
            pre_sliced: ``labels`` has such a list for each context.

        Example:
            >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1), name="out")
            >>> module = mx.mod.Module(net, label_names=["out_label"])
            >>> module.bind([("data", (1, 2))], [("out_label", (1,))])
            >>> module.init_params(mx.init.One())
            >>> batch, metric = mx.io.DataBatch([nd.array([[3, 4]])], [nd.array([5])]), mx.metric.MAE()
            >>> module.forward(batch)
            >>> module.update_metric(metric, batch.label)
            >>> metric.get()
            ('mae', 2.0)
        """
        self._group_at(1).update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        """Have ``mon`` watch the executors."""
        self._group_at(1).install_monitor(mon)


def _resized(descs: Sequence[DataDesc], parts: Sequence[Sequence[Any]]) -> list[DataDesc]:
    """The descriptions with the shapes of a batch, which may come in parts."""
    resized = []
    for desc, arrays in zip(descs, zip(*parts)):
        axis, sizes = DataDesc.get_batch_axis(desc.layout), zip(*(array.shape for array in arrays))
        shape = tuple(sum(each) if k == axis else each[0] for k, each in enumerate(sizes))
        resized.append(desc if shape == tuple(desc.shape) else DataDesc(desc.name, shape, desc.dtype, desc.layout))
    return resized
