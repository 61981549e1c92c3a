"""``CSVIter`` and ``LibSVMIter``, which read their files as they go."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from mxnet.io._sources import Source, Step
from reglue.core import dtypes
from reglue.core.checks import require
from reglue.core.devices import CPU
from reglue.formats import params, tables
from reglue.formats.text import SparseRows
from reglue.ops.attributes import Shape


def _count(block: Any) -> int:
    return len(block.labels if isinstance(block, SparseRows) else block)


class _Cursor:
    """A place in one pass over a table."""

    def __init__(self, table: tables.Table[Any]) -> None:
        self._blocks: Iterator[Any] = iter(table)
        self._block: Any = ()
        self._used = 0

    def take(self, count: int) -> Iterator[Any]:
        """Yield the next ``count`` rows in pieces, or as many as there are."""
        while count:
            if self._used == _count(self._block):
                if (following := next(self._blocks, None)) is None:
                    return
                self._block, self._used = following, 0
            block, start = self._block, self._used
            stop = self._used = min(start + count, _count(block))
            count -= stop - start
            yield tables.sliced(block, start, stop) if isinstance(block, SparseRows) else block[start:stop]


@dataclass(kw_only=True)
class _Streamed(Source):
    def _hold(self, data: tables.Table[Any], labels: tables.Table[Any] | None) -> None:
        self._tables = [data] if labels is None else [data, labels]
        self._span = self.part(data.count() if self.num_parts > 1 else 2**62, data.path)

    def _pass(self, start: int, size: int) -> Iterator[tuple[range, list[list[Any]]]]:
        """From row ``start`` of this part on, yield the numbers of ``size`` rows, and their pieces in each table."""
        rows, cursors = self._span[start:], [_Cursor(table) for table in self._tables]
        for cursor in cursors:
            sum(map(_count, cursor.take(rows.start)))
        while True:
            pieces = [list(cursors[0].take(len(rows[:size])))]
            if not (count := sum(map(_count, pieces[0]))):
                return
            pieces += [list(cursor.take(count)) for cursor in cursors[1:]]
            if sum(map(_count, pieces[-1])) < count:
                data, labels = self._tables
                require(False, f"{data.path} has {data.count()} examples, but there are {labels.count()} labels.")
            yield rows[:count], pieces
            rows = rows[count:]

    def plan(self, begun: Any) -> Iterator[Step]:
        total = begun or 0
        for rows, pieces in self._pass(total, self.batch_size):
            total += len(rows)
            ids, pad = list(rows), self.batch_size - len(rows)
            if pad:
                first, filling = next(self._pass(0, pad))
                while len(ids) < self.batch_size:
                    if len(first) > (missing := self.batch_size - len(ids)):
                        first, filling = next(self._pass(0, missing))
                    ids += first
                    pieces = [have + more for have, more in zip(pieces, filling)]
            lent = pad if self.round_batch and pad < total else None
            yield functools.partial(self._batch, ids, *pieces), pad, lent
        require(total, f"{self._tables[0].path} has no examples.")

    def _batch(self, ids: list[int], data: list[Any], labels: list[Any] | None = None) -> tuple[Any, Any, Any]:
        raise NotImplementedError


@dataclass(kw_only=True)
class Csv(_Streamed):
    """Iterate over a CSV file of numbers without a header, or a folder of them. It is read as the batches are needed.

    Args:
        data_csv: The path, with one example in each line.
        data_shape: The shape of one example, without the batch axis.
        label_csv: The path of the labels, line for line. Without it they are 0.
        label_shape: The shape of one label. With (1,), a batch's labels are a vector.
        batch_size: The examples in a batch.
        round_batch: A short last batch is filled up from the start, and its ``pad`` says by how many. With this, the
            next epoch begins after those examples.
        prefetch_buffer: How many batches to make ahead, in an iterator that has threads.
        ctx: Has no effect, since batches are always on the CPU.
        dtype: The type of the data, by default float32.
        num_parts: Cut the examples into this many parts, one for each worker.
        part_index: The part to read, from 0.
        data_name: The name of the data in ``provide_data``.
        label_name: The name of the labels in ``provide_label``.

    Example:
        >>> np.savetxt("data.csv", np.arange(6).reshape(3, 2), delimiter=",")
        >>> batches = mx.io.CSVIter(data_csv="data.csv", data_shape=(2,), batch_size=2)
        >>> [(batch.data[0].asnumpy().tolist(), batch.pad) for batch in batches]
        [([[0.0, 1.0], [2.0, 3.0]], 0), ([[4.0, 5.0], [0.0, 1.0]], 1)]
    """

    data_csv: str
    data_shape: Shape
    label_csv: str = "NULL"
    label_shape: Shape = (1,)

    def __post_init__(self) -> None:
        def table(path: str, shape: Shape) -> tables.Csv:
            return tables.Csv(path, math.prod(shape), dtypes.TO_NUMPY[self.dtype or torch.float32])

        labels = None if self.label_csv == "NULL" else table(self.label_csv, self.label_shape)
        self._hold(table(self.data_csv, self.data_shape), labels)

    def _batch(self, ids: list[int], data: list[Any], labels: list[Any] | None = None) -> tuple[Any, Any, Any]:
        label = np.concatenate(labels).reshape(-1, *self.label_shape) if labels else np.zeros(len(ids), np.float32)
        return np.concatenate(data).reshape(-1, *self.data_shape), label, ids


def _csr(rows: SparseRows, width: int, dtype: torch.dtype | None = None) -> params.Stored:
    indices = torch.from_numpy(rows.indptr), torch.from_numpy(rows.indices)
    values = torch.from_numpy(rows.values).to(dtype or torch.float32)
    return params.Stored(values, CPU, "csr", (len(rows.labels), width), indices)


@dataclass(kw_only=True)
class LibSvm(_Streamed):
    """Iterate over a LibSVM file in CSR batches. It is read as the batches are needed.

    Args:
        data_libsvm: The path. Each line has a label, and then pairs ``index:value``, whose indices start at 0.
        data_shape: The number of features, as a tuple of one.
        label_libsvm: The path of a second such file, whose rows are sparse labels to use instead.
        label_shape: The number of columns in that file, as a tuple of one.
        batch_size: The examples in a batch.
        round_batch: A short last batch is filled up from the start, and its ``pad`` says by how many. With this, the
            next epoch begins after those examples.
        prefetch_buffer: How many batches to make ahead, in an iterator that has threads.
        ctx: Has no effect, since batches are always on the CPU.
        dtype: A type to convert the data to. It is read as float32.
        num_parts: Cut the examples into this many parts, one for each worker.
        part_index: The part to read, from 0.
        data_name: The name of the data in ``provide_data``.
        label_name: The name of the labels in ``provide_label``.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("data.svm").write_text("1 0:0.5 2:3")
        >>> batch = next(mx.io.LibSVMIter(data_libsvm="data.svm", data_shape=(3,), batch_size=1))
        >>> batch.data[0].stype, batch.data[0].asnumpy().tolist(), batch.label[0].asnumpy().tolist()
        ('csr', [[0.5, 0.0, 3.0]], [1.0])
    """

    data_libsvm: str
    data_shape: Shape
    label_libsvm: str = "NULL"
    label_shape: Shape = (1,)

    def __post_init__(self) -> None:
        require(len(self.data_shape) == len(self.label_shape) == 1, "data_shape and label_shape must have one axis.")
        labels = None if self.label_libsvm == "NULL" else tables.LibSvm(self.label_libsvm, self.label_shape[0])
        self._hold(tables.LibSvm(self.data_libsvm, self.data_shape[0]), labels)

    def _batch(self, ids: list[int], data: list[Any], labels: list[Any] | None = None) -> tuple[Any, Any, Any]:
        rows = tables.joined(data)
        label = _csr(tables.joined(labels), self.label_shape[0]) if labels else rows.labels
        return _csr(rows, self.data_shape[0], self.dtype), label, ids
