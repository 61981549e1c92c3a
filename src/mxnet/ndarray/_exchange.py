"""Sharing memory with NumPy and, through DLPack, with other libraries."""

from typing import Any

import numpy as np
import torch

from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes, gpus
from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetValueError, entry_point
from reglue.core.storage import lent

__all__ = ["from_dlpack", "from_numpy", "to_dlpack_for_read", "to_dlpack_for_write"]


def to_dlpack_for_read(data: NDArray) -> Any:
    """Return a DLPack capsule with the memory of ``data``, which its taker must not change."""
    return data.to_dlpack_for_read()


def to_dlpack_for_write(data: NDArray) -> Any:
    """Return a DLPack capsule with the memory of ``data``, which its taker may change."""
    return data.to_dlpack_for_write()


@entry_point
def from_dlpack(dlpack: Any) -> NDArray:
    """Return an array over the memory of a DLPack capsule, or of an object that has ``__dlpack__``."""
    tensor = torch.from_dlpack(dlpack)
    dtypes.as_torch(dtypes.name_of(tensor.dtype))
    if not tensor.is_contiguous():
        raise MXNetValueError(f"Only contiguous memory can be shared, but the strides are {tensor.stride()}.")
    if tensor.is_cuda:
        gpus.in_use.add(tensor.device.index)
    return NDArray._wrap(lent(tensor), Context("gpu", tensor.device.index) if tensor.is_cuda else CPU)


@entry_point
def from_numpy(ndarray: np.ndarray[Any, Any], zero_copy: bool = True, array_cls: type[NDArray] = NDArray) -> NDArray:
    """Return an array that takes over the memory of a NumPy array, which becomes read-only; or else a copy."""
    dtypes.as_torch(ndarray.dtype)
    if not zero_copy:
        return array_cls._from(ndarray, CPU, ndarray.dtype)
    if not ndarray.flags.c_contiguous:
        raise MXNetValueError("Only C-contiguous memory can be shared. Pass zero_copy=False for a copy.")
    try:
        ndarray.flags.writeable = True
    except ValueError:  # the memory itself is read-only, and an NDArray can always be written
        return array_cls._from(ndarray, CPU, ndarray.dtype)
    tensor = dtypes.from_numpy(ndarray)
    array = array_cls._wrap(tensor if ndarray.flags.owndata else lent(tensor), CPU)  # a view's owner can still write
    ndarray.flags.writeable = False
    return array
