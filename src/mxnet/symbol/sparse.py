"""The operators that have a way with sparse arrays, on Symbols."""

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet.symbol.symbol import Symbol

if TYPE_CHECKING:
    from mxnet._stubs.symbol_sparse import *  # noqa: F403

_functions.populate(globals(), Symbol, "sparse")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
