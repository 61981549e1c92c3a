"""The types and constants of ``mx.np``."""

import math
from builtins import bool  # noqa: UP029

from numpy import bool_, finfo, float16, float32, float64, int8, int32, int64, uint8

__all__ = [
    *("NAN", "NINF", "NZERO", "NaN", "PINF", "PZERO", "e", "inf", "nan", "newaxis", "pi"),
    *("bool", "bool_", "finfo", "float16", "float32", "float64", "int8", "int32", "int64", "uint8"),
]


e, pi, newaxis = math.e, math.pi, None
inf = PINF = math.inf
nan = NaN = NAN = math.nan
NINF, PZERO, NZERO = -math.inf, 0.0, -0.0
