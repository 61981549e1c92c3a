"""The iterators over files. A source makes the batch for some rows; ``MXDataIter`` decides which rows."""

import concurrent.futures
import dataclasses
import inspect
import itertools
import logging
import math
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from mxnet._checks import require
from mxnet.io._batches import DataBatch, DataDesc, Relaying
from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes
from reglue.core.devices import CPU
from reglue.core.errors import entry_point, suggestion
from reglue.formats import mnist, params, text
from reglue.ops.attributes import UNREADABLE, Count, Positive, Shape, parser_for

Rows = np.ndarray[Any, Any]


@dataclass(kw_only=True)
class Source:
    """The fields of a source are the keywords of its iterator. Batches are on the CPU, whatever ``ctx`` is."""

    batch_size: Positive
    round_batch: bool = True
    prefetch_buffer: Count = 4
    ctx: Literal["cpu", "gpu"] = "gpu"
    dtype: torch.dtype | None = None
    num_parts: Positive = 1
    part_index: Count = 0

    def part(self, count: int, path: Any) -> Rows:
        """This reader's share of ``count`` examples."""
        require(self.part_index < self.num_parts, f"part_index is {self.part_index}, of {self.num_parts} parts.")
        rows = np.arange(count * self.part_index // self.num_parts, count * (self.part_index + 1) // self.num_parts)
        require(len(rows), f"{path} has no examples{' in this part' * (self.num_parts > 1)}.")
        return rows

    def order(self) -> Rows:
        """The rows of the next epoch."""
        raise NotImplementedError

    def job(self, rows: Rows) -> Callable[[], tuple[Any, Any, Any]]:
        """Return what makes the data, the labels and the ids. It may run in another thread."""
        raise NotImplementedError

    def threads(self) -> int:
        return 0


def _array(values: Any, dtype: torch.dtype | None = None) -> Any:
    if isinstance(values, params.Stored):
        return NDArray._restored(values)
    tensor = dtypes.from_numpy(np.ascontiguousarray(values))
    return NDArray._wrap(tensor.to(dtype or tensor.dtype), CPU)


class MXDataIter(Relaying):
    """Batches from files. ``CSVIter``, ``ImageRecordIter`` and their like make one.

    The last batch is filled up from the start. With ``round_batch``, the next epoch goes on from there.
    """

    def __init__(self, handle: Source, data_name: str = "data", label_name: str = "softmax_label", **_: Any) -> None:
        super().__init__(handle.batch_size)
        self.handle, self._skip_load = handle, False
        self._pool = concurrent.futures.ThreadPoolExecutor(handle.threads()) if handle.threads() else None
        self._pending: deque[Any] = deque()
        self._begun: Rows | None = None  # the order of an epoch that has lent rows to the one before
        self.reset()
        first = self.first_batch = self.current_batch = self._advance()
        self.provide_data = [DataDesc(data_name, first.data[0].shape, first.data[0].dtype)]
        self.provide_label = [DataDesc(label_name, first.label[0].shape, first.label[0].dtype)]

    def reset(self) -> None:
        """Begin a new epoch."""
        for future, _, _ in self._pending:
            if self._pool:
                future.cancel()
        self.first_batch, self._pending = None, deque()
        self._plan = _plan(self.handle, self.handle.order() if self._begun is None else self._begun)
        self._begun = None

    def getdata(self) -> Any:
        """Return the data of the current batch, as one array."""
        return self.current_batch.data[0]

    def getlabel(self) -> Any:
        """Return the labels of the current batch, as one array."""
        return self.current_batch.label[0]

    def debug_skip_load(self) -> None:
        """From now on repeat the current batch, to time training without the loading."""
        self._skip_load = True

    def _advance(self) -> Any:
        if (batch := self.first_batch or (self.current_batch if self._skip_load else None)) is not None:
            self.first_batch = None
            return batch
        ahead = max(self.handle.prefetch_buffer, self.handle.threads()) if self._pool else 1
        for rows, pad, rest in itertools.islice(self._plan, max(ahead - len(self._pending), 0)):
            job = self.handle.job(rows)
            self._pending.append((self._pool.submit(job) if self._pool else job, pad, rest))
        if not self._pending:
            return None
        job, pad, self._begun = self._pending.popleft()
        data, label, ids = job.result() if self._pool else job()
        if isinstance(label, np.ndarray) and label.shape[1:] == (1,):
            label = label[:, 0]
        return DataBatch([_array(data, self.handle.dtype)], [_array(label)], pad, np.asarray(ids, np.uint64))


def _plan(source: Source, order: Rows) -> Iterator[tuple[Rows, int, Rows | None]]:
    """The rows of each batch, its padding, and for a padded one what is left for the next epoch."""
    for start in range(0, len(order), source.batch_size):
        rows = order[start : start + source.batch_size]
        if pad := source.batch_size - len(rows):
            following = source.order()
            rest = following[pad:] if source.round_batch and pad < len(following) else None
            yield np.concatenate([rows, np.resize(following[:pad], pad)]), pad, rest
        else:
            yield rows, 0, None


def iterator(name: str, source: type[Source], **fixed: Any) -> Callable[..., MXDataIter]:
    """Make the public function for a source. As in MXNet, a setting may also be given as a string."""
    fields: dict[str, Any] = {field.name: field for field in dataclasses.fields(source)}

    def make(*, data_name: str = "data", label_name: str = "softmax_label", **kwargs: Any) -> MXDataIter:
        values = {}
        for key, value in (kwargs | fixed).items():
            if key not in fields:  # MXNet passed over these, so old scripts have them
                warnings.warn(f"{name} has no setting {key!r}.{suggestion(key, fields)}", stacklevel=3)
            elif value is not None:
                parser = parser_for(fields[key].type)
                try:
                    values[key] = parser.read(value)
                except UNREADABLE:
                    require(False, f"{name}: {parser.complaint(key, value)}")
        missing = [key for key, field in fields.items() if field.default is dataclasses.MISSING and key not in values]
        require(not missing, f"{name} needs {' and '.join(missing)}.")
        return MXDataIter(source(**values), data_name, label_name)

    make.__name__ = make.__qualname__ = name
    make.__doc__, make.__signature__ = source.__doc__, inspect.signature(source)  # type: ignore[attr-defined]
    return entry_point(make)


@dataclass(kw_only=True)
class _Table(Source):
    def _hold(self, data: Rows, labels: Rows, path: Any) -> None:
        require(len(labels) >= len(data), f"{path} has {len(data)} examples, but there are {len(labels)} labels.")
        self._data, self._labels, self._rows = data, labels, self.part(len(data), path)

    def order(self) -> Rows:
        return self._rows

    def job(self, rows: Rows) -> Callable[[], tuple[Any, Any, Any]]:
        return lambda: (self._data[rows], self._labels[rows], rows)


@dataclass(kw_only=True)
class Csv(_Table):
    """Iterate over a CSV file, or a folder of them, with one example of ``data_shape`` in each line.

    Without ``label_csv`` the labels are 0.
    """

    data_csv: str
    data_shape: Shape
    label_csv: str = "NULL"
    label_shape: Shape = (1,)

    def __post_init__(self) -> None:
        dtype = dtypes.TO_NUMPY[self.dtype or torch.float32]

        def read(path: str, shape: Shape) -> Rows:
            return text.read_csv(path, math.prod(shape), dtype).reshape(-1, *shape)

        data = read(self.data_csv, self.data_shape)
        labels = np.zeros(len(data), np.float32) if self.label_csv == "NULL" else read(self.label_csv, self.label_shape)
        self._hold(data, labels, self.data_csv)


@dataclass(kw_only=True)
class LibSvm(_Table):
    """Iterate over a LibSVM file in CSR batches. Indices start at 0. ``label_libsvm`` gives sparse labels instead."""

    data_libsvm: str
    data_shape: Shape
    label_libsvm: str = "NULL"
    label_shape: Shape = (1,)

    def __post_init__(self) -> None:
        require(len(self.data_shape) == len(self.label_shape) == 1, "data_shape and label_shape must have one axis.")
        labels, features = _read_libsvm(self.data_libsvm, self.data_shape[0])
        if self.label_libsvm != "NULL":
            labels = _read_libsvm(self.label_libsvm, self.label_shape[0])[1]
        self._hold(features, labels, self.data_libsvm)


class _SparseTable:
    def __init__(self, matrix: Any) -> None:
        self._matrix = matrix

    def __len__(self) -> int:
        return int(self._matrix.shape[0])

    def __getitem__(self, rows: Rows) -> params.Stored:
        part = self._matrix[rows]
        indices = tuple(torch.from_numpy(each).long() for each in (part.indptr, part.indices))
        return params.Stored(torch.from_numpy(part.data), CPU, "csr", part.shape, indices)


def _read_libsvm(path: str, width: int) -> tuple[Any, Any]:
    from scipy.sparse import csr_matrix  # slow to import

    labels, *parts = text.read_libsvm(path, width)
    return labels, _SparseTable(csr_matrix(tuple(parts), shape=(len(labels), width)))


@dataclass(kw_only=True)
class Mnist(_Table):
    """Iterate over MNIST's files, with pixels divided by 256. They are shuffled once, and a short batch is dropped."""

    image: str = "./train-images-idx3-ubyte"
    label: str = "./train-labels-idx1-ubyte"
    batch_size: Positive = 128
    shuffle: bool = True
    flat: bool = False
    seed: Count = 0
    silent: bool = False

    def __post_init__(self) -> None:
        images = mnist.read(self.image, 3) / np.float32(256)
        labels = mnist.read(self.label, 1).astype(np.float32)
        self._hold(images.reshape(len(images), -1) if self.flat else images[:, None], labels, self.image)
        rows = np.random.default_rng(self.seed).permutation(self._rows) if self.shuffle else self._rows
        require(len(rows) >= self.batch_size, f"{self.image} has too few images for a batch of {self.batch_size}.")
        self._rows = rows[: len(rows) - len(rows) % self.batch_size]
        if not self.silent:
            logging.info("MNISTIter: %d images from %s", len(rows), self.image)
