"""Stopping at the operator that makes the first NaN or infinity."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from reglue.array import dispatch
from reglue.array.array import A, Array
from reglue.array.tape import steps_between, steps_from
from reglue.core.errors import Invalid
from reglue.core.modes import state
from reglue.core.report import current_origin, operator_error
from reglue.ops.call import Call

_FIXES = {
    "log": "Its input is 0 or negative. Clip it, or use log_softmax instead of the log of a softmax.",
    "sqrt": "Its input is negative, or 0 where the gradient is needed. Add a small constant first.",
    "exp": "Its input is too large. Subtract the maximum first.",
    "broadcast_div": "The divisor has a 0. Add a small constant to it.",
    "elemwise_div": "The divisor has a 0. Add a small constant to it.",
}


def _flaw(tensors: Sequence[Tensor | None]) -> str | None:
    floats = [each.to_dense() for each in tensors if each is not None and each.is_floating_point()]
    if any(each.isnan().any() for each in floats):
        return "NaN"
    return "infinity" if any(each.isinf().any() for each in floats) else None


def _watch(call: Call, inputs: Sequence[Array], compute: Callable[[], list[A]]) -> list[A]:
    before = {name: _flaw([array._data]) for name, array in zip(call.input_names, inputs)}
    outputs = compute()
    node = state.node
    title, operands, origin = call.op.title, dispatch.operands(call, inputs), current_origin(node and node.origin)
    name = node and node.name
    flaw = _flaw([array._data for array in outputs])
    # An infinity that came in, such as a mask, may pass. A NaN that came in has to be reported somewhere.
    if flaw == "NaN" or (flaw and not any(before.values())):
        notes = {key: f"has {kind} already" for key, kind in before.items() if kind}
        problem = Invalid(f"its output has {flaw}.", fix=None if notes else _FIXES.get(title), notes=notes)
        raise operator_error(title, problem, operands, origin, name)

    def error(flaw: str) -> Exception:
        problem = Invalid(f"its gradient has {flaw}, in backward.", fix=_FIXES.get(title))
        return operator_error(title, problem, operands, origin, name)

    _check_gradients(steps_between(inputs, outputs), error)
    return outputs


def _check_gradients(steps: Iterator[tuple[Any, list[int]]], error: Callable[[str], Exception]) -> None:
    def hook(edges: Sequence[int], gradients: Sequence[Tensor | None], _: Any) -> None:
        with torch.no_grad():
            if flaw := _flaw([gradients[edge] for edge in edges]):
                raise error(flaw)

    for step, edges in steps:
        if edges:
            step.register_hook(functools.partial(hook, edges))


class _Detector:
    __call__ = staticmethod(_watch)

    def before_backward(self, roots: Sequence[Tensor]) -> None:
        """Operators that were recorded outside the scope are unknown, but what they send to a variable is seen."""
        fix = "Put the forward pass in detect_nan() too, to learn which operator made it."
        _check_gradients(
            steps_from(roots),
            lambda flaw: operator_error("backward", Invalid(f"the gradient of a variable has {flaw}.", fix=fix)),
        )


@contextmanager
def detect_nan() -> Iterator[None]:
    """Within this scope, the first operator to make a NaN or an infinity, forward or backward, raises an error.

    Hybridized blocks run one operator at a time here, so it is slow.

    Example:
        >>> try:
        ...     with mx.debug.detect_nan():
        ...         nd.log(nd.array([-1]))
        ... except mx.MXNetError as error:
        ...     print(error)
        log: its output has NaN.
        ...
    """
    with dispatch.observing(_Detector()):
        yield
