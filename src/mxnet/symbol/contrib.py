"""The experimental operators, on Symbols."""

from typing import Any

from mxnet import _functions, _helpers
from mxnet._control_flow import ControlFlow
from mxnet.symbol.symbol import Symbol

_helpers.Contrib(Symbol).install(globals())
ControlFlow(Symbol).install(globals())
_functions.populate(globals(), Symbol, "contrib")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
