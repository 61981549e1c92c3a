"""The types and constants of ``mx.np``."""

import builtins
import math

from numpy import bool_, finfo, float16, float32, float64, int8, int32, int64, uint8

__all__ = ["NAN", "NINF", "NZERO", "PINF", "PZERO", "NaN", "bool", "e", "inf", "nan", "newaxis", "pi"]
__all__ += ["bool_", "finfo", "float16", "float32", "float64", "int8", "int32", "int64", "uint8"]

bool = builtins.bool
e, pi, newaxis = math.e, math.pi, None
inf = PINF = math.inf
nan = NaN = NAN = math.nan
NINF, PZERO, NZERO = -math.inf, 0.0, -0.0
