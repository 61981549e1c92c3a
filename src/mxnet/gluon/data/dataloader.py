"""Turns a data set into batches."""

import multiprocessing.queues
import pickle
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import islice
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.gluon._types import Samples
from mxnet.gluon.data import _workers
from mxnet.gluon.data.dataset import ArrayDataset
from mxnet.gluon.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler
from mxnet.ndarray._gather import gather
from mxnet.ndarray.ndarray import NDArray, in_mode
from reglue.core import dtypes
from reglue.core.checks import require
from reglue.core.devices import Context

__all__ = ["DataLoader", "DataLoaderV1", "ForkingPickler", "default_batchify_fn", "default_mp_batchify_fn"]


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples along a new first axis. Tuples give a list with a batch for each field."""
    if isinstance(data[0], tuple):
        return [default_batchify_fn(field) for field in zip(*data)]
    if isinstance(data[0], NDArray):
        return in_mode(nd.stack(*data))
    values = np.asarray(data)
    return in_mode(nd.array(values, dtype=values.dtype))


default_mp_batchify_fn = default_batchify_fn  # a worker puts any batch in shared memory as it sends it


def _is_plain(column: Any) -> bool:
    if type(column) in (NDArray, NDArray._numpy_class):
        return column._tape is None
    return type(column) is np.ndarray and column.dtype in _NUMBERS


_NUMBERS = {np.dtype(kind) for kind in dtypes.TO_NUMPY.values()}


class _Fetch:
    """Makes the batch for a list of indices."""

    def __init__(self, dataset: Any, batchify: Callable[[Any], Any]) -> None:
        self._dataset, self._batchify = dataset, batchify
        self._gathers = type(dataset).__getitem__ is ArrayDataset.__getitem__ and batchify is default_batchify_fn

    def __call__(self, indices: Any) -> Any:
        if self._gathers and all(map(_is_plain, columns := self._dataset._data)):
            rows = np.asarray(indices)
            if rows.ndim == 1 and rows.dtype.kind == "i":
                fields = [in_mode(gather(column, rows)) for column in columns]
                return fields if len(fields) > 1 else fields[0]
        return self._batchify([self._dataset[index] for index in indices])


def _as_in_context(data: Any, ctx: Context) -> Any:
    if isinstance(data, list | tuple):
        return [_as_in_context(each, ctx) for each in data]
    return data.as_in_context(ctx) if isinstance(data, NDArray) else data


class DataLoader:
    """Iterate over a data set in batches. Each ``for`` loop is one pass, and ``len`` is the number of batches.

    Samples are stacked along a new first axis, so they must have one shape. Tuples give a list with a batch for each
    field. Types are kept, so float64 NumPy data gives float64 batches.

    Args:
        dataset: A ``Dataset``, or anything with a length and items.
        batch_size: The number of samples in a batch.
        shuffle: Use a new random order for each pass, drawn from ``np.random``.
        sampler: What gives the order of the indices, in place of ``shuffle``.
        last_batch: What to do with a short last batch: "keep" it (the default), "discard" it, or "rollover" into the
            next pass.
        batch_sampler: What gives the list of indices for each batch, in place of the four arguments above.
        batchify_fn: A function that makes a batch from a list of samples, for example by padding them.
        num_workers: How many processes prepare batches. With 0, the loop itself does, which is easiest to debug.
        pin_memory: Put the batches on the context ``cpu_pinned``. That memory is page-locked only where there is a GPU.
        pin_device_id: The number of that context.
        prefetch: How many batches the workers prepare ahead. None means two for each.
        thread_pool: Use threads as workers, in place of processes.
        timeout: The seconds to wait for a worker's batch before raising an error.
        auto_reload: Let the workers begin the next pass as soon as one ends.

    Example:
        >>> dataset = gluon.data.ArrayDataset(nd.ones((5, 3)), nd.arange(5))
        >>> for features, labels in gluon.data.DataLoader(dataset, batch_size=3):
        ...     print(features.shape, labels.asnumpy())
        (3, 3) [0. 1. 2.]
        (2, 3) [3. 4.]
    """

    def __init__(
        self,
        dataset: Samples,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Sampler | Collection[int] | None = None,
        last_batch: str | None = None,
        batch_sampler: Sampler | Collection[Sequence[int]] | None = None,
        batchify_fn: Callable[[Any], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
    ) -> None:
        require(timeout > 0, f"timeout must be above 0, but it is {timeout}.")
        if batch_sampler is not None:
            alone = batch_size is None and not shuffle and sampler is None and last_batch is None
            require(alone, "batch_sampler takes the place of batch_size, shuffle, sampler and last_batch.")
        else:
            require(batch_size is not None, "DataLoader needs a batch_size or a batch_sampler.")
            require(sampler is None or not shuffle, "sampler decides the order, so shuffle cannot be set with it.")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            batch_sampler = BatchSampler(sampler, batch_size or 0, last_batch or "keep")
        self._dataset, self._batch_sampler = dataset, batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._pin_memory, self._pin_device_id, self._thread_pool = pin_memory, pin_device_id, thread_pool
        self._num_workers, self._timeout, self.auto_reload = max(num_workers, 0), timeout, auto_reload
        self._prefetch = max(2 * num_workers if prefetch is None else int(prefetch), 0)
        self._worker_pool: Any = None
        if num_workers > 0:
            pool = _workers.Threads if thread_pool else _workers.Processes
            self._worker_pool = pool(_Fetch(dataset, self._batchify_fn), num_workers)
        self._iter: Iterator[Any] | None = None
        if auto_reload:
            self.refresh()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        batches, self._iter = self._iter or self._begin(), None
        for batch in batches:
            yield _as_in_context(batch, Context("cpu_pinned", self._pin_device_id)) if self._pin_memory else batch
        if self.auto_reload and self._iter is None:
            self.refresh()

    def refresh(self) -> None:
        """Begin preparing the next pass now."""
        self._iter = self._begin()

    def clean(self) -> None:
        """Drop the batches that were prepared for the next pass."""
        self._iter = None

    def _begin(self) -> Iterator[Any]:
        if self._worker_pool is None:
            return map(_Fetch(self._dataset, self._batchify_fn), self._batch_sampler)
        return _Ahead(self._worker_pool, iter(self._batch_sampler), self._prefetch, self._timeout)


class _Ahead:
    """One pass over the data, with ``prefetch`` batches submitted ahead."""

    def __init__(self, pool: Any, jobs: Iterator[Any], prefetch: int, timeout: float) -> None:
        self._pool, self._jobs, self._timeout = pool, jobs, timeout
        self._pending = deque(map(pool.submit, islice(jobs, prefetch)))

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._pending.extend(map(self._pool.submit, islice(self._jobs, 1)))
        if not self._pending:
            raise StopIteration
        return self._pool.result(self._pending.popleft(), self._timeout)


class Queue(multiprocessing.queues.Queue):  # type: ignore[type-arg]
    """A queue between processes, for the loaders of other libraries."""

    def __init__(self, maxsize: int = 0) -> None:
        super().__init__(maxsize, ctx=multiprocessing.get_context())


class SimpleQueue(multiprocessing.queues.SimpleQueue):  # type: ignore[type-arg]
    """A ``Queue`` without a limit or a thread."""

    def __init__(self) -> None:
        super().__init__(ctx=multiprocessing.get_context())


def _worker_fn(samples: Any, batchify_fn: Callable[[Any], Any], dataset: Any) -> Any:
    return batchify_fn([dataset[index] for index in samples])


class _MultiWorkerIter:
    """One pass over a ``multiprocessing`` pool, which the loaders of other libraries extend.

    Without a ``dataset`` to send along, the workers have their own, and ``worker_fn`` returns its batch pickled.
    """

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[[Any], Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] = _worker_fn,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._dataset, self._data_loader = dataset, data_loader  # the loader is held so that its pool stays open
        self._pin_memory, self._pin_device_id, self._timeout = pin_memory, pin_device_id, timeout
        self._batch_sampler, self._iter = batch_sampler, iter(batch_sampler)
        self._data_buffer: dict[int, Any] = {}  # the jobs under way, by their number
        self._sent_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def _push_next(self) -> None:
        for samples in islice(self._iter, 1):
            job = self._worker_pool.apply_async(self._worker_fn, (samples, self._batchify_fn, self._dataset))
            self._data_buffer[self._sent_idx] = job
            self._sent_idx += 1

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        self._push_next()
        if not self._data_buffer:
            raise StopIteration
        job = self._data_buffer.pop(min(self._data_buffer))
        job.wait(self._timeout)
        if not job.ready():
            raise _workers.WorkerTimeout.after(self._timeout)
        batch = pickle.loads(job.get()) if self._dataset is None else job.get()
        return _as_in_context(batch, Context("cpu_pinned", self._pin_device_id)) if self._pin_memory else batch

    next = __next__


class DataLoaderV1(DataLoader):
    """An old name of ``DataLoader``."""
