"""A gradient's buffer takes over the memory of a large gradient instead of copying it, if nothing else sees either."""

import functools
import sys
from typing import Any

import torch
from torch import Tensor

from reglue.core.storage import storage_of

_WORTHWHILE = 2**15  # elements


def _holders(tensor: Tensor) -> tuple[int, int]:
    return tensor._use_count(), torch._C._storage_Use_Count(tensor.untyped_storage()._cdata)  # type: ignore[attr-defined]


_ALONE = _holders(torch.empty(1, device="cpu"))


def _claims(gradients: Any) -> tuple[int, ...]:
    """Count what holds the gradient that a hook was given: in Python, in torch, and by its memory."""
    return sys.getrefcount(gradients[0]), *_holders(gradients[0])


@functools.cache
def _unclaimed() -> tuple[int, ...]:
    """The counts for a gradient that only the backward pass holds. They differ between versions of torch."""
    found = []
    with torch.enable_grad():
        leaf = torch.zeros(1, device="cpu", requires_grad=True)
        result: Any = leaf.neg()
    result.grad_fn.next_functions[0][0].register_prehook(lambda gradients: found.append(_claims(gradients)))
    result.backward()
    return found[0]


def take_over(buffer: Tensor, gradients: Any) -> bool:
    """Move ``buffer`` to the memory of ``gradients[0]``, which the caller must not have named, if that is safe."""
    if buffer.numel() < _WORTHWHILE or gradients[0] is None or gradients[0].is_sparse:
        return False
    # Memory from NumPy, DLPack or another process cannot be resized.
    if _claims(gradients) != _unclaimed() or _holders(buffer) != _ALONE or not buffer.untyped_storage().resizable():
        return False
    (gradient,) = gradients
    fits = (gradient.shape, gradient.dtype, gradient.device) == (buffer.shape, buffer.dtype, buffer.device)
    if not (fits and gradient.is_contiguous() and gradient.untyped_storage().resizable()):
        return False
    if gradient.requires_grad or gradient._is_zerotensor():  # which is how torch gives some second derivatives
        return False
    storage_of(buffer).count_write()
    buffer.data = gradient
    return True
