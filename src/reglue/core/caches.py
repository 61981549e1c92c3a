"""A cache with a bound."""

from typing import TypeVar

K = TypeVar("K")
V = TypeVar("V")


class Latest(dict[K, V]):
    """Holds what was last given to ``keep``, up to ``size`` items. Reading it is as quick as reading any dict."""

    def __init__(self, size: int) -> None:
        self._size = size

    def keep(self, key: K, value: V) -> V:
        self.pop(key, None)
        if len(self) >= self._size:
            for old in list(self)[: 1 + self._size // 64]:  # list() is atomic, so other threads may add
                self.pop(old, None)
        self[key] = value
        return value
