"""How workers find each other under MXNet's launchers, and how the scheduler learns that the job has ended.

Whoever first takes the port at ``DMLC_PS_ROOT_URI`` keeps the store. A launcher waits for the scheduler alone, so that
stays until each worker has left or has fallen silent.
"""

import atexit
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from reglue.core import settings
from reglue.core.errors import MXNetError

_PULSE = 0.5  # seconds


def _open(timeout: timedelta) -> tuple[Any, bool]:
    """Return the store, and whether this process keeps it."""
    host, port = settings.DMLC_PS_ROOT_URI.get(), settings.DMLC_PS_ROOT_PORT.get()
    if host is None or port is None:
        raise MXNetError("With DMLC_NUM_WORKER, set DMLC_PS_ROOT_URI and DMLC_PS_ROOT_PORT to where all meet.")
    try:
        listener = socket.create_server((host, port)).detach()
    except OSError:  # the address is another machine's, or another process was first
        return dist.TCPStore(host, port, timeout=timeout), False
    return dist.TCPStore(host, port, None, True, timeout, wait_for_workers=False, master_listen_fd=listener), True


def _worker_count() -> int:
    return settings.DMLC_NUM_WORKER.get() or 1


def _await_departures(store: Any, timeout: timedelta) -> bool:
    """Wait until no worker is at work, and return whether all ended well. The first may take any time to come."""
    pulses, heard = 0, time.monotonic()
    while store.add("left", 0) < _worker_count():
        time.sleep(_PULSE / 5)
        if (now := store.add("pulses", 0)) != pulses or not now:
            pulses, heard = now, time.monotonic()
        elif time.monotonic() - heard > timeout.total_seconds():
            return False
    return not store.add("failed", 0)


def schedule(timeout: timedelta) -> bool:
    """Play the scheduler, and return whether the job ended well."""
    try:
        store, _ = _open(timeout)
        store.set("scheduler", "")
        succeeded = _await_departures(store, timeout)
        store.set("scheduler left", "")
    except dist.DistError:  # the worker that kept the store is gone
        return False
    return succeeded


def attend(timeout: timedelta) -> tuple[Any, int, int]:
    """Play a worker. Return the store, this worker's number, and how many there are."""
    store, keeps = _open(timeout)
    given = [each for each in (settings.DMLC_WORKER_ID.get(), settings.DMLC_RANK.get()) if each is not None]
    rank = given[0] if given else store.add("arrivals", 1) - 1
    line, owner, leaving = store.clone(), os.getpid(), threading.Event()

    def report() -> None:
        with suppress(dist.DistError):  # the keeper of the store has left first
            while not leaving.wait(_PULSE):
                line.add("pulses", 1)
            failed = hasattr(sys, "last_value")  # an exception has ended the program
            line.add("failed", int(failed))
            line.add("left", 1)
            if keeps and not failed and store.check(["scheduler"]):  # the others need its store until they leave
                _await_departures(store, timeout)
                store.wait(["scheduler left"])

    def leave() -> None:
        if os.getpid() == owner:
            leaving.set()
            reporter.join(None if keeps else 10 * _PULSE)  # a call to a machine that is cut off never returns

    reporter = threading.Thread(target=report, name="reglue-pulse", daemon=True)
    reporter.start()
    atexit.register(leave)
    return store, rank, _worker_count()
