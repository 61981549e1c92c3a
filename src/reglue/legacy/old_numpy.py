"""The names, methods and arguments that NumPy removed in 1.24 and since."""

import ast
import functools
import importlib
import math
import os
import sys
import types
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from reglue.legacy.patching import adapt, add_missing, put

_BUILTINS = {"bool": bool, "complex": complex, "float": float, "int": int, "object": object, "str": str}
_RENAMED = {
    "alltrue": "all",
    "bool8": "bool_",
    "bytes0": "bytes_",
    "cfloat": "complex128",
    "clongfloat": "clongdouble",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "Inf": "inf",
    "Infinity": "inf",
    "infty": "inf",
    "int0": "intp",
    "longcomplex": "clongdouble",
    "longfloat": "longdouble",
    "mat": "asmatrix",
    "NaN": "nan",
    "NAN": "nan",
    "object0": "object_",
    "PINF": "inf",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "singlecomplex": "complex64",
    "sometrue": "any",
    "str0": "str_",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "uint0": "uintp",
    "unicode_": "str_",
    "void0": "void",
}


# Each of these is now in a submodule.
_MOVED = {
    "char": "chararray compare_chararrays",
    "exceptions": """AxisError ComplexWarning ModuleDeprecationWarning RankWarning TooHardError
        VisibleDeprecationWarning""",
    "lib": "add_docstring add_newdoc tracemalloc_domain",
    "lib.array_utils": "byte_bounds",
    "lib.npyio": "DataSource",
    "rec": "format_parser",
}
# The submodules of ``numpy.lib`` that have become private.
_LIB_MODULES = """arraypad arraysetops arrayterator function_base histograms index_tricks nanfunctions polynomial
    shape_base twodim_base type_check ufunclike utils"""
_SCALAR_TYPES: dict[str, list[type]] = {
    "int": [np.int8, np.int16, np.int32, np.int64],
    "uint": [np.uint8, np.uint16, np.uint32, np.uint64],
    "float": [np.float16, np.float32, np.float64, np.longdouble],
    "complex": [np.complex64, np.complex128, np.clongdouble],
    "others": [bool, object, bytes, str, np.void],
}
# For each function, its old keywords with their new names. None is for one that had already lost its effect.
_KEYWORDS: dict[str, dict[str, str | None]] = {
    "reshape": {"newshape": "shape"},
    "percentile quantile nanpercentile nanquantile": {"interpolation": "method"},
    "histogram histogram2d histogramdd": {"normed": "density"},
    "save": {"fix_imports": None},
}


class _ByType:
    """A table with an entry for anything that names a dtype."""

    def __init__(self, entry: Callable[[Any], Any]) -> None:
        self._entry = entry

    def __getitem__(self, key: Any) -> Any:
        return self._entry(np.dtype(key))


def _asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def _obj2sctype(rep: Any, default: Any = None) -> Any:
    if isinstance(rep, type) and issubclass(rep, np.generic):
        return rep
    try:
        return np.dtype(rep.dtype if isinstance(rep, np.ndarray) else rep).type
    except (TypeError, ValueError):
        return default


def _maximum_sctype(t: Any) -> Any:
    kind = _obj2sctype(t, t)
    return next((family[-1] for name, family in _SCALAR_TYPES.items() if name != "others" and kind in family), kind)


def _find_common_type(array_types: Any, scalar_types: Any) -> Any:
    """The scalars count only if they are of a higher kind than the arrays."""
    arrays, scalars = (np.result_type(*each) if len(each) else None for each in (array_types, scalar_types))
    if arrays is None or scalars is None:
        return scalars if arrays is None else arrays
    is_higher = "buifcSUVO".find(scalars.kind) > "buifcSUVO".find(arrays.kind)
    return np.promote_types(arrays, scalars) if is_higher else arrays


def _recfromtxt(fname: Any, dtype: Any = None, **kwargs: Any) -> Any:
    return np.genfromtxt(fname, dtype, **kwargs).view(np.recarray)


def _fromstring(function: Any, string: Any, dtype: Any = float, count: int = -1, sep: str = "", **more: Any) -> Any:
    if sep:
        return function(string, dtype, count, sep=sep, **more)
    return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count, **more).copy()


def _renaming(keywords: dict[str, str | None], function: Any, /, *args: Any, **kwargs: Any) -> Any:
    for old in keywords.keys() & kwargs.keys():
        value = kwargs.pop(old)
        if (new := keywords[old]) is not None and value is not None:
            kwargs[new] = value
    return function(*args, **kwargs)


def _itemset(self: Any, *args: Any) -> None:
    *index, value = args
    place = index[0] if len(index) == 1 else tuple(index)
    (self if isinstance(place, tuple) and place else self.flat)[place or 0] = value


_METHODS = {
    "newbyteorder": lambda self, new_order="S": self.view(self.dtype.newbyteorder(new_order)),
    "ptp": lambda self, *args, **kwargs: np.ptp(np.asarray(self), *args, **kwargs),
    "tostring": lambda self, order="C": self.tobytes(order),
}


def _names() -> dict[str, Any]:
    present = vars(np)
    names: dict[str, Any] = {
        **_BUILTINS,
        **{old: present[new] for old, new in _RENAMED.items() if new in present},
        "long": int,
        "unicode": str,
        "NINF": -np.inf,
        "NZERO": -0.0,
        "PZERO": 0.0,
        "alen": len,
        "asfarray": _asfarray,
        "asscalar": lambda a: a.item(),
        "cast": _ByType(lambda dtype: lambda x: np.asarray(x).astype(dtype)),
        "fastCopyAndTranspose": lambda a: np.transpose(a).copy(),
        "find_common_type": _find_common_type,
        "in1d": lambda ar1, ar2, *args, **kwargs: np.isin(np.ravel(ar1), ar2, *args, **kwargs),
        "issctype": lambda rep: isinstance(rep, type | np.dtype) and _obj2sctype(rep, np.object_) is not np.object_,
        "issubclass_": lambda arg1, arg2: isinstance(arg1, type) and issubclass(arg1, arg2),
        "issubsctype": lambda arg1, arg2: issubclass(_obj2sctype(arg1), _obj2sctype(arg2)),
        "maximum_sctype": _maximum_sctype,
        "msort": lambda a: np.sort(a, axis=0),
        "nbytes": _ByType(lambda dtype: dtype.itemsize),
        "obj2sctype": _obj2sctype,
        "recfromcsv": functools.partial(_recfromtxt, delimiter=",", names=True, case_sensitive="lower"),
        "recfromtxt": _recfromtxt,
        "safe_eval": ast.literal_eval,
        "sctype2char": lambda sctype: np.dtype(_obj2sctype(sctype, sctype)).char,
        "sctypes": _SCALAR_TYPES,
        "typeDict": np.sctypeDict,
        **{module.__name__: module for module in (math, os, sys, warnings)},
    }
    for path, moved in _MOVED.items():
        if lacking := [name for name in moved.split() if name not in present]:
            home = vars(importlib.import_module(f"numpy.{path}")) if hasattr(np, path.partition(".")[0]) else {}
            names |= {name: home[name] for name in lacking if name in home}
    return names


def _restore_lib() -> None:
    """``numpy.lib`` had NumPy's functions too, as in ``np.lib.pad``, and the modules that define them."""
    for name in _LIB_MODULES.split():
        private = sys.modules.get(f"numpy.lib._{name}_impl")
        if private is not None and name not in vars(np.lib):
            module = sys.modules[f"numpy.lib.{name}"] = types.ModuleType(f"numpy.lib.{name}")
            add_missing(module, vars(private))
            add_missing(np.lib, {name: module, **{key: vars(private)[key] for key in private.__all__}})


def restore() -> None:
    """Add what this NumPy lacks. A name that it has, such as NumPy 2's own ``bool``, is left alone."""
    add_missing(np, _names())
    _restore_lib()
    # A removed method may have left a stub that raises.
    for owner, sample in ((np.ndarray, np.zeros(1)), (np.generic, np.float32(0))):
        for name, method in (_METHODS | ({"itemset": _itemset} if owner is np.ndarray else {})).items():
            if not hasattr(sample, name):
                put(owner, name, method)
    version = np.lib.NumpyVersion(np.__version__)
    if version >= "2.3.0":
        adapt(np, "fromstring", _fromstring)
    for functions, keywords in _KEYWORDS.items():
        for name in functions.split() if version >= ("1.24.0" if "normed" in keywords else "2.4.0") else ():
            adapt(np, name, functools.partial(_renaming, keywords))
