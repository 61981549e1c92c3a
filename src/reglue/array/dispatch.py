"""Executes an operator call on arrays: eagerly, on the tape, or in a trace."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Protocol
from weakref import ref

import torch
from torch import Tensor, is_inference_mode_enabled

from reglue.array import sparse_dispatch, tape
from reglue.array.array import A, Array, join
from reglue.core.devices import Context, current_context
from reglue.core.errors import MXNetError
from reglue.core.modes import state, switched
from reglue.core.report import OperandInfo, operator_error
from reglue.core.torch_modes import in_torch_mode, outside_torch_modes
from reglue.core.torch_private import is_alias as is_alias
from reglue.ops.call import Call
from reglue.ops.registry import Run

_FLOAT32 = torch.float32
_new = object.__new__


class Observer(Protocol):
    """Stands around every operator. While one is watching, compiled graphs run node by node."""

    def __call__(self, call: Call, inputs: Sequence[Array], compute: Callable[[], list[A]]) -> list[A]: ...


def observing(observer: Observer) -> AbstractContextManager[None]:
    return switched(observers=(*state.observers, observer))


def shortcut(kernel: Callable[..., Tensor], array: A, other: Tensor | float | None = None) -> A | None:
    """Small operators are mostly overhead, so on float32, with no mode at work, a kernel is run directly.

    Returns None if the call needs ``invoke``, which is also what explains an error.
    """
    data = array._data
    if data.dtype is not _FLOAT32 or state.recording or state.trace or state.observers or state.casting:
        return None
    if is_inference_mode_enabled():  # whose results have restrictions
        return None
    result = _new(type(array))  # as ``_wrap`` would make it, without the call
    try:
        result._data = owned(kernel(data), (data,)) if other is None else kernel(data, other)
    except RuntimeError:
        return None
    result._ctx = array._ctx
    return result


def invoke(call: Call, inputs: Sequence[Array], cls: type[A], view: bool = False) -> list[A]:
    """Run a call, and record it if a trace is open. With ``view``, the output may share its input's memory."""
    if state.trace is not None:
        return state.trace.invoke(call, inputs, cls, view)  # type: ignore[no-any-return]
    return execute(call, inputs, cls, view)


def execute(call: Call, inputs: Sequence[Array], cls: type[A], view: bool = False) -> list[A]:
    """Run a call, whether or not a trace is open."""
    if in_torch_mode():
        return outside_torch_modes(execute, call, inputs, cls, view)
    if observers := state.observers:
        with switched(observers=observers[:-1]):
            return observers[-1](call, inputs, lambda: execute(call, inputs, cls, view))  # type: ignore[no-any-return]
    ctx = inputs[0]._ctx if inputs else call.values.get("ctx") or current_context()
    tensors, sparse = [], call.makes_sparse
    for array in inputs:
        tensors.append(array._data)
        if array._is_sparse:
            sparse = True
    try:
        if sparse:
            return sparse_dispatch.execute(call, inputs, cls, execute)
        if state.recording and not call.op.detaches:
            for array in inputs:
                if array._tape is not None:
                    tapes = list(map(tape.tracked, inputs))
                    if array._tape is not None:  # or else its history has been freed
                        return _execute_recorded(call, inputs, tapes, cls, ctx, view)
        kernel = call.prepare(tuple([(tensor.shape, tensor.dtype) for tensor in tensors])).kernel
        result = kernel(*tensors, run=Run(ctx, state.training)) if call.op.needs_run else kernel(*tensors)
    except Exception as error:
        raise explain(error, call, inputs)  # noqa: B904
    if view:
        return [_view(result, inputs[0], cls)]
    if type(result) is Tensor:
        return [cls._wrap(owned(result, tensors), ctx)]
    return [cls._wrap(owned(each, tensors), ctx) for each in result]


def owned(result: Tensor, others: Sequence[Tensor]) -> Tensor:
    """Return ``result`` contiguous, and in memory that none of ``others`` sees."""
    if not result.is_contiguous():
        return result.contiguous()
    for other in others:
        if is_alias(result, other):
            return result.clone()
    return result


def repeated_memory(results: Sequence[Tensor], others: Sequence[Tensor]) -> list[bool]:
    """For each result, whether one of ``others`` or an earlier result sees its memory."""
    memories = [tensor.untyped_storage() for tensor in (*others, *results)]  # one object for each allocation
    first: dict[int, int] = {}
    return [first.setdefault(id(memory), i) != i for i, memory in enumerate(memories)][len(others) :]


def _view(result: Tensor, source: Array, cls: type[A]) -> A:
    array = cls._wrap(result.contiguous(), source._ctx)
    if is_alias(array._data, source._data):
        join(source, array)
    return array


def _execute_recorded(
    call: Call, inputs: Sequence[Array], tapes: Sequence[Tensor | None], cls: type[A], ctx: Context, view: bool
) -> list[A]:
    outputs: list[A] = []
    others = () if view else [array._data for array in inputs]
    # An input that is a constant or a variable has no history, only an identity.
    sources = [ref(x) if t is None or x._leaf else x._history for x, t in zip(inputs, tapes)]
    for value, tensor, stops_gradient in tape.run_recorded(call, inputs, tapes, Run(ctx, state.training)):
        kept = owned(value, others)
        if kept is not value and not stops_gradient:
            tensor = kept if tensor is value else tape.standing_for(kept.detach(), tensor)
        array = _view(kept.detach(), inputs[0], cls) if view else cls._wrap(kept.detach(), ctx)
        tape.put_on_tape(array, tensor, stops_gradient, (call, sources, len(outputs)))
        outputs.append(array)
    return outputs


def operands(call: Call, inputs: Sequence[Array]) -> list[OperandInfo]:
    return [OperandInfo(name, x._data.dtype, x._data.shape, x._label) for name, x in zip(call.input_names, inputs)]


def explain(cause: Exception, call: Call, inputs: Sequence[Array]) -> MXNetError:
    node = state.node
    return operator_error(call.op.title, cause, operands(call, inputs), node and node.origin, node and node.name)
