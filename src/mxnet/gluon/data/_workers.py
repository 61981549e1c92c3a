"""The threads or processes that make a loader's batches."""

import contextlib
import io
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import signal
import socket
import sys
import threading
import time
import traceback
import weakref
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from multiprocessing import connection, reduction
from typing import Any, BinaryIO

import numpy as np
import torch

from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes, threads
from reglue.core import random as streams
from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetError
from reglue.core.forking import in_children, new_lock
from reglue.core.modes import state

Fetch = Callable[[Any], Any]
_HAS_MEMORY_FILES = hasattr(os, "memfd_create")
_pools_made = itertools.count()
_started: weakref.WeakSet[Any] = weakref.WeakSet()


class WorkerTimeout(MXNetError, multiprocessing.TimeoutError):
    """No batch came in time."""

    @classmethod
    def after(cls, seconds: float) -> "WorkerTimeout":
        return cls(f"A DataLoader worker made no batch in {seconds} seconds. If it is merely slow, raise timeout.")


def _modes() -> dict[str, bool]:
    return {"np_shape": state.np_shape, "np_array": state.np_array}


def _adopt(modes: dict[str, bool]) -> None:
    vars(state).update(modes, recording=False, training=False)
    Context.default_ctx = CPU


class Threads:
    def __init__(self, fetch: Fetch, count: int) -> None:
        self._fetch, self._pool = fetch, threads.Pool(count, partial(_adopt, _modes()))

    def submit(self, indices: Any) -> threads.Job:
        return self._pool.submit(partial(self._fetch, indices))

    def result(self, job: threads.Job, timeout: float) -> Any:
        if not job.wait(timeout):
            raise WorkerTimeout.after(timeout)
        return job.result()


@dataclass(eq=False)
class _Request:
    number: int
    indices: Any
    outcome: tuple[Any, BaseException | None] | None = None


def _start_method() -> str:
    """Scripts written for MXNet on Linux count on fork: they have no main guard, and use lambdas.

    Python's default does not count as a choice, since any library that makes a lock fixes it as the method.
    """
    method = multiprocessing.get_start_method(allow_none=True)
    if method is None or method == multiprocessing.get_all_start_methods()[0]:
        return "fork" if sys.platform == "linux" else "spawn"
    return method


class _Channel:
    """One end of a pipe. A reply is a file in shared memory where there are such, so a worker never waits to send."""

    def __init__(self, pipe: Any) -> None:
        self.pipe = pipe
        if _HAS_MEMORY_FILES:
            self._socket = socket.fromfd(pipe.fileno(), socket.AF_UNIX, socket.SOCK_STREAM)
            self._socket.setblocking(True)  # override socket.setdefaulttimeout

    def reply(self, number: int, outcome: Any) -> None:
        with open(os.memfd_create("batch"), "w+b") if _HAS_MEMORY_FILES else io.BytesIO() as file:
            pickle.dump(number, file)
            _Pickler(file, protocol=5).dump(outcome)
            file.flush()
            if _HAS_MEMORY_FILES:
                reduction.sendfds(self._socket, [file.fileno()])
            else:
                file.seek(0)
                self.pipe.send_bytes(file.read())

    def receive(self) -> BinaryIO:
        if not _HAS_MEMORY_FILES:
            return io.BytesIO(self.pipe.recv_bytes())
        (descriptor,) = reduction.recvfds(self._socket, 1)
        os.lseek(descriptor, 0, os.SEEK_SET)
        return open(descriptor, "rb")

    def close(self) -> None:
        self.pipe.close()
        if _HAS_MEMORY_FILES:
            self._socket.close()


class Processes:
    """Each worker has a pipe of its own, so that one which dies takes no lock with it.

    The pipes are of no use after an interrupt has cut a message in two, or in a forked child. Then new workers are
    started, and get the jobs that are still open.
    """

    def __init__(self, fetch: Fetch, count: int) -> None:
        self._fetch, self._count, self._modes = fetch, count, _modes()
        self._jobs: weakref.WeakValueDictionary[int, _Request] = weakref.WeakValueDictionary()
        self._numbers, self._lock = itertools.count(), new_lock()
        self._owner_pid: int | None = None  # the process in which the pipes can be used
        self._stop: Callable[[], object] = lambda: None
        self._start()

    def _start(self) -> None:
        self._stop()
        context: Any = multiprocessing.get_context(_start_method())
        self._workers: list[tuple[_Channel, Any]] = []
        self._stop = weakref.finalize(self, _stop, self._workers, os.getpid())
        for seed in _seeds(self._count):
            ours, theirs = context.Pipe()
            worker = context.Process(target=_serve, args=(theirs, self._fetch, self._modes, seed), daemon=True)
            worker.start()
            theirs.close()
            _started.add(worker)
            self._workers.append((_Channel(ours), worker))
        for job in list(self._jobs.values()):
            if job.outcome is None:
                self._send(job)
        self._owner_pid = os.getpid()

    @contextlib.contextmanager
    def _using_pipes(self) -> Iterator[None]:
        with self._lock:
            if self._owner_pid != os.getpid():
                self._start()
            self._owner_pid = None
            yield
            self._owner_pid = os.getpid()

    def _send(self, job: _Request) -> None:
        with contextlib.suppress(OSError):  # the death of a worker is reported by result()
            self._workers[job.number % self._count][0].pipe.send((job.number, job.indices))

    def submit(self, indices: Any) -> _Request:
        job = _Request(next(self._numbers), indices)
        if not multiprocessing.current_process().daemon:
            with self._using_pipes():
                self._jobs[job.number] = job
                self._send(job)
        return job

    def result(self, job: _Request, timeout: float) -> Any:
        if job.outcome is None and multiprocessing.current_process().daemon:  # a daemon may not start workers
            return self._fetch(job.indices)
        deadline = time.monotonic() + timeout
        while job.outcome is None:
            if time.monotonic() > deadline:
                raise WorkerTimeout.after(timeout)
            self._collect()
        batch, error = job.outcome
        if error is not None:
            raise error
        return batch

    def _collect(self) -> None:
        with self._lock:
            if self._owner_pid != os.getpid():
                self._start()
            ready = connection.wait([channel.pipe for channel, _ in self._workers], 0.2)
            with self._using_pipes():
                for channel, worker in self._workers:
                    if channel.pipe in ready:
                        self._receive(channel, worker)
                    elif not ready and not worker.is_alive():
                        raise _death(worker)

    def _receive(self, channel: _Channel, worker: Any) -> None:
        try:
            file = channel.receive()
        except (EOFError, OSError):
            raise _death(worker) from None
        with file:
            if (job := self._jobs.get(pickle.load(file))) is not None:  # a job that nobody waits for any more is gone
                try:
                    job.outcome = pickle.load(file)
                except Exception as error:
                    job.outcome = None, error


def _seeds(count: int) -> list[int]:
    """A seed for each worker that follows from the seeds of this process, and uses up none of its numbers."""
    states = random.getstate(), np.random.get_state(), streams.generator(CPU).get_state().numpy()
    entropy = [zlib.crc32(pickle.dumps(states)), next(_pools_made)]
    return [int(seed) for seed in np.random.SeedSequence(entropy).generate_state(count)]


def _stop(workers: list[tuple[_Channel, Any]], owner: int) -> None:
    for channel, worker in workers:
        if os.getpid() == owner:  # a forked child inherits this finalizer
            worker.kill()
            worker.join()
        channel.close()


def _disown_workers() -> None:
    """Or a child of ``os.fork`` would end its parent's workers when it exits."""
    vars(multiprocessing.process)["_children"].difference_update(_started)


in_children(_disown_workers)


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


def _portable(error: BaseException) -> BaseException:
    """The same exception if it survives pickling, with its traceback as a note."""
    note = f"In a DataLoader worker:\n{''.join(traceback.format_exception(error)).rstrip()}"
    try:
        copy: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        copy = MXNetError(f"{type(error).__name__}: {error}")
    if isinstance(copy, StopIteration):  # it would end the loop silently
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
    channel = _Channel(pipe)
    threading.Thread(target=_listen, args=(pipe, jobs), daemon=True).start()
    while True:
        number, indices = jobs.get()
        try:
            channel.reply(number, (fetch(indices), None))
        except Exception as error:
            channel.reply(number, (None, _portable(error)))
