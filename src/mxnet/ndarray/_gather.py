"""Copies rows into a batch with one call, outside the tape."""

from typing import Any

import numpy as np
import torch

from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes
from reglue.core.devices import current_context


def gather(source: Any, rows: np.ndarray[Any, Any], axis: int = 0) -> Any:
    """``source`` is a dense NDArray or a NumPy array."""
    if not isinstance(source, NDArray):
        ctx = current_context()
        return NDArray._wrap(dtypes.from_numpy(source.take(rows, axis)).to(ctx.device).contiguous(), ctx)
    data = source._read()
    if data.is_cuda:  # an index out of range must be caught here, not by the device
        checked = torch.from_numpy(np.arange(data.shape[axis])[rows])
        return source._wrap(data.index_select(axis, checked.to(data.device)), source._ctx)
    return source._wrap(dtypes.from_numpy(dtypes.to_numpy(data).take(rows, axis)), source._ctx)
