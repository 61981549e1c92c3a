"""Changing an array in place."""

from collections.abc import Sequence
from weakref import ref

from torch import Tensor

from reglue.array import dispatch, tape
from reglue.array.array import Array, sharers
from reglue.array.assignment import assigned
from reglue.core.errors import Invalid
from reglue.core.modes import state
from reglue.core.report import OperandInfo, operator_error
from reglue.core.storage import share_storage, storage_of, writable
from reglue.ops.call import Call
from reglue.ops.families import subscript


def write(target: Array, source: Array) -> None:
    """Replace all of ``target`` by ``source``, which has its shape. The dtype and the context may differ."""
    if state.trace is not None:
        state.trace.write(target, source)
    else:
        overwrite(target, source)


def overwrite(target: Array, source: Array) -> None:
    """Write, whether or not a trace is open."""
    if source._data.shape != target._data.shape:
        raise _refusal(Invalid("the result does not have the shape of the array that is to hold it."), target, source)
    if state.recording and not _concerns_no_tape(target, [source]):
        _overwrite_recorded(target, source)
    elif source._data is not target._data:
        data = source._data
        writable(target._data).copy_(data.clone() if dispatch.is_alias(data, target._data) else data)


def assign(call: Call, target: Array, others: Sequence[Array]) -> None:
    """Carry out an ``_index_assign`` on ``target`` itself."""
    inputs = [target, *others]
    needs_copy = state.recording and not _can_assign_in_place(call, target, others)
    if needs_copy or state.trace is not None or state.observers:
        write(target, dispatch.invoke(call, inputs, type(target))[0])
        return
    tensors, scalar = [array._data for array in inputs], call.attrs.scalar
    try:
        call.prepare_for(tensors)
        value, indices = (tensors[1], tensors[2:]) if scalar is None else (scalar, tensors[1:])
        subscript.assign(writable(target._data), call.attrs.key, indices, value)
    except Exception as error:
        raise dispatch.explain(error, call, inputs)  # noqa: B904
    if state.recording and any(tape.place_of(array) is not None for array in inputs):
        paths = tape.place_of(target), tape.place_of(others[0]) if scalar is None else None
        tape.put_on_tape(target, assigned(target._data, call.attrs.key, indices, *paths))


def _concerns_no_tape(target: Array, others: Sequence[Array]) -> bool:
    is_unread = storage_of(target._data).is_unread
    return is_unread and all(tape.place_of(array) is None for array in (*sharers(target), *others))


def _can_assign_in_place(call: Call, target: Array, others: Sequence[Array]) -> bool:
    """Otherwise, filling an array row by row would copy all of it for each row."""
    if _concerns_no_tape(target, others):
        return True
    if not storage_of(target._data).is_unread or len(sharers(target)) > 1 or target._leaf:
        return False
    first_index = int(call.attrs.scalar is None)
    floats = all(x._data.is_floating_point() and not x._stops_gradient for x in (target, *others[:first_index]))
    return floats and all(tape.place_of(index) is None for index in others[first_index:])


def is_recorded_variable(array: Array) -> bool:
    """A variable cannot be written while recording, since its gradient would then be for two values."""
    return state.recording and any(each._leaf is not None for each in sharers(array))


def _refusal(problem: Invalid, target: Array, source: Array) -> Exception:
    arrays = {"target": target, "value": source}
    return operator_error(
        "assignment", problem, [OperandInfo(n, a._data.dtype, a._data.shape) for n, a in arrays.items()]
    )


def _overwrite_recorded(target: Array, source: Array) -> None:
    """The tape may hold the old values, so the target and its views move to new memory."""
    if is_recorded_variable(target):
        problem = Invalid(
            "Inplace operations (+=, -=, x[:]=, etc) are not supported when recording with autograd. "
            "This array has a gradient attached.",
            fix="Make a new array (x = x + y), or write under autograd.pause().",
        )
        raise _refusal(problem, target, source)
    if target._is_sparse:  # its old values stay where the tape has them
        writable(target._data).copy_(source._data)
        target._tape = target._history = None
        if not source._stops_gradient and (tensor := tape.tracked(source)) is not None:
            tape.put_on_tape(target, tensor)
        return
    family = sharers(target)
    # An empty view may start anywhere, even beyond the memory.
    low = min((int(each._data.storage_offset()) for each in family if each._data.numel()), default=0)
    spans = [(int(data.storage_offset()) if data.numel() else low, data.numel()) for data in (a._data for a in family)]
    size = max(start + count for start, count in spans) - low
    memory = target._data.as_strided((size,), (1,), low).clone()
    first, count = spans[0]
    memory[first - low : first - low + count] = source._data.reshape(-1)
    value = None if source._stops_gradient else tape.tracked(source)
    storage = storage_of(target._data)
    storage.count_write()
    storage.arrays[:] = map(ref, family)
    for array, (start, length) in zip(family, spans):
        old = array._data
        array._data = memory[start - low : start - low + length].view(old.shape)
        share_storage(old, array._data)
        if array is target or not array._detached:
            _retape(array, first - start, count, value)
    storage.is_unread = True


def _retape(array: Array, offset: int, count: int, value: Tensor | None) -> None:
    """Bring the tape up to date with a write of ``count`` elements at ``offset``, which may reach outside ``array``."""
    before = None if array._stops_gradient else tape.tracked(array)
    start, stop = max(offset, 0), min(offset + count, array._data.numel())
    if (start >= stop and array._data.numel() + count) or (before is None and value is None):
        return
    now = array._data.reshape(-1)
    now = now if now.is_floating_point() else now.double()
    written = now[start:stop] if value is None else value.reshape(-1)[start - offset : stop - offset].to(now)
    whole = (now if before is None else before.reshape(-1)).slice_scatter(written, 0, start, stop)
    tape.put_on_tape(array, tape.standing_for(array._data, whole.view(array._data.shape)))
