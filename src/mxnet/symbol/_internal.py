"""The operators whose names start with an underscore, on Symbols."""

from typing import Any

from mxnet import _functions
from mxnet.symbol.symbol import Symbol

_functions.populate(globals(), Symbol, "_internal")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
