"""What a forked child must do before it computes. It inherits the parent's memory, but none of its other threads."""

import os
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakSet

import torch

_locks: WeakSet[Any] = WeakSet()


def in_children(action: Callable[[], object]) -> None:
    """Run ``action`` at the start of each forked child."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=action)


def new_lock() -> "threading.RLock":
    """Return a re-entrant lock that a forked child finds free, even if another thread held it at the fork.

    That thread's work stays half done in the child, so publish a result in one last assignment.
    """
    lock = threading.RLock()
    _locks.add(lock)
    return lock


def _free_locks() -> None:
    for lock in _locks:
        if lock.acquire(blocking=False):
            lock.release()
        else:
            lock._at_fork_reinit()  # as the standard library does for its own


in_children(_free_locks)


def make_fork_safe() -> None:
    # The child inherits OpenMP's thread pool without its threads, and would wait for them for ever.
    in_children(lambda: torch.set_num_threads(1))
