"""One executor for each context, each with a part of the batch."""

from __future__ import annotations

import itertools
import logging
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import ndarray as nd
from mxnet._frontend.types import GradReqs
from mxnet.base import _as_list
from mxnet.executor import simple_bind
from mxnet.io._batches import DataDesc, described
from mxnet.kvstore.base import total
from mxnet.module._logging import HasLogger
from mxnet.module._types import GroupContexts, InputShapes, Log
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import require
from reglue.core.devices import CPU, Context
from reglue.core.modes import switched

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.monitor import Monitor
    from mxnet.symbol.symbol import Symbol

__all__ = ["DataParallelExecutorGroup"]


def split_batch(batch_size: int, work_load_list: Sequence[float]) -> list[slice]:
    """Cut a batch into consecutive slices, in proportion to the work loads. The last takes what rounding leaves."""
    sizes = (round(load * batch_size / sum(work_load_list)) for load in work_load_list[:-1])
    bounds = [0, *itertools.accumulate(sizes), batch_size]
    slices = list(itertools.starmap(slice, itertools.pairwise(bounds)))
    require(
        all(part.start < part.stop for part in slices),
        f"A batch of {batch_size} is too small for {len(slices)} contexts.",
    )
    return slices


def _merged(parts: Sequence[Sequence[Any]], axes: Sequence[int]) -> list[Any]:
    return [
        nd.concat(*(part.as_in_context(each[0].context) for part in each), dim=axis)
        if axis >= 0 and len(each) > 1
        else each[0]
        for each, axis in zip(parts, axes)
    ]


def _groups_by_context(group2ctxs: Any, count: int) -> list[Any]:
    if not isinstance(group2ctxs, dict):
        require(
            group2ctxs is None or len(group2ctxs) == count, f"group2ctxs needs a dict for each of {count} contexts."
        )
        return list(group2ctxs or [None] * count)
    choices = {group: _as_list(contexts) for group, contexts in group2ctxs.items()}
    require(all(len(each) in (1, count) for each in choices.values()), f"Each group needs 1 or {count} contexts.")
    return [{group: contexts[i % len(contexts)] for group, contexts in choices.items()} for i in range(count)]


class DataParallelExecutorGroup(HasLogger):
    """The executors behind a ``Module``. Lists such as ``param_arrays`` go by name first, and then by context."""

    def __init__(
        self,
        symbol: Symbol,
        contexts: Sequence[Context],
        workload: Sequence[float],
        data_shapes: InputShapes,
        label_shapes: InputShapes | None,
        param_names: Sequence[str],
        for_training: bool,
        inputs_need_grad: bool,
        shared_group: Any = None,
        logger: Log = logging,
        fixed_param_names: Sequence[str] | None = None,
        grad_req: GradReqs = "write",
        state_names: Sequence[str] | None = None,
        group2ctxs: GroupContexts | None = None,
    ) -> None:
        self.symbol, self.contexts, self.workload, self.logger = symbol, contexts, workload, logger
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        self.arg_names, self.aux_names = symbol.list_arguments(), symbol.list_auxiliary_states()
        self.param_names, self.output_names = param_names, symbol.list_outputs()
        self.fixed_param_names, self.state_names = fixed_param_names or [], state_names or []
        self.output_layouts = [DataDesc.get_batch_axis(output.attr("__layout__")) for output in symbol]
        self.group2ctxs = _groups_by_context(group2ctxs, len(contexts))
        self.grad_req = self._requests(grad_req if for_training else "null", described(data_shapes))
        self.shared_data_arrays = shared_group.shared_data_arrays if shared_group else [{} for _ in contexts]
        self.execs: list[Any] = []
        self.bind_exec(data_shapes, label_shapes, shared_group)
        self.num_outputs = len(self.output_names)
        self._total_exec_bytes = sum(each._megabytes for each in self.execs)  # megabytes, as in MXNet

    def _requests(self, grad_req: Any, data: list[DataDesc]) -> dict[str, str]:
        if isinstance(grad_req, list | tuple):
            require(len(grad_req) == len(self.arg_names), f"grad_req needs an item for each of {self.arg_names}.")
            return dict(zip(self.arg_names, grad_req))
        require(isinstance(grad_req, str | dict), f"grad_req must be a string, a list or a dict, not {grad_req!r}.")
        usual, exceptions = (grad_req, {}) if isinstance(grad_req, str) else ("write", grad_req)
        learned = {*self.param_names, *(desc.name for desc in data if self.inputs_need_grad)} - {
            *self.fixed_param_names
        }
        return {**{name: usual if name in learned else "null" for name in self.arg_names}, **exceptions}

    def decide_slices(self, data_shapes: Sequence[DataDesc]) -> list[int]:
        """Share the batch out among the contexts. Returns each input's batch axis."""
        axes = [DataDesc.get_batch_axis(desc.layout) for desc in data_shapes]
        sizes = {desc.name: desc.shape[axis] for desc, axis in zip(data_shapes, axes) if axis >= 0}
        require(len(set(sizes.values())) <= 1, f"All inputs must have one batch size, but they have {sizes}.")
        self.batch_size: int = next(iter(sizes.values()), len(self.contexts))
        self.slices = split_batch(self.batch_size, self.workload)
        return axes

    def bind_exec(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes | None,
        shared_group: Any = None,
        reshape: bool = False,
    ) -> None:
        """Make the executors, or with ``reshape`` derive them from the first ones."""
        data, labels = described(data_shapes), described(label_shapes)
        axes = self.decide_slices(data + labels)
        declared = {node.name for node in self.symbol._graph.variables if node.attrs.get("__dtype__", "-1") != "-1"}
        types = {desc.name: desc.dtype for desc in data + labels if desc.name not in declared}
        execs = []
        for i, part in enumerate(self.slices):
            shapes = {
                desc.name: tuple(part.stop - part.start if k == axis else size for k, size in enumerate(desc.shape))
                for desc, axis in zip(data + labels, axes)
                if desc.name in self.arg_names
            }
            if reshape:
                weights = {name for name in self.param_names if not name.endswith("label")}
                execs.append(self._default_execs[i]._reshaped(shapes, set(self.arg_names) - weights, may_grow=True))
            else:
                sharing = self.param_names, shared_group and shared_group.execs[i], self.shared_data_arrays[i]
                settings = self.contexts[i], self.grad_req, types, None, self.group2ctxs[i]
                execs.append(simple_bind(self.symbol, *settings, *sharing, shapes))
        self.execs = execs
        if not reshape:
            self._default_execs: list[Any] = execs
        self.data_shapes, self.label_shapes = data, labels or None
        self.data_names, self.label_names = [desc.name for desc in data], [desc.name for desc in labels]
        self.data_layouts, self.label_layouts = axes[: len(data)], axes[len(data) :]
        self._collect_arrays()

    def _collect_arrays(self) -> None:
        def collect(table: str, names: Sequence[str]) -> Any:
            return [[getattr(each, table).get(name) for each in self.execs] for name in names]

        self.data_arrays = [list(zip(self.slices, arrays)) for arrays in collect("arg_dict", self.data_names)]
        self.label_arrays = [list(zip(self.slices, arrays)) for arrays in collect("arg_dict", self.label_names)] or None
        self.param_arrays, self.aux_arrays = collect("arg_dict", self.param_names), collect("aux_dict", self.aux_names)
        self.state_arrays = collect("arg_dict", self.state_names)
        self.grad_arrays = collect("grad_dict", self.param_names) if self.for_training else None
        self.input_grad_arrays = collect("grad_dict", self.data_names) if self.inputs_need_grad else None

    def reshape(self, data_shapes: InputShapes, label_shapes: InputShapes | None) -> None:
        """Change the shapes of the inputs, keeping the parameters."""
        if (data_shapes, label_shapes or None) != (self.data_shapes, self.label_shapes):
            self.bind_exec(data_shapes, label_shapes, reshape=True)

    def set_params(
        self, arg_params: Mapping[str, Any], aux_params: Mapping[str, Any], allow_extra: bool = False
    ) -> None:
        """Copy values to every context."""
        for each in self.execs:
            each.copy_params_from(arg_params, aux_params, allow_extra)

    def get_params(self, arg_params: dict[str, Any], aux_params: dict[str, Any]) -> None:
        """Copy the mean over the contexts into the two dicts."""
        for values, names, arrays in (
            (arg_params, self.param_names, self.param_arrays),
            (aux_params, self.aux_names, self.aux_arrays),
        ):
            for name, copies in zip(names, arrays):
                alone = len(copies) == 1 or copies[0]._is_sparse
                mean = copies[0] if alone else total([a.astype("float64") for a in copies]) / len(copies)
                if name not in values or values[name].shape != mean.shape:
                    values[name] = nd.zeros(mean.shape, CPU, copies[0].dtype, copies[0].stype)
                mean.copyto(values[name])

    def _part(self, array: Any, axis: int, i: int) -> Any:
        if axis < 0 or len(self.slices) == 1:
            return array
        return array[(*[slice(None)] * axis, self.slices[i])]

    def _load(self, batch: Any, field: str, targets: Any, axes: Sequence[int]) -> None:
        """A list of batches has one for each context."""
        for i in range(len(self.execs)):
            sliced = isinstance(batch, list)
            for array, places, axis in zip(
                getattr(batch[i] if sliced else batch, field, None) or (), targets or (), axes
            ):
                if (target := places[i][1]) is not None:
                    part = array if sliced else self._part(array, axis, i)
                    require(
                        math.prod(part.shape) == target.size, f"The {field} must be {target.shape}, not {part.shape}."
                    )
                    target[...] = part if part.shape == target.shape else part.reshape(target.shape)

    def _load_batch(self, data_batch: Any) -> None:
        with switched(recording=False):
            self._load(data_batch, "data", self.data_arrays, self.data_layouts)
            self._load(data_batch, "label", self.label_arrays, self.label_layouts)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Give each context its part of the batch, and run it."""
        self._load_batch(data_batch)
        for each in self.execs:
            each.forward(self.for_training if is_train is None else is_train)

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute the gradients on each context."""
        require(self.for_training, "backward needs a module that was bound with for_training=True.")
        given = () if out_grads is None else _as_list(out_grads)
        for i, each in enumerate(self.execs):
            each.backward([self._part(grad, axis, i) for grad, axis in zip(given, self.output_layouts)])

    def get_output_shapes(self) -> list[tuple[str, tuple[int, ...]]]:
        """Return the name and the shape of each output, for the whole batch."""
        shapes = []
        for parts, axis in zip(self.get_outputs(False), self.output_layouts):
            sizes = zip(*(part.shape for part in parts))
            shapes.append(tuple(sum(each) if k == axis else each[0] for k, each in enumerate(sizes)))
        return list(zip(self.output_names, shapes))

    def get_outputs(self, merge_multi_context: bool = True, begin: int = 0, end: int | None = None) -> list[Any]:
        """Return the outputs from ``begin`` to ``end``, joined or as a list for each."""
        parts = [list(each) for each in zip(*(each.outputs[begin:end] for each in self.execs))]
        return _merged(parts, self.output_layouts[begin:end]) if merge_multi_context else parts

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        """Return the gradients of the data, joined or as a list for each."""
        require(self.inputs_need_grad, "Gradients of the data need a module that was bound with inputs_need_grad=True.")
        parts: Any = self.input_grad_arrays
        return _merged(parts, self.data_layouts) if merge_multi_context else parts

    def get_states(self, merge_multi_context: bool = True) -> Any:
        """Return the states, joined or as a list for each."""
        return _merged(self.state_arrays, [0] * len(self.state_names)) if merge_multi_context else self.state_arrays

    def set_states(self, states: Any = None, value: Any = None) -> None:
        """Copy ``states``, in either form of ``get_states``, or else fill all states with the number ``value``."""
        require((states is None) != (value is None), "Give either states or a value.")
        for k, targets in enumerate(self.state_arrays):
            for i, target in enumerate(targets):
                source = value if states is None else states[k]
                whole = states is not None and not isinstance(source, list | tuple)
                target[...] = self._part(source, 0, i) if whole else source if states is None else source[i]

    def update_metric(self, eval_metric: EvalMetric, labels: Any, pre_sliced: bool) -> None:
        """Give the metric each context's labels and outputs."""
        for i, each in enumerate(self.execs):
            parts = (
                labels[i]
                if pre_sliced
                else [self._part(a, axis, i) for a, axis in zip(labels or (), self.label_layouts)]
            )
            eval_metric.update_dict(dict(zip(self.label_names, parts)), dict(zip(self.output_names, each.outputs)))

    def install_monitor(self, mon: Monitor) -> None:
        """Have ``mon`` watch every executor."""
        for each in self.execs:
            mon.install(each)
