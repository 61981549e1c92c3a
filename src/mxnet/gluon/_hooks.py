"""The handle that removes a hook."""

import itertools
import weakref
from collections import OrderedDict
from collections.abc import Callable
from typing import Any, Self

_keys = itertools.count()


class HookHandle:
    """Removes a hook when ``detach`` is called, or at the end of a ``with`` block."""

    def __init__(self) -> None:
        self._hooks: Callable[[], OrderedDict[int, Any] | None] | None = None
        self._key = next(_keys)

    def attach(self, hooks_dict: OrderedDict[int, Any], hook: Callable[..., Any]) -> None:
        """Put ``hook`` into ``hooks_dict``."""
        if self._hooks is not None:
            raise AssertionError("This handle is attached to a hook already.")
        hooks_dict[self._key] = hook
        self._hooks = weakref.ref(hooks_dict)

    def detach(self) -> None:
        """Take the hook out again."""
        if self._hooks is not None and (hooks := self._hooks()) is not None:
            hooks.pop(self._key, None)

    def __getstate__(self) -> tuple[Any, int]:
        return self._hooks and self._hooks(), self._key

    def __setstate__(self, state: tuple[Any, int]) -> None:
        hooks, self._key = state
        self._hooks = None if hooks is None else weakref.ref(hooks)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, ptype: Any, value: Any, trace: Any) -> None:
        self.detach()
