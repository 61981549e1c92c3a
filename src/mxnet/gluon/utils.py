"""Helpers for training loops."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from mxnet import ndarray as nd
from mxnet import numpy
from mxnet.gluon._download import _get_repo_file_url as _get_repo_file_url
from mxnet.gluon._download import _get_repo_url as _get_repo_url
from mxnet.gluon._download import check_sha1, download, replace_file
from mxnet.gluon._hooks import HookHandle
from reglue.core.checks import require
from reglue.core.devices import Context
from reglue.core.errors import MXNetValueError, entry_point
from reglue.core.modes import state

__all__ = [
    "HookHandle",
    "check_sha1",
    "clip_global_norm",
    "download",
    "replace_file",
    "shape_is_known",
    "split_and_load",
    "split_data",
]


@entry_point
def split_data(data: Any, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[Any]:
    """Cut ``data`` into ``num_slice`` parts. Unless ``even_split``, the first parts may have one row more."""
    require(num_slice >= 1, f"num_slice must be at least 1, but it is {num_slice}.")
    rows, extra = divmod(data.shape[batch_axis], num_slice)
    if extra and even_split:
        raise MXNetValueError(
            f"data of shape {data.shape} does not split into {num_slice} equal parts along axis {batch_axis}. "
            f"Make the batch size a multiple of {num_slice}, or pass even_split=False."
        )
    edges = [part * rows + min(part, extra) for part in range(num_slice + 1)]
    if getattr(data, "stype", None) == "csr":  # slice keeps it sparse, and slice_axis would not
        whole = (None,) * (batch_axis % 2)
        return [data.slice(begin=(*whole, begin), end=(*whole, end)) for begin, end in pairwise(edges)]
    return [data._apply("slice_axis", axis=batch_axis, begin=begin, end=end) for begin, end in pairwise(edges)]


@entry_point
def split_and_load(data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True) -> list[Any]:
    """Cut ``data`` into one part for each context, and put it there."""
    if not isinstance(data, nd.NDArray):
        data = (numpy if state.np_array else nd).array(data, ctx=ctx_list[0])
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


@entry_point
def clip_global_norm(arrays: Sequence[Any], max_norm: float, check_isfinite: bool = True) -> Any:
    """Shrink ``arrays`` in place so that their joint 2-norm is at most ``max_norm``, and return the norm they had.

    With ``check_isfinite`` the norm is a number, and a warning says if it is not finite. Otherwise it is an array,
    and nothing waits for a GPU.
    """
    require(len(arrays), "arrays is empty.")
    norm = nd.norm(nd.concat(*[_norm_of(array).as_in_context(arrays[0].context) for array in arrays], dim=0))
    factor = nd.minimum(max_norm / (norm + 1e-8), 1)
    if check_isfinite:
        norm = norm.asscalar()
        if not math.isfinite(norm):
            warnings.warn(f"The norm is {norm}, so the clipped arrays are meaningless.", stacklevel=3)
        elif factor.asscalar() == 1:
            return norm
    for array in arrays:
        array *= factor.as_in_context(array.context).astype(array.dtype, copy=False)
    return norm


def _norm_of(array: Any) -> Any:
    return nd.norm(array.astype("float32", copy=False))


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Tell whether a shape is complete. An unknown size is -1 under NumPy shape semantics, and otherwise 0."""
    if shape is None:
        return False
    return -1 not in shape if state.np_shape else len(shape) > 0 and 0 not in shape
