"""The public operators, on Symbols."""

from typing import Any

from mxnet import _functions
from mxnet.symbol.symbol import Symbol

_functions.populate(globals(), Symbol, "op")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
