"""The threads or processes that make a loader's batches."""

import concurrent.futures
import contextlib
import io
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import time
import traceback
import weakref
import zlib
from collections.abc import Callable
from multiprocessing import connection, reduction
from typing import Any

import numpy as np
import torch

from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes
from reglue.core import random as streams
from reglue.core.devices import CPU
from reglue.core.errors import MXNetError
from reglue.core.forking import new_lock
from reglue.core.modes import state

Fetch = Callable[[Any], Any]
_HAS_MEMORY_FILES = hasattr(os, "memfd_create")
_pools_made = itertools.count()


class WorkerTimeout(MXNetError, multiprocessing.TimeoutError):
    """No batch came in time."""

    @classmethod
    def after(cls, seconds: float) -> "WorkerTimeout":
        return cls(f"A DataLoader worker made no batch in {seconds} seconds. If it is merely slow, raise timeout.")


def _modes() -> dict[str, bool]:
    return {"np_shape": state.np_shape, "np_array": state.np_array}


def _adopt(modes: dict[str, bool]) -> None:
    vars(state).update(modes, recording=False, training=False)


class Threads:
    def __init__(self, fetch: Fetch, count: int) -> None:
        self._fetch = fetch
        self._pool = concurrent.futures.ThreadPoolExecutor(count, initializer=_adopt, initargs=(_modes(),))
        weakref.finalize(self, self._pool.shutdown, wait=False, cancel_futures=True)

    def submit(self, indices: Any) -> Any:
        return self._pool.submit(self._fetch, indices)

    def result(self, job: Any, timeout: float) -> Any:
        if not concurrent.futures.wait([job], timeout).done:
            raise WorkerTimeout.after(timeout)
        return job.result()


class _Job:
    outcome: tuple[Any, BaseException | None] | None = None


class Processes:
    """Each worker has a pipe of its own, so that one which dies takes no lock with it."""

    def __init__(self, fetch: Fetch, count: int) -> None:
        # Scripts written for MXNet on Linux count on fork: they have no main guard, and use lambdas.
        method = multiprocessing.get_start_method(allow_none=True) or ("fork" if sys.platform == "linux" else "spawn")
        context: Any = multiprocessing.get_context(method)
        self._workers: dict[Any, Any] = {}  # by pipe
        self._jobs: dict[Any, list[weakref.ref[_Job]]] = {}  # a job that nobody waits for any more is gone
        self._lock = new_lock()
        weakref.finalize(self, _stop, self._workers, os.getpid())
        for seed in _seeds(count):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_serve, args=(theirs, fetch, _modes(), seed), daemon=True)
            worker.start()
            theirs.close()
            self._workers[ours], self._jobs[ours] = worker, []
        self._turns = itertools.cycle(self._workers)

    def submit(self, indices: Any) -> _Job:
        job = _Job()
        with self._lock:
            pipe = next(self._turns)
            self._jobs[pipe].append(weakref.ref(job))
            with contextlib.suppress(OSError):  # the death of a worker is reported by result()
                pipe.send(indices)
        return job

    def result(self, job: _Job, timeout: float) -> Any:
        deadline = time.monotonic() + timeout
        while job.outcome is None:
            if time.monotonic() > deadline:
                raise WorkerTimeout.after(timeout)
            with self._lock:
                ready = connection.wait(list(self._workers), 0.2)
                for pipe, worker in self._workers.items():
                    if pipe in ready:
                        self._receive(pipe)
                    elif not ready and not worker.is_alive():
                        raise _death(worker)
        batch, error = job.outcome
        if error is not None:
            raise error
        return batch

    def _receive(self, pipe: Any) -> None:
        try:
            if _HAS_MEMORY_FILES:
                with open(reduction.recv_handle(pipe), "rb") as file:
                    outcome = pickle.load(file)
            else:
                outcome = pickle.loads(pipe.recv_bytes())
        except (EOFError, OSError):
            raise _death(self._workers[pipe]) from None
        if (job := self._jobs[pipe].pop(0)()) is not None:
            job.outcome = outcome


def _seeds(count: int) -> list[int]:
    """A seed for each worker that follows from the seeds of this process, and uses up none of its numbers."""
    states = random.getstate(), np.random.get_state(), streams.generator(CPU).get_state().numpy()
    entropy = [zlib.crc32(pickle.dumps(states)), next(_pools_made)]
    return [int(seed) for seed in np.random.SeedSequence(entropy).generate_state(count)]


def _stop(workers: dict[Any, Any], owner: int) -> None:
    if os.getpid() == owner:  # a forked child inherits this finalizer
        for pipe, worker in workers.items():
            worker.kill()
            worker.join()
            pipe.close()


def _death(worker: Any) -> MXNetError:
    worker.join(1)
    code = worker.exitcode or 0
    cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with code {code}"
    hint = " The system does that when memory runs out." if code == -9 else ""
    return MXNetError(f"DataLoader worker {worker.pid} {cause}.{hint} To debug the data set, pass num_workers=0.")


def _array_from(cls: Any, values: np.ndarray[Any, Any]) -> Any:
    return cls._wrap(dtypes.from_numpy(values), CPU)


class _Pickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, NDArray) and obj.stype == "default":
            return _array_from, (type(obj), dtypes.to_numpy(obj._read()))
        return NotImplemented


def _send(pipe: Any, outcome: Any) -> None:
    """Hand over a file in shared memory where there are such, so that a worker never waits for its reader."""
    with open(os.memfd_create("batch"), "w+b") if _HAS_MEMORY_FILES else io.BytesIO() as file:
        _Pickler(file, protocol=5).dump(outcome)
        file.seek(0)
        if _HAS_MEMORY_FILES:
            file.flush()
            os.lseek(file.fileno(), 0, os.SEEK_SET)
            reduction.send_handle(pipe, file.fileno(), os.getppid())
        else:
            pipe.send_bytes(file.read())


def _portable(error: BaseException) -> BaseException:
    """The same exception if it survives pickling, with its traceback as a note."""
    note = f"In a DataLoader worker:\n{''.join(traceback.format_exception(error)).rstrip()}"
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = MXNetError(f"{type(error).__name__}: {error}")
    if isinstance(copy, StopIteration):  # which would end the pass without a word
        copy = MXNetError("The data set raised StopIteration.")
    copy.add_note(note)
    return copy


def _listen(pipe: Any, jobs: queue.SimpleQueue[Any]) -> None:
    """Take jobs as they come, so that the loader never waits to send one. End with the loader's process."""
    parent: Any = multiprocessing.parent_process()
    with contextlib.suppress(EOFError, OSError):
        while parent.sentinel not in connection.wait([pipe, parent.sentinel]):
            jobs.put(pipe.recv())
    os._exit(0)


def _serve(pipe: Any, fetch: Fetch, modes: dict[str, bool], seed: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    torch.set_num_threads(1)
    _adopt(modes)
    for restart in (random.seed, np.random.seed, streams.seed):
        restart(seed)
    jobs: queue.SimpleQueue[Any] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, jobs), daemon=True).start()
    while True:
        indices = jobs.get()
        try:
            _send(pipe, (fetch(indices), None))
        except Exception as error:
            _send(pipe, (None, _portable(error)))
