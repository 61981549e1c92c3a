"""Random Symbols."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mxnet._frontend import functions as _functions
from mxnet._frontend.random import Samplers
from mxnet._frontend.types import DType, Shape
from mxnet.symbol.symbol import Symbol
from reglue.core.errors import entry_point
from reglue.core.modes import state
from reglue.ops.attributes import NULL

if TYPE_CHECKING:
    from mxnet._stubs.symbol_random import *  # noqa: F403

__all__ = ["multinomial"]

_samplers = Samplers(Symbol)


@entry_point
def multinomial(
    data: Symbol, shape: Shape = NULL, get_prob: bool | None = None, dtype: DType = "int32", **kwargs: Any
) -> Symbol:
    """Draw positions on the last axis, by its probabilities. ``get_prob`` adds the log-probability of each.

    It is on by default for a plain Symbol, as in MXNet, and off inside a hybridized block, as for an NDArray.
    """
    return _samplers.multinomial(
        data, shape, state.trace is None if get_prob is None else get_prob, dtype=dtype, **kwargs
    )


_samplers.install(globals())
_functions.populate(globals(), Symbol, "random")

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(name: str) -> Any:
        _functions.missing(globals(), name)
