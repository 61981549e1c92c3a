"""The types and constants of ``mx.np``."""

import builtins
import math

import numpy as onp

_OF_NUMPY = ("bool_", "finfo", "float16", "float32", "float64", "int8", "int32", "int64", "uint8")
__all__ = ["NAN", "NINF", "NZERO", "NaN", "PINF", "PZERO", "bool", "e", "inf", "nan", "newaxis", "pi", *_OF_NUMPY]

globals().update({name: getattr(onp, name) for name in _OF_NUMPY})
bool = builtins.bool
e, pi, newaxis = math.e, math.pi, None
inf = PINF = math.inf
nan = NaN = NAN = math.nan
NINF, PZERO, NZERO = -math.inf, 0.0, -0.0
