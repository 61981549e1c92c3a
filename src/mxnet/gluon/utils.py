"""Helpers for training loops."""

import math
import warnings
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, TypeVar, overload

from mxnet import ndarray as nd
from mxnet import numpy
from mxnet._frontend.types import ArrayLike
from mxnet.gluon._download import _get_repo_file_url as _get_repo_file_url
from mxnet.gluon._download import _get_repo_url as _get_repo_url
from mxnet.gluon._download import check_sha1, download, replace_file
from mxnet.gluon._hooks import HookHandle
from mxnet.ndarray.ndarray import NDArray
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

ArrayT = TypeVar("ArrayT", bound=NDArray)


@entry_point
def split_data(data: ArrayT, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[ArrayT]:
    """Cut an array into a list of consecutive parts.

    Args:
        data: The array.
        num_slice: The number of parts.
        batch_axis: The axis to cut along.
        even_split: Refuse a size that does not divide evenly. If False, the first parts get one row more.

    Example:
        >>> [part.shape for part in gluon.utils.split_data(nd.ones((5, 3)), 2, even_split=False)]
        [(3, 3), (2, 3)]
    """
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


@overload
def split_and_load(
    data: ArrayT, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[ArrayT]: ...
@overload
def split_and_load(
    data: ArrayLike, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]: ...
@entry_point
def split_and_load(
    data: ArrayLike, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[Any]:
    """Cut a batch into one part for each context, and put each part there.

    Args:
        data: An NDArray, or anything that ``nd.array`` takes.
        ctx_list: The contexts, as a list even if there is only one.
        batch_axis: The axis to cut along.
        even_split: Refuse a size that does not divide evenly. If False, the first parts get one row more.

    Example:
        >>> parts = gluon.utils.split_and_load(nd.ones((4, 3)), [mx.cpu(0), mx.cpu(1)])
        >>> [(part.shape, part.context) for part in parts]
        [((2, 3), cpu(0)), ((2, 3), cpu(1))]
    """
    if not isinstance(data, nd.NDArray):
        data = (numpy if state.np_array else nd).array(data, ctx=ctx_list[0])
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list)]


@entry_point
def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> Any:
    """Scale arrays in place so that their joint 2-norm is at most ``max_norm``. Return the norm that they had.

    Use it on the gradients, between ``backward`` and ``Trainer.step``. They have not been divided by the batch size
    yet.

    Args:
        arrays: A list of arrays.
        max_norm: The limit.
        check_isfinite: Return the norm as a number, and warn if it is not finite. If False, it is an array of shape
            (1,), and nothing waits for a GPU.

    Example:
        >>> grads = [nd.array([3]), nd.array([4])]
        >>> float(gluon.utils.clip_global_norm(grads, 2.5)), grads[0].asnumpy().tolist()
        (5.0, [1.5])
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
