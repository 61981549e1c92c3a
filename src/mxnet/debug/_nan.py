"""Stopping at the operator that makes the first NaN or infinity."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from reglue.array import dispatch
from reglue.array.array import A, Array
from reglue.array.tape import steps_between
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

    def check_gradients(edges: Sequence[int]) -> Callable[..., None]:
        def hook(gradients: Sequence[Tensor | None], _: Any) -> None:
            with torch.no_grad():
                if flaw := _flaw([gradients[edge] for edge in edges]):
                    problem = Invalid(f"its gradient has {flaw}, in backward.", fix=_FIXES.get(title))
                    raise operator_error(title, problem, operands, origin, name)

        return hook

    for step, edges in steps_between(inputs, outputs):
        if edges:
            step.register_hook(check_gradients(edges))
    return outputs


@contextmanager
def detect_nan() -> Iterator[None]:
    """Within this scope, the first operator to make a NaN or an infinity, forward or backward, raises an error.

    Hybridized blocks run one operator at a time here, so it is slow.
    """
    with dispatch.observing(_watch):
        yield
