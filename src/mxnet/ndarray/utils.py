"""Saving and loading arrays."""

from __future__ import annotations

import io
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

from mxnet.ndarray.ndarray import NDArray
from reglue.core.errors import MXNetTypeError, entry_point
from reglue.core.modes import state
from reglue.formats import files, params

__all__ = ["load", "load_frombuffer", "save"]


@entry_point
def save(fname: files.Path, data: NDArray | Sequence[NDArray] | Mapping[str, NDArray]) -> None:
    """Write an array, a list of them, or a dict of them by name. An old file stays whole until the new one is.

    Args:
        fname: The path to write. The format is MXNet's ``.params``.
        data: Dense or sparse arrays. One array alone is saved as a list of one.

    Example:
        >>> nd.save("arrays.params", {"weight": nd.ones((2, 3)), "bias": nd.zeros(2)})
        >>> list(nd.load("arrays.params"))
        ['weight', 'bias']
    """
    names = list(data) if isinstance(data, dict) else []
    given = list(data.values()) if isinstance(data, dict) else data
    arrays: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    for key, value in zip(names or range(len(arrays)), arrays):
        if not isinstance(value, NDArray) or (names and not isinstance(key, str)):
            raise MXNetTypeError(
                f"save takes NDArrays, with strings as names, but {key!r} is a {type(value).__name__}."
            )
    with files.replacing(fname) as file:
        params.write(file, [array._stored() for array in arrays], names, state.np_shape)


@entry_point
def load(fname: files.Path) -> Any:
    """Read what ``save`` wrote: a dict if the arrays have names, and otherwise a list.

    An array returns to the GPU that it was saved from, if this machine has it, and otherwise goes to the CPU.

    Args:
        fname: The path of a ``.params`` file, from this library or from MXNet.

    Example:
        >>> nd.save("x.params", nd.array([1, 2]))
        >>> [x.asnumpy().tolist() for x in nd.load("x.params")]
        [[1.0, 2.0]]
    """
    with files.reading(fname) as file:
        return _load(file, fname)


@entry_point
def load_frombuffer(buf: bytes) -> Any:
    """Read the bytes of a file that ``save`` wrote."""
    if not isinstance(buf, bytes | bytearray | memoryview):
        raise MXNetTypeError(f"buf must be bytes, but it is a {type(buf).__name__}.")
    return _load(io.BytesIO(buf), "the buffer")


def _load(file: BinaryIO, source: files.Path, cls: type[NDArray] = NDArray) -> Any:
    stored, names = params.read(file, source)
    arrays = [cls._restored(each) for each in stored]
    return dict(zip(names, arrays)) if names else arrays
