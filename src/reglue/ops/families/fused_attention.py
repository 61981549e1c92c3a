"""Attention as one kernel, which never holds all the scores. Only a rewrite makes it, and only where it is faster."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue import tune
from reglue.ops import rules
from reglue.ops.families.softmax import softmax
from reglue.ops.gradients import gradients_on_tape
from reglue.ops.registry import op

_LARGEST_TIMED = 2**26  # multiplications, for the scores
_LARGEST_OFFSET = 1e4  # of a whole row of scores

Attend = Callable[..., Tensor]


def _in_parts(scale: float, bias: Tensor | None, length: Tensor | None, *operands: Tensor) -> Tensor:
    queries, keys, values = operands
    scores = torch.bmm(queries, keys.mT) * scale
    return torch.bmm(softmax(scores if bias is None else scores + bias, length), values)


def _mask(bias: Tensor | None, length: Tensor | None, queries: Tensor, keys: Tensor) -> Tensor | None:
    if length is None:
        return bias
    seen = torch.arange(keys.shape[1], device=length.device) < length.long().reshape(*queries.shape[:2], 1)
    return seen if bias is None else bias.where(seen, -math.inf)


def _hides_a_row(bias: Tensor | None, length: Tensor | None, queries: Tensor, keys: Tensor) -> bool:
    """The one kernel keeps a row's log-sum-exp for backward. Beside a mask such as -1e9, that is rounded away."""
    mask = None if bias is None else _mask(bias, length, queries, keys)
    return mask is not None and bool(mask.amax(-1).abs().max() > _LARGEST_OFFSET)


def _at_once(scale: float, bias: Tensor | None, length: Tensor | None, *operands: Tensor) -> Tensor:
    mask = _mask(bias, length, *operands[:2])
    mask = None if mask is None else mask.expand(1, *operands[0].shape[:2], operands[1].shape[1])
    queries, keys, values = (each[None] for each in operands)
    return F.scaled_dot_product_attention(queries, keys, values, mask, scale=scale)[0]


class _AtOnce(torch.autograd.Function):
    """torch's kernel has no second derivative, so for that the parts are computed after all."""

    @staticmethod
    def forward(ctx: Any, settings: tuple[Any, ...], *operands: Tensor) -> Tensor:
        ctx.settings, ctx.leaves = settings, [each.detach().requires_grad_() for each in operands]
        ctx.save_for_backward(*operands)
        with torch.enable_grad():
            ctx.output = _at_once(*settings, *ctx.leaves)
        return ctx.output.detach()  # type: ignore[no-any-return]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *gradients_on_tape(lambda *inputs: [_in_parts(*ctx.settings, *inputs)], saved, [gradient])
        return None, *torch.autograd.grad(ctx.output, ctx.leaves, gradient, retain_graph=True)


@op(
    "_attention",
    shape=lambda shapes, attrs: (*shapes.known("queries")[:2], shapes.known("values")[2]),
    dtype=rules.dtype_of("queries"),
    present={"bias": lambda attrs: attrs.use_bias, "length": lambda attrs: attrs.use_length},
    no_gradient=["length"],
    multiplies=True,
    internal=True,
)
def attention(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Tensor | None = None,
    length: Tensor | None = None,
    *,
    scale: float,
    use_bias: bool,
    use_length: bool,
) -> Tensor:
    """``softmax(scale * queries @ keys.T + bias, length) @ values``, for stacks of matrices."""
    operands, settings = (queries, keys, values), (scale, bias, length)
    # The one kernel has its own ways with NaN, with infinities and with a row that sees nothing.
    is_ordinary = math.isfinite(sum(each.detach().sum() for each in (queries, keys, bias) if each is not None))
    if not is_ordinary or (bias is not None and bias.requires_grad) or (length is not None and length.min() < 1):
        return _in_parts(*settings, *operands)
    if not any(each.requires_grad for each in operands):
        return _at_once(*settings, *operands)
    if _hides_a_row(bias, length, queries, keys):
        return _in_parts(*settings, *operands)
    return _AtOnce.apply(settings, *operands)  # type: ignore[no-any-return,no-untyped-call]


def is_faster_at_once(batch: int, queries: int, keys: int, width: int, recorded: bool) -> bool:
    queries, keys, width = (tune.rounded(size, 1024) for size in (queries, keys, width))
    batch = tune.rounded(batch, max(_LARGEST_TIMED // (queries * keys * width), 2))

    def trials() -> tune.Trials:
        shapes = [(batch, count, width) for count in (queries, keys, keys)]
        operands = [torch.ones(each, dtype=torch.float32, device="cpu", requires_grad=recorded) for each in shapes]

        def run(attend: Attend) -> None:
            with torch.enable_grad():
                output = attend(*operands)
            if recorded:
                torch.autograd.grad(output, operands, output.detach())

        at_once = functools.partial(attention, scale=0.5, use_bias=False, use_length=False)
        ways: dict[str, Attend] = {"in parts": functools.partial(_in_parts, 0.5, None, None), "at once": at_once}
        return {name: functools.partial(run, way) for name, way in ways.items()}

    key = f"attention {batch}x{queries}x{keys}x{width}{' training' * recorded}"
    return tune.fastest(key, ["in parts", "at once"], trials) == "at once"
