"""The tape's step for ``x[key] = value``, when that was carried out in place."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.ops.families import subscript


class _Assigned(torch.autograd.Function):
    """In a run of assignments, one gradient is handed down and cleared piece by piece, with no copy."""

    @staticmethod
    def forward(ctx: Any, parts: tuple[Tensor, Any, Any], before: Tensor | None, value: Tensor | None) -> Tensor:
        data, ctx.key, ctx.indices = parts
        ctx.value = None if value is None else (value.shape, value.device)
        return data.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor | None]:
        is_own = gradient.__dict__.pop("_made_for", None) is ctx and not torch.is_grad_enabled()
        gradient, for_value, rest = gradient.to_dense(), None, None
        if ctx.value is not None:
            shape, device = ctx.value
            selected = subscript.index(gradient, *ctx.indices, key=ctx.key, scalars=True)
            for_value = selected[(None,) * (len(shape) - selected.dim())].sum_to_size(shape).to(device, copy=True)
        if ctx.needs_input_grad[1]:
            rest = gradient if is_own else gradient.clone(memory_format=torch.contiguous_format)
            subscript.assign(rest, ctx.key, ctx.indices, 0)
            if isinstance(earlier := ctx.next_functions[0][0], type(ctx)):
                rest.__dict__["_made_for"] = earlier
        return None, rest, for_value


def assigned(
    data: Tensor, key: subscript.Key, indices: Sequence[Tensor], before: Tensor | None, value: Tensor | None
) -> Tensor:
    """Return ``data`` on the tape. ``before`` and ``value`` are the places there of its old values and the new."""
    result: Tensor = _Assigned.apply((data, key, [each.clone() for each in indices]), before, value)  # type: ignore[no-untyped-call]
    return result
