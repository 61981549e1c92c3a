"""Building a graph makes many objects and no cycles. Python's collector would walk them all, again and again."""

import functools
import gc
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from reglue.core.forking import in_children

P = ParamSpec("P")
R = TypeVar("R")
_is_paused = False


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


def uncollected(function: Callable[P, R]) -> Callable[P, R]:
    """Pause the collector of cycles while ``function`` runs."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        global _is_paused
        if not gc.isenabled():
            return function(*args, **kwargs)
        try:
            gc.disable()
            _is_paused = True
            return function(*args, **kwargs)
        finally:
            _is_paused = False
            gc.enable()

    return call


in_children(_resume)  # the thread that paused it is not in the child
