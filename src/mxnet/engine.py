"""MXNet batched the operators that it queued. Here each runs at once, so the size of a batch is only remembered."""

from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["bulk", "set_bulk_size"]

_bulk_size = 0


def set_bulk_size(size: int) -> int:
    """Set the size, and return what it was. It changes neither results nor speed."""
    global _bulk_size
    previous, _bulk_size = _bulk_size, size
    return previous


@contextmanager
def bulk(size: int) -> Iterator[None]:
    """Set the size within a scope."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
