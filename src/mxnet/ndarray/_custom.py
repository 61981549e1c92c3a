"""The operator ``Custom``, which runs a user's ``CustomOp``."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

from mxnet.ndarray.ndarray import NDArray, array_class
from reglue.array.sparse import Cell, SparseArray, any_sparse, operand_of, zeros
from reglue.core import dtypes
from reglue.core.devices import current_context
from reglue.core.errors import Invalid, suggestion
from reglue.core.modes import state, switched
from reglue.core.storage import share_storage
from reglue.graph.graph import Graph
from reglue.graph.node import open_shape
from reglue.ops.attributes import Shape, spell
from reglue.ops.call import Call
from reglue.ops.registry import Run, op
from reglue.ops.rules import Attrs, DTypes, NotYet, Shapes, Slots, is_known
from reglue.ops.sparse.layouts import Operand, densified
from reglue.ops.sparse.routes import Route, storage_rule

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


def _output_stypes(prop: Any, stypes: Sequence[str]) -> list[str]:
    if all(each == "default" for each in stypes):
        return ["default"] * len(prop.list_outputs())
    return list(prop.infer_storage_type(list(stypes))[1])


def _off_tape(tensor: Tensor) -> Tensor:
    """The user's code may write to an input, and that has to be counted."""
    plain = tensor.detach().contiguous()
    if tensor.is_contiguous():
        share_storage(tensor, plain)
    return plain


class _Invocation:
    """One forward pass of a CustomOp, and what its backward pass needs."""

    def __init__(self, prop: Any, tensors: Sequence[Tensor], run: Run, kept: dict[Any, Any]) -> None:
        self.run, names = run, [*prop.list_arguments(), *prop.list_auxiliary_states()]
        self._kind = array_class()
        count, unknown = len(prop.list_arguments()), [None] * len(prop.list_outputs())
        shapes = _infer_shapes(prop, Shapes(names, [tuple(each.shape) for each in tensors], list(unknown)))
        types = _infer_dtypes(prop, DTypes(names, [each.dtype for each in tensors], list(unknown)))
        self.prop = prop
        self.inputs = [self._array(x if isinstance(x, Cell) else _off_tape(x)) for x in tensors[:count]]
        self.states = [self._array(each) for each in tensors[count:]]
        self.outputs = [
            self._zeros(stype, shape or (), dtype or torch.float32)
            for shape, dtype, stype in zip(shapes, types, _output_stypes(prop, [x.stype for x in self.inputs]))
        ]
        key = tuple((each.shape, each.dtype) for each in self.inputs)
        if key not in kept:
            kept[key] = self._call(prop.create_operator, run.ctx, [list(s) for s, _ in key], [t for _, t in key])
        self.operator = kept[key]

    def _array(self, tensor: Tensor) -> NDArray:
        kind: Any = SparseArray if isinstance(tensor, Cell) else self._kind
        return kind._wrap(tensor, self.run.ctx)

    def _zeros(self, stype: str, shape: Sequence[int], dtype: torch.dtype) -> NDArray:
        return self._array(zeros(stype, shape, dtype, self.run.ctx)._data)

    def _call(self, method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        modes = {"trace": None, "node": None, "observers": (), "recording": False, "training": self.run.training}
        with switched(**modes), self.run.ctx, torch.enable_grad():
            return method(*args, **kwargs)

    def forward(self) -> tuple[Tensor, ...]:
        arrays = {"in_data": list(self.inputs), "out_data": list(self.outputs), "aux": self.states}
        self._call(self.operator.forward, is_train=self.run.training, req=["write"] * len(self.outputs), **arrays)
        return tuple(each._data if each._is_sparse else each._data.detach() for each in self.outputs)

    def backward(self, gradients: Sequence[Tensor], wanted: Sequence[bool]) -> list[Tensor | None]:
        stypes = ["default"] * len(self.inputs)
        if any_sparse(self.inputs):
            given = ([each.stype for each in group] for group in (self.inputs, self.outputs))
            dense = ["default"] * len(gradients), stypes, ["default"] * len(self.states)
            stypes = self.prop.infer_storage_type_backward(dense[0], *given, *dense[1:])[3]
        found = [self._zeros(stype, x._data.shape, x._data.dtype) for x, stype in zip(self.inputs, stypes)]
        self._call(
            self.operator.backward,
            req=["write" if each else "null" for each in wanted[: len(found)]],
            out_grad=[self._array(each.detach().clone(memory_format=torch.contiguous_format)) for each in gradients],
            in_data=list(self.inputs),
            out_data=list(self.outputs),
            in_grad=list(found),
            aux=self.states,
        )
        if state.loss_scale != 1 and not self.prop.need_top_grad_:  # it is a loss, and starts its own gradient
            found = [each * state.loss_scale for each in found]
        return [array._data if needed else None for array, needed in zip(found + self.states, wanted)]


class _CustomOpOnTape(torch.autograd.Function):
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
    random=True,  # the user's code may be, so no pass may fold or merge its calls
    differentiates_integers=False,  # that would run the user's code again, on floats
    open_attributes=True,
    runs_python=True,
)
def custom(*data: Tensor, op_type: str, run: Run, **options: Any) -> Any:
    """Run the operator that is registered as ``op_type``. Other keywords go to its ``CustomOpProp``, as strings."""
    outputs = _CustomOpOnTape.apply(
        _Invocation(_describe(op_type, **options), data, run, options.get("_kept", {})), *data
    )  # type: ignore[no-untyped-call]
    return outputs[0] if len(outputs) == 1 else outputs


@storage_rule("Custom")
def _(call: Call, kinds: tuple[str, ...], shapes: Sequence[Shape]) -> Route | None:
    """An operator with one output gets sparse arrays as they are, if its ``infer_storage_type`` is its own."""
    prop, memory = _prop(call.attrs), SimpleNamespace(invocation=None, head=None, found=())
    if call.output_count != 1 or not prop._takes_sparse_arrays():
        return None

    def forward(*operands: Operand) -> Operand:
        tensors = [each if isinstance(each, Tensor) else Cell.of(each) for each in operands]
        run = Run(current_context(), state.training)
        memory.invocation = _Invocation(_describe(**call.values), tensors, run, call.values.get("_kept", {}))
        return operand_of(memory.invocation.forward()[0])

    def backward(position: int, gradient: Operand, *operands: Operand) -> Operand:
        if memory.head is not gradient:  # one call of the user's backward serves all inputs
            wanted = [each not in call.mutated for each in range(len(operands))]
            memory.head, memory.found = gradient, memory.invocation.backward([densified(gradient)], wanted)
        return operand_of(memory.found[position])

    return Route(_output_stypes(prop, kinds[: len(prop.list_arguments())])[0], forward, backward)


def keeping_operators(graph: Graph) -> Graph:
    """Return a graph whose Custom nodes each keep one CustomOp, as an executor's do. Otherwise every call makes one."""
    return graph.substitute({node: node.replace(_kept={}).outputs for node in graph.operators if node.op == "Custom"})
