"""Saving and loading arrays."""

import os
from typing import Any

from mxnet.ndarray.ndarray import NDArray
from reglue.core.devices import CPU, num_gpus
from reglue.core.errors import MXNetTypeError, entry_point
from reglue.core.modes import state
from reglue.formats import files, params

__all__ = ["load", "load_frombuffer", "save"]


@entry_point
def save(fname: files.Path, data: Any) -> None:
    """Write an array, a list of them, or a dict of them by name. An old file stays whole until the new one is."""
    names = list(data) if isinstance(data, dict) else []
    arrays = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list | tuple) else [data]
    for key, value in zip(names or range(len(arrays)), arrays):
        if not isinstance(value, NDArray) or (names and not isinstance(key, str)):
            raise MXNetTypeError(
                f"save takes NDArrays, with strings as names, but {key!r} is a {type(value).__name__}."
            )
    with files.replacing(fname) as file:
        params.write(file, [params.Stored(array._read(), array._ctx) for array in arrays], names, state.np_shape)


@entry_point
def load(fname: files.Path) -> Any:
    """Read what ``save`` wrote, as a list or a dict."""
    return _load(files.read_bytes(fname), os.fspath(fname))


@entry_point
def load_frombuffer(buf: bytes) -> Any:
    """Read the bytes of a file that ``save`` wrote."""
    return _load(buf, "the buffer")


def _load(content: bytes, source: str) -> Any:
    stored, names = params.read(content, source)
    arrays = []
    for data, ctx in stored:
        if ctx.device_type != "gpu" or ctx.device_id >= num_gpus():
            ctx = CPU
        arrays.append(NDArray._wrap(data.to(ctx.device), ctx))
    return dict(zip(names, arrays)) if names else arrays
