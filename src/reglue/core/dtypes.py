"""Element types, as torch, NumPy and MXNet's files spell them."""

import functools
from typing import Any

import numpy as np
import torch

from reglue.core.errors import MXNetTypeError

# NumPy has no bfloat16; MXNet stood this record type in for it.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])

CODES = {
    torch.float32: 0,
    torch.float64: 1,
    torch.float16: 2,
    torch.uint8: 3,
    torch.int32: 4,
    torch.int8: 5,
    torch.int64: 6,
    torch.bool: 7,
    torch.int16: 8,
    torch.bfloat16: 12,
}
BY_CODE = {code: dtype for dtype, code in CODES.items()}


def name_of(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


BY_NAME = {name_of(dtype): dtype for dtype in CODES}
TO_NUMPY: dict[torch.dtype, Any] = {
    dtype: BFLOAT16 if dtype is torch.bfloat16 else np.dtype(name).type for name, dtype in BY_NAME.items()
}
_FROM_NUMPY = {np.dtype(scalar): dtype for dtype, scalar in TO_NUMPY.items()}


def as_torch(dtype: Any) -> torch.dtype:
    """Accept a name, a NumPy type, a Python type or a torch dtype."""
    if isinstance(dtype, torch.dtype):
        return dtype
    try:
        return BY_NAME[dtype] if isinstance(dtype, str) and dtype in BY_NAME else _FROM_NUMPY[np.dtype(dtype)]
    except (KeyError, TypeError):
        raise MXNetTypeError(f"dtype {dtype!r} is not supported. The choices are {', '.join(BY_NAME)}.") from None


def to_numpy(tensor: torch.Tensor) -> np.ndarray[Any, Any]:
    """Return the values of ``tensor``, sharing its memory where it is on the CPU."""
    if tensor.dtype is torch.bfloat16:
        return tensor.cpu().view(torch.int16).numpy().view(BFLOAT16)
    return tensor.numpy(force=True)


def from_numpy(values: np.ndarray[Any, Any]) -> torch.Tensor:
    """Return a tensor that shares the memory of ``values``."""
    if values.dtype == BFLOAT16:
        return torch.from_numpy(values.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(values)


@functools.lru_cache(maxsize=256)
def number_as_tensor(number: float, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """torch would do this on every call, which takes as long as a small operator. The two zeros are one key here."""
    with torch.inference_mode(False):
        return torch.scalar_tensor(float(number), dtype=torch.float64, device="cpu").to(dtype)
