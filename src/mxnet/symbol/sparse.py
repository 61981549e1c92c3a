"""The operators that have a way with sparse arrays, on Symbols."""

from typing import Any

from mxnet import _functions
from mxnet.symbol.symbol import Symbol

_functions.populate(globals(), Symbol, "sparse")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
