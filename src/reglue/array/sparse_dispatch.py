"""Runs a call that has a sparse input or output."""

from collections.abc import Callable, Sequence
from typing import Any
from weakref import ref

import torch
from torch import Tensor

from reglue.array import tape
from reglue.array.array import Array, join
from reglue.array.sparse import Cell, SparseArray, operand_of, stype_of, warn_of_densifying, whole
from reglue.core.modes import state
from reglue.core.torch_private import is_alias
from reglue.ops.call import Call, bind
from reglue.ops.gradients import can_take_rows, with_zero_gradients
from reglue.ops.sparse import routes, updates
from reglue.ops.sparse.layouts import Operand, Rows, SparseLayout, densified, stored_as
from reglue.ops.sparse.routes import Route


def execute(call: Call, inputs: Sequence[Array], cls: Any, on_dense: Callable[..., list[Any]]) -> list[Any]:
    """``on_dense`` runs the call on dense arrays."""
    call.prepare_for([array._data for array in inputs])
    route = routes.find(call, tuple(map(stype_of, inputs)), [tuple(array._data.shape) for array in inputs])
    operands = [whole(x) if position in call.mutated else operand_of(x._data) for position, x in enumerate(inputs)]
    if route is None or route.densifies:
        warn_of_densifying(call.op.title, operands)
    if route is None:
        return on_dense(call, list(map(_dense, inputs, operands)), cls)
    if call.op.detaches:
        view = inputs[0]._wrap(inputs[0]._data, inputs[0]._ctx)
        join(inputs[0], view)
        return [view]
    with inputs[0]._ctx as ctx:
        result = _owned(stored_as(route.forward(*operands), route.stype), operands)
    output = cls._wrap(result, ctx) if isinstance(result, Tensor) else SparseArray._holding(result, ctx)
    if state.recording:
        _record(call, route, inputs, operands, output)
    return [output]


def stepped_in_place(call: Call, inputs: Sequence[Array]) -> bool:
    """Take a lazy optimizer step into its own weight, at the cost of its rows. Return False if it is no such step."""
    if state.recording or state.trace or state.observers or not updates.is_lazy(call, list(map(stype_of, inputs))):
        return False
    call.prepare_for([array._data for array in inputs])
    weight, grad, *states = inputs
    rows: Any = operand_of(grad._data)
    updates.step(call, whole(weight), rows, *map(whole, states))
    return True


def _dense(array: Array, layout: Operand) -> Array:
    if not array._is_sparse:
        return array
    dense = array._wrap(densified(layout), array._ctx)
    if state.recording:
        call = bind("cast_storage", {"stype": "default"}, 1)
        _record(call, Route("default", densified, lambda position, gradient, data: gradient), [array], [layout], dense)
    return dense


def _values(operand: Operand) -> Tensor:
    return operand if isinstance(operand, Tensor) else operand.values


def _owned(result: Operand, operands: Sequence[Operand]) -> Operand:
    values = _values(result).contiguous()
    if any(is_alias(values, _values(each)) for each in operands):
        values = values.clone()
    return values if isinstance(result, Tensor) else result.holding(values)


def _record(call: Call, route: Route, inputs: Sequence[Array], operands: Sequence[Operand], output: Array) -> None:
    tapes = [tape.tracked(array) for array in inputs]
    tracked = {position: tensor for position, tensor in enumerate(tapes) if tensor is not None}
    if not tracked:
        return
    data = output._data
    value = data.stand_in() if isinstance(data, Cell) else data if data.is_floating_point() else data.double()
    flowing = {i: tensor for i, tensor in tracked.items() if i not in call.blocked and not inputs[i]._stops_gradient}

    def gradient_of(position: int, gradient: Operand) -> Operand:
        found = route.backward and route.backward(position, gradient, *operands)
        if found is None:
            warn_of_densifying(f"The gradient of {call.op.title}", operands)
            return routes.dense_gradient(call, position, gradient, *operands)
        return found

    if flowing:
        value = _SparseStep.apply([value], gradient_of, list(flowing), *flowing.values())  # type: ignore[no-untyped-call]
    value = with_zero_gradients(value, [tensor for position, tensor in tracked.items() if position not in flowing])
    sources = [ref(x) if t is None or x._leaf else x._history for x, t in zip(inputs, tapes)]
    tape.put_on_tape(output, value, history=(call, sources, 0))


class _SparseStep(torch.autograd.Function):
    """Gradients pass by rows between these nodes and on to variables. torch's own nodes get dense ones."""

    @staticmethod
    def forward(ctx: Any, value: list[Tensor], gradient_of: Any, positions: list[int], *tapes: Tensor) -> Tensor:
        ctx.gradient_of, ctx.positions = gradient_of, positions
        ctx.takers = [(x.dtype, can_take_rows(x) and isinstance(x.grad_fn, type(ctx) | None)) for x in tapes]
        ctx.set_materialize_grads(False)
        return value[0].detach()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        if gradient is None:
            return (None,) * (3 + len(ctx.positions))
        head, found = operand_of(gradient), []
        for position, (dtype, takes_rows) in zip(ctx.positions, ctx.takers):
            each: Tensor | SparseLayout = ctx.gradient_of(position, head)
            found.append((each.to_torch() if takes_rows and isinstance(each, Rows) else densified(each)).to(dtype))
        return None, None, None, *found
