"""When two tensors count as the same, and how to say that they are not."""

from collections.abc import Sequence

import torch
from torch import Tensor

_TOLERANCE = {torch.float16: 1e-2, torch.bfloat16: 5e-2}  # relative to the largest magnitude; 1e-4 for other types


def difference(got: Tensor, want: Tensor) -> str | None:
    if (got.shape, got.dtype) != (want.shape, want.dtype):
        return f"is {got.dtype} {tuple(got.shape)} instead of {want.dtype} {tuple(want.shape)}"
    a, b = got.double(), want.double()
    scale = float(b.nan_to_num(0, 0, 0).abs().max()) if b.numel() else 0
    if torch.allclose(a, b, rtol=0, atol=_TOLERANCE.get(want.dtype, 1e-4) * scale + 1e-6, equal_nan=True):
        return None
    return f"differs by {float((a - b).abs().max()):.3g}, on values up to {scale:.3g}"


def differ(got: Sequence[Tensor], want: Sequence[Tensor]) -> bool:
    return len(got) != len(want) or any(map(difference, got, want))


def uneven(like: Tensor) -> Tensor:
    """Head gradients that differ, so that errors cannot cancel."""
    return torch.linspace(0.5, 1.5, like.numel()).reshape(like.shape).to(like)
