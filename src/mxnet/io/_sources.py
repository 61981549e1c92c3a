"""The iterators over files. A source plans the batches of an epoch; ``MXDataIter`` keeps some in the making."""

import dataclasses
import inspect
import itertools
import logging
import warnings
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from mxnet.io._batches import DataBatch, DataDesc, Relaying
from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes
from reglue.core.checks import require
from reglue.core.devices import CPU
from reglue.core.errors import entry_point, suggestion
from reglue.core.threads import Pool
from reglue.formats import mnist, params
from reglue.ops.attributes import UNREADABLE, Count, Positive, parser_for

Rows = np.ndarray[Any, Any]
Job = Callable[[], tuple[Any, Any, Any]]
Step = tuple[Job, int, Any]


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

    def part(self, count: int, path: Any) -> range:
        """This reader's share of ``count`` examples."""
        require(self.part_index < self.num_parts, f"part_index is {self.part_index}, of {self.num_parts} parts.")
        rows = range(count * self.part_index // self.num_parts, count * (self.part_index + 1) // self.num_parts)
        require(len(rows), f"{path} has no examples{' in this part' * (self.num_parts > 1)}.")
        return rows

    def order(self) -> Rows:
        """The rows of the next epoch."""
        raise NotImplementedError

    def job(self, rows: Rows) -> Job:
        """Return what makes the data, the labels and the ids. It may run in another thread."""
        raise NotImplementedError

    def plan(self, begun: Any) -> Iterator[Step]:
        """Yield the job for each batch of an epoch, its padding, and what the next epoch gets as ``begun``."""
        order = self.order() if begun is None else begun
        for start in range(0, len(order), self.batch_size):
            rows, rest = order[start : start + self.batch_size], None
            if pad := self.batch_size - len(rows):
                following = self.order()
                rest = following[pad:] if self.round_batch and pad < len(following) else None
                rows = np.concatenate([rows, np.resize(following[:pad], pad)])
            yield self.job(rows), pad, rest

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
        self._pool = Pool(handle.threads()) if handle.threads() else None
        self._pending: deque[Any] = deque()
        self._begun: Any = None  # the next epoch's remaining rows, after its first ones padded this epoch
        self.reset()
        first = self.first_batch = self.current_batch = self._advance()
        self.provide_data = [DataDesc(data_name, first.data[0].shape, first.data[0].dtype)]
        self.provide_label = [DataDesc(label_name, first.label[0].shape, first.label[0].dtype)]

    def reset(self) -> None:
        """Begin a new epoch."""
        self.first_batch, self._pending = None, deque()
        self._plan, self._begun, self._cut_off = self.handle.plan(self._begun), None, False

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
        require(not self._cut_off, "An error or an interrupt has cut this epoch off. Call reset() to begin another.")
        self._cut_off = True  # stays set if the generator raises, after which it would look finished
        for job, pad, rest in itertools.islice(self._plan, max(ahead - len(self._pending), 0)):
            self._pending.append((self._pool.submit(job).result if self._pool else job, pad, rest))
        self._cut_off = False
        if not self._pending:
            return None
        job, pad, self._begun = self._pending.popleft()
        data, label, ids = job()
        if isinstance(label, np.ndarray) and label.shape[1:] == (1,):
            label = label[:, 0]
        return DataBatch([_array(data, self.handle.dtype)], [_array(label)], pad, np.asarray(ids, np.uint64))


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
    make.__module__ = "mxnet.io"
    *names, _ = inspect.signature(make).parameters.values()
    signature = inspect.Signature([*inspect.signature(source).parameters.values(), *names])
    make.__doc__, make.__signature__ = source.__doc__, signature  # type: ignore[attr-defined]
    return entry_point(make)


@dataclass(kw_only=True)
class Mnist(Source):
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
        require(
            len(labels) >= len(images), f"{self.image} has {len(images)} examples, but there are {len(labels)} labels."
        )
        rows = np.array(self.part(len(images), self.image))
        self._data, self._labels = images.reshape(len(images), -1) if self.flat else images[:, None], labels
        rows = np.random.default_rng(self.seed).permutation(rows) if self.shuffle else rows
        require(len(rows) >= self.batch_size, f"{self.image} has too few images for a batch of {self.batch_size}.")
        self._rows = rows[: len(rows) - len(rows) % self.batch_size]
        if not self.silent:
            logging.info("MNISTIter: %d images from %s", len(rows), self.image)

    def order(self) -> Rows:
        return self._rows

    def job(self, rows: Rows) -> Job:
        return lambda: (self._data[rows], self._labels[rows], rows)
