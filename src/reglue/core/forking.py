"""What a forked child must do before it computes. It inherits the parent's memory, but none of its other threads."""

import os
import threading
import time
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


class Activity:
    """Stands around the calls into a native library, to tell a child whether its locks were free at the fork."""

    _WIND_DOWN = 0.05  # seconds, far more than the library's threads need to fall asleep

    def __init__(self) -> None:
        self._calls: list[None] = []
        self._last_end = self._fork_time = float("-inf")
        self.was_at_rest = True  # true if that held at every fork that led here
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._wind_down, after_in_child=self._judge)

    def __enter__(self) -> None:
        self._calls.append(None)

    def __exit__(self, *exception: object) -> None:
        self._last_end = time.monotonic()
        self._calls.pop()

    def _wind_down(self) -> None:
        time.sleep(max(self._last_end + self._WIND_DOWN - time.monotonic(), 0))
        self._fork_time = time.monotonic()

    def _judge(self) -> None:
        self.was_at_rest &= not self._calls and self._last_end + self._WIND_DOWN <= self._fork_time


def make_fork_safe() -> None:
    # The child inherits OpenMP's thread pool without its threads, and would wait for them for ever.
    in_children(lambda: torch.set_num_threads(1))
