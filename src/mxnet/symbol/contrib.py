"""The experimental operators, on Symbols."""

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet._frontend import handwritten as _handwritten
from mxnet._frontend.control_flow import ControlFlow
from mxnet.symbol.symbol import Symbol

if TYPE_CHECKING:
    from mxnet._stubs.symbol_contrib import *  # noqa: F403

_handwritten.Contrib(Symbol).install(globals())
ControlFlow(Symbol).install(globals())
_functions.populate(globals(), Symbol, "contrib")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
