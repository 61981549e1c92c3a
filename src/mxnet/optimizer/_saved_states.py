"""Reads saved optimizer states. They are pickles, so this decides which classes they may name."""

import sys
from typing import Any

from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray.ndarray import NDArray
from reglue.core.errors import MXNetError
from reglue.formats import pickles

# Before 1.3 an optimizer was saved with its parameters, and all that they refer to. None of it is needed.
_UNWANTED = ("mxnet.gluon.", "mxnet.initializer", "mxnet.context", "mxnet.symbol")
_MAX_ITEMS = 10**7


def loads(content: bytes, source: str, optimizer_class: type) -> tuple[dict[Any, Any], Any]:
    """Return the states by parameter, and the optimizer or None."""

    def find(module: str, name: str) -> type | None:
        if module.startswith(_UNWANTED):
            return pickles.Ignored
        found: Any = sys.modules.get(module)  # importing would run code
        for part in name.split("."):
            found = getattr(found, "__dict__", {}).get(part)
        admitted = isinstance(found, type) and issubclass(found, (NDArray, LRScheduler, optimizer_class))
        return found if admitted else None

    advice = "States may hold arrays, optimizers and schedulers. Import the module of your own subclass first."
    loaded = pickles.loads(content, source, find, advice)
    states, optimizer = loaded if isinstance(loaded, tuple) and len(loaded) == 2 else (loaded, None)
    if not isinstance(states, dict) or not (optimizer is None or isinstance(optimizer, optimizer_class)):
        raise MXNetError(f"Cannot load {source}: it holds a {type(states).__name__}, not an optimizer's states.")
    _check_nesting(list(states.values()), source)
    return states, optimizer


def _check_nesting(level: list[Any], source: str) -> None:
    """States are walked by recursion, and a list may hold itself, or another list many times over."""
    count = 0
    for _ in range(pickles.MAX_DEPTH):
        nested = [each for each in level if isinstance(each, list | tuple)]
        count += sum(map(len, nested))
        if not nested:
            return
        if count > _MAX_ITEMS:
            break
        level = [item for each in nested for item in each]
    raise MXNetError(
        f"Cannot load {source}: its states nest more than {pickles.MAX_DEPTH} deep, or hold over {_MAX_ITEMS} items."
    )
