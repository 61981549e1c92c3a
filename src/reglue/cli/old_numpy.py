"""The names that NumPy 1.24 and 2 removed, for ``reglue run``. Nothing else patches NumPy."""

import math
import warnings
from typing import Any

import numpy as np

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


def _asfarray(a: Any, dtype: Any = np.float64) -> Any:
    return np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else np.float64)


def restore() -> None:
    """Add each name that this NumPy lacks. One that it has, such as NumPy 2's own ``bool``, is left alone."""
    present = vars(np)
    removed: dict[str, Any] = {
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
        "in1d": lambda ar1, ar2, *args, **kwargs: np.isin(np.ravel(ar1), ar2, *args, **kwargs),
        "msort": lambda a: np.sort(a, axis=0),
        "math": math,
        "typeDict": np.sctypeDict,
        "warnings": warnings,
    }
    for name in ("AxisError", "ComplexWarning", "RankWarning", "VisibleDeprecationWarning"):
        if hasattr(getattr(np, "exceptions", None), name):
            removed[name] = getattr(np.exceptions, name)
    for name, value in removed.items():
        present.setdefault(name, value)
