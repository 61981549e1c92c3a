"""Symbols, which are the outputs of graphs, and the operators on them: ``mx.sym``."""

# mypy: implicit-reexport

from typing import TYPE_CHECKING, Any

from mxnet import ndarray as _arrays
from mxnet._frontend import functions as _functions
from mxnet._frontend import handwritten as _handwritten
from mxnet.symbol import _internal, contrib, image, linalg, op, random, sparse, symbol
from mxnet.symbol.symbol import Group, Symbol, Variable, load, load_json, var
from reglue.core.modes import state as _state

if TYPE_CHECKING:
    from mxnet._stubs.symbol import *

if not TYPE_CHECKING:  # the list grows below, where a type checker cannot follow
    __all__ = [
        "Group",
        "Symbol",
        "Variable",
        "_internal",
        "contrib",
        "image",
        "linalg",
        "load",
        "load_json",
        "op",
        "random",
        "sparse",
        "symbol",
        "var",
    ]

_handwritten.Common(Symbol).install(globals())
_handwritten.share(globals(), symbol)
_functions.populate(globals(), Symbol, "op")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        # hybrid_forward can call F.array and these others eagerly, so they must work under a trace too.
        if _state.trace is not None and name in ("array", "empty", "from_numpy", "onehot_encode", "waitall"):
            return getattr(_arrays, name)
        _functions.missing(globals(), name)
