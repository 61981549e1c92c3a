"""Conversions that NumPy once made and now refuses. Each applies only where NumPy would raise an error."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from reglue.legacy.patching import adapt, override

# These are written for today's NumPy, and some of them catch its refusals.
_CURRENT = {"h5py", "matplotlib", "mxnet", "numba", "numpy", "onnx", "pandas", "reglue", "scipy", "sklearn", "torch"}


def _of_one_value(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda array: convert(np.ndarray.reshape(array.view(np.ndarray), ()) if array.size == 1 else array)


def _is_for_old_code() -> bool:
    caller = sys._getframe(3)  # past the adapter and ``Adapted``
    return str(caller.f_globals.get("__name__")).partition(".")[0] not in _CURRENT


def _making(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except ValueError as error:
        if not _is_for_old_code():
            raise
        if "Unable to avoid copy" in str(error):
            kwargs["copy"] = None
        elif "inhomogeneous" in str(error) and len(args) == 1 and kwargs.get("dtype") is None:
            kwargs["dtype"] = object
        else:
            raise
    return function(*args, **kwargs)


def _saving(save: Callable[..., Any], file: Any, arr: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        values = np.asanyarray(arr)
    except ValueError:
        values = np.array(arr, object)
    return save(file, values, *args, **kwargs)


def restore() -> None:
    version = np.lib.NumpyVersion(np.__version__)
    if version >= "1.24.0":
        for name in ("array", "asanyarray", "asarray"):
            adapt(np, name, _making)
        adapt(np, "save", _saving)
    if version >= "2.2.0":
        is_true = np.ndarray.__bool__
        override(np.ndarray, "__bool__", lambda array: array.size > 0 and is_true(array))
    if version >= "2.4.0":
        for name in ("__complex__", "__float__", "__int__"):
            override(np.ndarray, name, _of_one_value(getattr(np.ndarray, name)))
