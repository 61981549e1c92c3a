"""CSV and LibSVM files, as streams of blocks of rows.

NumPy parses a block in one call. Only a block that it refuses is gone through line by line, to bring each line to the
plain form or to say what is wrong with it.
"""

import csv
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Generic, TypeVar

import numpy as np

from reglue.formats.files import Malformed, Path, local, reporting
from reglue.formats.text import Line, SparseRows, TextFile, Values, bad_line, fields_of

T = TypeVar("T")
_BLOCK = 2**18  # characters


def _blocks(lines: Iterator[Line]) -> Iterator[list[Line]]:
    block, size = [], 0
    for line in lines:
        block.append(line)
        size += len(line[1])
        if size >= _BLOCK:
            yield block
            block, size = [], 0
    if block:
        yield block


class Table(Generic[T]):
    """Each iteration reads the file anew. A folder stands for the files in it, in order of their names."""

    def __init__(self, path: Path, width: int) -> None:
        self.path, self._width = path, width
        paths: Sequence[Path] = [path]
        if os.path.isdir(folder := local(path)):
            with reporting("read", path), os.scandir(folder) as entries:
                paths = sorted(each.path for each in entries if not (each.is_dir() or each.name.startswith(".")))
        self._files = [TextFile(each) for each in paths]

    def __iter__(self) -> Iterator[T]:
        for file in self._files:
            with file.lines() as lines:
                yield from self._parse(_blocks(lines))

    def count(self) -> int:
        """The number of rows, for which nothing is parsed."""
        total = 0
        for file in self._files:
            with file.lines() as lines:
                total += sum(self._is_row(line) for _, line in lines)
        return total

    def _is_row(self, line: str) -> bool:
        return True

    def _parse(self, blocks: Iterator[list[Line]]) -> Iterator[T]:
        raise NotImplementedError


class _DecimalMarks:
    """1.000 is one or a thousand, and so is 1,000. The other numbers of the file tell which."""

    _GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")

    def __init__(self, usual: str) -> None:
        self._usual = usual
        self._shown: set[str] = set()
        self._doubts: dict[str, str] = {}

    def assume_points(self, number: int) -> None:
        """Lines have been read without a look at each number."""
        self._doubts.setdefault(".", f"a number with a point, from line {number} on,")

    def note(self, number: int, fields: Sequence[str]) -> None:
        for field in fields:
            if mark := "," if "," in field else "." if "." in field else "":
                if self._GROUPED.fullmatch(field):
                    self._doubts.setdefault(mark, f"{field!r} in line {number}")
                else:
                    self._shown.add(mark)

    def check(self) -> None:
        for mark, where in self._doubts.items():
            if (self._shown or {self._usual}) != {mark}:
                raise Malformed(
                    f"{where} is ambiguous, since {mark!r} may mark decimals or group thousands in this file. "
                    "Save it with commas between the numbers, and with decimal points"
                )


class Csv(Table[Values]):
    """A row of ``width`` numbers for each line. An empty field is 0."""

    def __init__(self, path: Path, width: int, dtype: Any) -> None:
        super().__init__(path, width)
        self._dtype = np.dtype(dtype)

    def _parse(self, blocks: Iterator[list[Line]]) -> Iterator[Values]:
        separator = ""
        for block in blocks:
            if not separator:  # spreadsheets also write tabs, or semicolons where a comma is the decimal mark
                line = block[0][1]
                has_tabs = "\t" in line and ("," not in line or re.search(r"[^,\s] *\t\s*[^,\s]", line))
                separator = ";" if ";" in line else "\t" if has_tabs else ","
                marks = _DecimalMarks("," if separator == ";" else ".")
            lines = [line for _, line in block]
            rows = None if separator == ";" else self._at_once(lines, separator)
            if rows is None:
                rows = np.array([self._row(number, line, separator, marks) for number, line in block])
            elif any("." in line for line in lines):
                marks.assume_points(block[0][0])
            marks.check()
            yield rows

    def _at_once(self, lines: list[str], separator: str) -> Values | None:
        try:
            rows = np.loadtxt(lines, np.float64, comments=None, delimiter=separator, quotechar='"', ndmin=2)
        except ValueError:
            return None
        if rows.shape != (len(lines), self._width):
            return None
        if self._dtype.kind in "iu":
            limits = np.iinfo(self._dtype)
            if not max(limits.min, 1 - 2**53) <= rows.min() <= rows.max() <= min(limits.max, 2**53 - 1):
                return None
        with np.errstate(over="ignore"):
            return rows.astype(self._dtype)

    def _row(self, number: int, line: str, separator: str, marks: _DecimalMarks) -> Values:
        try:
            fields = fields_of(line, separator)
            while len(fields) > self._width and not fields[-1]:
                fields.pop()
            while len(fields) > self._width and not fields[0] and separator == "\t":  # the line is indented
                fields.pop(0)
            if len(fields) != self._width:
                raise ValueError
            if not any(fields):
                warnings.warn(f"{self.path} has a line of empty fields, which is read as zeros.", stacklevel=1)
            marks.note(number, fields)
            return self._numbers([field.replace(",", ".") or "0" for field in fields])
        except (ValueError, ArithmeticError, csv.Error):
            kind = f" that fit {self._dtype}" * (self._dtype.kind in "iu")
            advice = "Remove the header." if number == 1 and re.match(r'"?[^\W\d]{2}', line) else ""
            raise bad_line(number, line, f"{self._width} numbers{kind} between commas", advice) from None

    def _numbers(self, fields: list[str]) -> Values:
        values = np.array(fields, np.float64)
        if self._dtype.kind not in "iu":
            with np.errstate(over="ignore"):
                return values.astype(self._dtype)
        if not np.isfinite(values).all():
            raise ValueError
        exact = [int(Decimal(field)) for field in fields]  # a float has only 53 bits
        if not np.iinfo(self._dtype).min <= min(exact) <= max(exact) <= np.iinfo(self._dtype).max:
            raise ValueError
        return np.array(exact, self._dtype)


class LibSvm(Table[SparseRows]):
    """A label and the features for each line."""

    def _is_row(self, line: str) -> bool:
        return not line.lstrip().startswith("#")

    def _parse(self, blocks: Iterator[list[Line]]) -> Iterator[SparseRows]:
        for block in blocks:
            if block := [(number, line.strip()) for number, line in block if self._is_row(line)]:
                lines = [line for _, line in block]
                rows = self._at_once(lines) or self._at_once([self._plain(line) for line in lines])
                yield rows or joined([self._row(number, line) for number, line in block])

    def _plain(self, line: str) -> str:
        """Drop a comment, a query and the label's weight, and spell out the values that are 1."""
        label, *fields = line.partition("#")[0].split()
        label, weighted, weight = label.partition(":")
        if weighted:
            try:
                float(weight)
            except ValueError:
                return line
            warnings.warn(
                f"{self.path} has lines that begin with a pair. As in MXNet, it is a label and its unused weight.",
                stacklevel=1,
            )
        pairs = (field if ":" in field else f"{field}:1" for field in fields if not field.startswith("qid:"))
        return " ".join([label, *pairs])

    def _row(self, number: int, line: str) -> SparseRows:
        if row := self._at_once([self._plain(line)]):
            return row
        advice = "Indices start at 0. If yours start at 1, widen the shape by one." * (f" {self._width}:" in line)
        raise bad_line(number, line, f"a label and index:value pairs, with indices below {self._width}", advice)

    def _at_once(self, lines: list[str]) -> SparseRows | None:
        """Parse lines of the form ``label index:value index:value``, or return None."""
        text = "\n".join(lines)
        if text.encode().translate(None, _NOT_SEPARATORS).replace(b" :", b"") != b"\n" * (len(lines) - 1):
            return None
        try:
            numbers = np.loadtxt([text.translate(_TO_SPACES)], np.float64, comments=None, delimiter=" ", ndmin=1)
        except ValueError:
            return None
        counts = np.array([line.count(":") for line in lines])
        labels = np.cumsum(2 * counts + 1) - (2 * counts + 1)
        indices, values = np.delete(numbers, labels).reshape(-1, 2).T
        if not ((indices >= 0) & (indices < self._width) & (indices == np.floor(indices))).all():
            return None
        rows = np.repeat(np.arange(len(lines)), counts)
        if ((np.diff(indices) <= 0) & (np.diff(rows) == 0)).any():
            order = np.lexsort((indices, rows))
            is_last = np.append((np.diff(indices[order]) != 0) | (np.diff(rows[order]) != 0), True)
            rows, indices, values = (each[order[is_last]] for each in (rows, indices, values))
        starts = np.searchsorted(rows, np.arange(len(lines) + 1)).astype(np.int64)
        with np.errstate(over="ignore"):
            return SparseRows(numbers[labels].astype("f4"), values.astype("f4"), indices.astype(np.int64), starts)


_NOT_SEPARATORS = bytes(set(range(256)) - set(b" :\n"))
_TO_SPACES = str.maketrans(":\n", "  ")


def joined(parts: Sequence[SparseRows]) -> SparseRows:
    none = SparseRows(np.empty(0, "f4"), np.empty(0, "f4"), np.empty(0, np.int64), np.zeros(1, np.int64))
    labels, values, indices, _ = map(np.concatenate, zip(none, *parts))
    counts = np.concatenate([none.indptr, *(np.diff(part.indptr) for part in parts)])
    return SparseRows(labels, values, indices, np.cumsum(counts))


def sliced(rows: SparseRows, start: int, stop: int) -> SparseRows:
    starts = rows.indptr[start : stop + 1]
    span = slice(starts[0], starts[-1])
    return SparseRows(rows.labels[start:stop], rows.values[span], rows.indices[span], starts - starts[0])
