"""Reads saved optimizer states. They are pickles, so this decides which classes they may name."""

import sys
from typing import Any

from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray.ndarray import NDArray
from reglue.core.errors import MXNetError
from reglue.formats import pickles

# Before 1.3 an optimizer was saved with its parameters, and all that they refer to. None of it is needed.
_UNWANTED = ("mxnet.gluon.", "mxnet.initializer", "mxnet.context", "mxnet.symbol")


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
    return states, optimizer
