"""The error types and type tuples that the rest of MXNet's API refers to."""

import ctypes
import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet._compat import retired as _retired
from reglue.core import settings
from reglue.core.errors import MXNetError
from reglue.ops.attributes import NULL as _Null

__all__ = [
    "MXNetError",
    "NotImplementedForSymbol",
    "NotSupportedForSparseNDArray",
    "_Null",
    "data_dir",
    "data_dir_default",
    "integer_types",
    "numeric_types",
    "py_str",
    "string_types",
]

integer_types = (int, np.integer)
numeric_types = (float, int, np.generic)
string_types = (str,)
mx_real_t = np.float32
NDArrayHandle = SymbolHandle = ctypes.c_void_p  # programs import these for their calls to the C API


class _Unavailable(MXNetError):
    _holder: str

    def __init__(self, function: Callable[..., Any], alias: str | None, *args: Any) -> None:
        super().__init__()
        self.function, self.alias = function.__name__, alias
        self.args = tuple(str(type(arg)) for arg in args)

    def __str__(self) -> str:
        alias = f" (the operator {self.alias})" if self.alias else ""
        return f"{self.function}{alias} needs a dense NDArray with values, and this is {self._holder}."


class NotImplementedForSymbol(_Unavailable):
    """Something that needs values was asked of a Symbol that has none."""

    _holder = "a Symbol"


class NotSupportedForSparseNDArray(_Unavailable):
    """Something that needs dense storage was asked of a sparse array."""

    _holder = "a sparse array"


def py_str(x: bytes) -> str:
    """Decode UTF-8."""
    return x.decode()


def data_dir_default() -> str:
    """Return the folder for downloaded models and data sets when ``MXNET_HOME`` is not set."""
    if sys.platform == "win32" and (folder := settings.APPDATA.get()):
        return os.path.join(folder, "mxnet")
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """Return the folder for downloaded models and data sets."""
    return settings.HOME.get() or data_dir_default()


def _as_list(obj: Any) -> Any:
    return obj if isinstance(obj, list | tuple) else [obj]


_C_API = """_LIB MXCallbackList c_array c_array_buf c_handle_array c_str c_str_array check_call ctypes2buffer
    ctypes2numpy_shared mx_float mx_float_p mx_int mx_uint"""


def __getattr__(name: str) -> Any:
    return _retired.lookup(__name__, name, {_C_API: _retired.NO_C_API})
