"""The operator ``Custom``, which runs a user's ``CustomOp``."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from mxnet.ndarray.ndarray import NDArray, array_class
from reglue.core import dtypes
from reglue.core.errors import Invalid, suggestion
from reglue.core.modes import state, switched
from reglue.graph.graph import Graph
from reglue.graph.node import open_shape
from reglue.ops.attributes import Shape, spell
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, DTypes, NotYet, Shapes, Slots, is_known

registered: dict[str, Callable[..., Any]] = {}


def _describe(op_type: str, _kept: Any = None, **options: Any) -> Any:
    """Make the user's CustomOpProp, which gets every option as a string."""
    if op_type not in registered:
        problem = f"no operator is registered as {op_type!r}.{suggestion(op_type, registered)}"
        raise Invalid(problem, fix="Import the module that has its @mx.operator.register first.")
    return registered[op_type](**{key: spell(value) for key, value in options.items()})


def _prop(attrs: Attrs) -> Any:
    if "_prop" not in vars(attrs):
        attrs._prop = _describe(**vars(attrs))
    return attrs._prop


def _unify(slots: Slots[Any], found: Sequence[Any], read: Callable[[Any], Any], method: str, prop: Any) -> list[Any]:
    """Take in what the user's inference found for the arguments, outputs and states. Return the outputs' share."""
    groups = [*map(list, found), []][:3]
    counts = [len(prop.list_arguments()), len(slots.outputs), len(prop.list_auxiliary_states())]
    if list(map(len, groups)) != counts:
        raise Invalid(f"{method} must return lists of {counts} items, for the arguments, outputs and states: {found}.")
    for position, value in enumerate(groups[0] + groups[2]):
        slots.unify(position, read(value))
    return list(map(read, groups[1]))


def _infer_shapes(prop: Any, shapes: Shapes) -> list[Shape | None]:
    arguments = shapes.inputs[: len(prop.list_arguments())]
    if arguments and not any(map(is_known, arguments)):
        raise NotYet
    try:
        found = prop.infer_shape([[max(size, 0) for size in shape or ()] for shape in arguments])
    except Exception:
        if all(map(is_known, arguments)):
            raise
        raise NotYet from None
    return _unify(shapes, found, lambda shape: open_shape(shape, state.np_shape), "infer_shape", prop)


def _infer_dtypes(prop: Any, types: DTypes) -> list[torch.dtype | None]:
    arguments = types.inputs[: len(prop.list_arguments())]
    if arguments:
        types.known(0)
    found = prop.infer_type([dtype and dtypes.TO_NUMPY[dtype] for dtype in arguments])
    return _unify(types, found, lambda dtype: None if dtype is None else dtypes.as_torch(dtype), "infer_type", prop)


class _Invocation:
    """One forward pass of a CustomOp, and what its backward pass needs."""

    def __init__(self, prop: Any, tensors: Sequence[Tensor], run: Run, kept: dict[Any, Any]) -> None:
        self.run, names = run, [*prop.list_arguments(), *prop.list_auxiliary_states()]
        self._kind = array_class()
        count, unknown = len(prop.list_arguments()), [None] * len(prop.list_outputs())
        shapes = _infer_shapes(prop, Shapes(names, [tuple(each.shape) for each in tensors], list(unknown)))
        types = _infer_dtypes(prop, DTypes(names, [each.dtype for each in tensors], list(unknown)))
        self.inputs = [self._array(each.detach().contiguous()) for each in tensors[:count]]
        self.states = [self._array(each) for each in tensors[count:]]
        self.outputs = [
            self._array(torch.zeros(shape or (), dtype=dtype, device=run.device)) for shape, dtype in zip(shapes, types)
        ]
        key = tuple((each.shape, each.dtype) for each in self.inputs)
        if key not in kept:
            kept[key] = self._call(prop.create_operator, run.ctx, [list(s) for s, _ in key], [t for _, t in key])
        self.operator = kept[key]

    def _array(self, tensor: Tensor) -> NDArray:
        return self._kind._wrap(tensor, self.run.ctx)

    def _call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        modes = {"trace": None, "node": None, "observers": (), "recording": False, "training": self.run.training}
        with switched(**modes), self.run.ctx, torch.enable_grad():
            return method(*args, **kwargs)

    def forward(self) -> tuple[Tensor, ...]:
        arrays = {"in_data": list(self.inputs), "out_data": list(self.outputs), "aux": self.states}
        self._call(self.operator.forward, is_train=self.run.training, req=["write"] * len(self.outputs), **arrays)
        return tuple(each._data.detach() for each in self.outputs)

    def backward(self, gradients: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
        found = [self._array(torch.zeros_like(each._data)) for each in self.inputs]
        self._call(
            self.operator.backward,
            req=["write" if each else "null" for each in wanted[: len(found)]],
            out_grad=[self._array(each.detach().clone(memory_format=torch.contiguous_format)) for each in gradients],
            in_data=list(self.inputs),
            out_data=list(self.outputs),
            in_grad=list(found),
            aux=self.states,
        )
        return [array._data if needed else None for array, needed in zip(found + self.states, wanted)]


class _Bridge(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, invocation: _Invocation, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.invocation = invocation
        return invocation.forward()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.invocation.backward(gradients, ctx.needs_input_grad[1:])


@op(
    "Custom",
    aliases=["_npi_Custom"],
    shape=lambda shapes, attrs: _infer_shapes(_prop(attrs), shapes),
    dtype=lambda types, attrs: _infer_dtypes(_prop(attrs), types),
    input_names=lambda attrs: [*_prop(attrs).list_arguments(), *_prop(attrs).list_auxiliary_states()],
    outputs=lambda attrs: len(_prop(attrs).list_outputs()),
    output_names=lambda attrs: _prop(attrs).list_outputs(),
    mutates=lambda attrs: _prop(attrs).list_auxiliary_states(),
    random=True,  # for all we know: no pass may fold or merge its calls
    differentiates_integers=False,  # that would run the user's code again, on floats
    open_attributes=True,
)
def custom(*data: Tensor, op_type: str, run: Run, **options: Any) -> Any:
    """Run the operator that is registered as ``op_type``. Other keywords go to its ``CustomOpProp``, as strings."""
    outputs = _Bridge.apply(_Invocation(_describe(op_type, **options), data, run, options.get("_kept", {})), *data)  # type: ignore[no-untyped-call]
    return outputs[0] if len(outputs) == 1 else outputs


def keeping_operators(graph: Graph) -> Graph:
    """Return a graph whose Custom nodes each keep one CustomOp, as an executor's do. Otherwise every call makes one."""
    return graph.substitute({node: node.replace(_kept={}).outputs for node in graph.operators if node.op == "Custom"})
