"""Dropout."""

from typing import Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.registry import Run, op


def drop(data: Tensor, p: float, run: Run, mask_shape: Shape | None = None) -> Tensor:
    """Zero each element with probability ``p``, and scale the others to keep the mean."""
    if not 0 <= p <= 1:
        raise Invalid(f"p must be from 0 to 1, but it is {p}.")
    shape = mask_shape or data.shape
    count = rules.size_of(shape)
    # Random bits are several times cheaper than bernoulli_, and one 64-bit word decides two elements.
    words = torch.empty((count + 1) // 2, dtype=torch.int64, device=data.device)
    bits = words.random_(-(2**63), None, generator=run.generator).view(torch.int32)[:count].view(shape)
    kept = bits.ge(min(int(p * 2**32), 2**32 - 1) - 2**31).to(data.dtype)
    return data * kept.mul_(1 / (1 - p) if p < 1 else torch.nan)  # nothing is left to scale, and MXNet gave NaN


@op(
    "Dropout",
    aliases=["_npx_dropout"],
    shape=rules.same_shape,
    random=lambda attrs: attrs.mode == "always" or "training",
)
def dropout(
    data: Tensor,
    *,
    p: float = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Shape = (),
    cudnn_off: bool | None = False,
    run: Run,
) -> Tensor:
    """Zero a fraction ``p`` of the elements in training, or always. One draw serves all along ``axes``.

    The elements that stay are divided by ``1 - p``, so that the mean stays the same. Prediction changes nothing.

    Args:
        data: The input, whose shape the result keeps.
        p: The chance that an element becomes 0.
        mode: "training", or "always" to drop in prediction too.
        axes: The axes along which elements are dropped together.
        cudnn_off: Has no effect. It is kept for old programs and files.

    Example:
        >>> with autograd.train_mode():
        ...     y = nd.Dropout(nd.ones(100), p=0.5)
        >>> sorted(set(y.asnumpy().tolist()))
        [0.0, 2.0]
        >>> nd.Dropout(nd.ones(2)).asnumpy().tolist()
        [1.0, 1.0]
    """
    if p == 0 or not (run.training or mode == "always"):
        return data
    shared = {rules.axis_in(axis, data.dim()) for axis in axes}
    return drop(data, p, run, tuple(1 if axis in shared else size for axis, size in enumerate(data.shape)))
