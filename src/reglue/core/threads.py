"""A pool of threads that still works in a forked child, which has none of them."""

import concurrent.futures
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from reglue.core.errors import MXNetError

_PATIENCE = 30  # seconds for which a fork waits for a job that cannot be repeated
_unrepeatable: weakref.WeakSet["Job"] = weakref.WeakSet()


class Job:
    def __init__(self, work: Callable[[], Any], repeatable: bool) -> None:
        self._work, self._repeatable, self._pid = work, repeatable, os.getpid()
        self._outcome: tuple[Any, BaseException | None] | None = None
        self._thread: int | None = None
        self._done = threading.Event()

    def _run(self) -> None:
        self._thread = threading.get_ident()
        try:
            self._outcome = self._work(), None
        except BaseException as error:
            self._outcome = None, error
        self._done.set()

    def wait(self, timeout: float | None = None) -> bool:
        """Return whether no thread works on it any more."""
        return self._pid != os.getpid() or self._done.wait(timeout)

    def result(self) -> Any:
        self.wait()
        if self._outcome is None:  # its thread is in the parent
            if self._thread is not None and not self._repeatable:
                raise MXNetError("This process was forked while the iterator was making a batch. Call reset() first.")
            self._outcome = self._work(), None
        value, error = self._outcome
        if error is not None:
            raise error
        return value


def _run_if_wanted(job: Callable[[], Job | None]) -> None:
    if wanted := job():
        wanted._run()


class Pool:
    """A job that nobody holds any more is not begun."""

    def __init__(self, count: int, initializer: Callable[[], None] | None = None) -> None:
        self._count, self._initializer = count, initializer
        self._executors: dict[int, concurrent.futures.ThreadPoolExecutor] = {}  # by process

    def submit(self, work: Callable[[], Any], repeatable: bool = True) -> Job:
        """A child does a ``repeatable`` job again if it was cut off. For any other, a fork waits."""
        if (pid := os.getpid()) not in self._executors:
            self._executors[pid] = concurrent.futures.ThreadPoolExecutor(self._count, initializer=self._initializer)
        job = Job(work, repeatable)
        if not repeatable:
            _unrepeatable.add(job)
        self._executors[pid].submit(_run_if_wanted, weakref.ref(job))
        return job


def _finish_jobs() -> None:
    jobs = list(_unrepeatable)
    if not any(job._thread == threading.get_ident() and job._outcome is None for job in jobs):
        all(job.wait(_PATIENCE) for job in jobs)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_finish_jobs)
