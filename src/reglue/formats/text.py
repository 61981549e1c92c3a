"""Text as people save it, read line by line, and the two smallest formats: ``.lst`` and ``.idx``."""

import codecs
import csv
import io
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TextIO, TypeVar

import numpy as np

from reglue.formats.files import Malformed, Path, opener, parsing, reporting

T = TypeVar("T")
Values = np.ndarray[Any, Any]
Line = tuple[int, str]  # with its number
MAX_LINE = 2**26  # characters

encoding_of = json.detect_encoding  # UTF-8, 16 or 32, with a byte order mark or without


def _undecodable(error: UnicodeDecodeError, lines_before: int = 0) -> Malformed:
    line = lines_before + error.object.count(b"\n", 0, error.start) + 1
    return Malformed(f"line {line} is not {error.encoding.upper()} text. If it is text, save it as UTF-8")


def _trimmed(text: str) -> str:
    """Files that were joined have a byte order mark in the middle, and DOS ended a file with Ctrl-Z."""
    return text.lstrip("\ufeff").rstrip("\n\0\x1a")


def decode(content: bytes) -> str:
    try:
        return _trimmed(content.decode(encoding_of(content)))
    except UnicodeDecodeError as error:
        raise _undecodable(error) from None


def _numbered(file: TextIO) -> Iterator[Line]:
    number = 0
    try:
        while line := file.readline(MAX_LINE):
            number += 1
            if len(line) == MAX_LINE:
                raise Malformed(f"line {number} is longer than the limit of {MAX_LINE} characters")
            if (line := _trimmed(line)) and not line.isspace():
                yield number, line
    except UnicodeDecodeError as error:
        raise _undecodable(error, number) from None
    except UnicodeError as error:
        raise Malformed(str(error)) from None


class TextFile:
    """A file that can be gone through any number of times. Any Unicode ``encoding`` may stand for UTF-8."""

    def __init__(self, path: Path, encoding: str = "utf-8") -> None:
        self.path, self._open = path, opener(path)
        self._encoding = None if codecs.lookup(encoding).name == "utf-8" else encoding

    @contextmanager
    def lines(self) -> Iterator[Iterator[Line]]:
        """Yield the lines that are not blank. A ``Malformed`` in the scope gets the name of the file."""
        with reporting("read", self.path), self._open() as raw:
            beginning = raw.peek(256)[:256]
            encoding = self._encoding or encoding_of(beginning)
            with parsing(self.path, beginning, "text"), io.TextIOWrapper(raw, encoding) as file:
                yield _numbered(file)


def bad_line(number: int, line: str, form: str, advice: str = "") -> Malformed:
    return Malformed(f"line {number} must be {form}, but it is {line.strip()!r:.120}. {advice}")


def _parsed(lines: Iterator[Line], parse: Callable[[str], T], form: str) -> list[T]:
    rows = []
    for number, line in lines:
        try:
            rows.append(parse(line.strip()))
        except (ValueError, OverflowError, csv.Error):
            raise bad_line(number, line, form) from None
    return rows


def parse_lines(content: bytes, source: Path, parse: Callable[[str], T], form: str) -> list[T]:
    """Parse each line that is not blank. ``parse`` raises ValueError at one that is not of the ``form``."""
    with parsing(source, content, "text"):
        return _parsed(_numbered(io.StringIO(decode(content), newline=None)), parse, form)


def fields_of(line: str, separator: str) -> list[str]:
    if '"' not in line:
        return [field.strip() for field in line.split(separator)]
    return [field.strip() for field in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _columns(line: str) -> list[str]:
    return fields_of(line, "\t") if "\t" in line else list(filter(None, fields_of(line, " ")))


def read_image_entries(path: Path) -> list[tuple[int, tuple[list[float], str]]]:
    """Return each key of a ``.lst`` file with its labels and its file name."""

    def parse(line: str) -> tuple[int, tuple[list[float], str]]:
        key, *labels, name = _columns(line)
        if not labels:
            raise ValueError
        return int(key), ([float(label) for label in labels], name)

    with TextFile(path).lines() as lines:
        return _parsed(lines, parse, "a key, labels and a file name, between tabs")


def read_image_list(path: Path) -> dict[int, tuple[list[float], str]]:
    return dict(read_image_entries(path))


def index_line(key: object, offset: int) -> bytes:
    return f"{key}\t{offset}\n".encode()


def read_index(path: Path, key_type: Callable[[str], T]) -> list[tuple[T, int]]:
    """Return each key of an ``.idx`` file with its offset."""

    def parse(line: str) -> tuple[T, int]:
        # A writer puts a key down as it is, quotes and all, and never quotes an offset.
        key, offset = _columns(line) if line.endswith('"') else line.rsplit(None, 1)
        if not 0 <= int(offset) < 2**63:
            raise ValueError
        return key_type(key.strip('"') if key_type is int else key), int(offset)

    with TextFile(path).lines() as lines:
        return _parsed(lines, parse, "a key, a tab and an offset")


class SparseRows(NamedTuple):
    labels: Values
    values: Values
    indices: Values
    indptr: Values


def read_csv(path: Path, width: int, dtype: Any) -> Values:
    """Return a whole CSV file. ``tables`` streams one."""
    from reglue.formats import tables

    return np.concatenate([np.empty((0, width), dtype), *tables.Csv(path, width, dtype)])


def read_libsvm(path: Path, width: int) -> SparseRows:
    """Return a whole LibSVM file: the labels, and the features in CSR form. ``tables`` streams one."""
    from reglue.formats import tables

    return tables.joined(list(tables.LibSvm(path, width)))
