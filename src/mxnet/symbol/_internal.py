"""The operators whose names start with an underscore, on Symbols."""

from typing import Any

from mxnet._frontend import functions as _functions
from mxnet.symbol.symbol import Symbol, load_json
from reglue.core.checks import require


def _CachedOp(*data: Symbol, subgraph: str) -> Any:
    """Apply the graph whose JSON is ``subgraph`` to one symbol for each of its inputs. Its nodes are inlined."""
    inner = load_json(subgraph)
    names = inner.list_inputs()
    require(len(data) == len(names), f"The subgraph takes the inputs {names}, but was given {len(data)}.")
    return inner(**dict(zip(names, data)))


_functions.populate(globals(), Symbol, "_internal")


def __getattr__(name: str) -> Any:
    _functions.missing(globals(), name)
