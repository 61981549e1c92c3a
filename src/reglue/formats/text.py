"""Text as people save it, and the formats that are lines of numbers: CSV, LibSVM, ``.lst`` and ``.idx``."""

import codecs
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

import numpy as np

from reglue.formats.files import Malformed, Path, parsing, read_bytes

T = TypeVar("T")
Values = np.ndarray[Any, Any]
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def encoding_of(content: bytes) -> str:
    """Tell UTF-8, 16 and 32 apart, with a byte order mark or without."""
    encoding = next((name for mark, name in _MARKS.items() if content.startswith(mark)), "utf-8")
    if encoding == "utf-8" and content[:2].count(0) == 1 and len(content) % 2 == 0 and 0 in content[2:4]:
        return "utf-16-le" if content[0] else "utf-16-be"
    return encoding


def decode(content: bytes) -> str:
    encoding = encoding_of(content)
    try:
        return content.decode(encoding).lstrip("\ufeff").rstrip("\0\x1a")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Malformed(f"line {line} is not {encoding.upper()} text. If it is text, save it as UTF-8") from None


def _lines(content: bytes) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(decode(content).replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        if stripped := line.strip().lstrip("\ufeff"):
            yield number, stripped


def parse_lines(content: bytes, source: Path, parse: Callable[[str], T], form: str) -> list[T]:
    """Parse each line that is not blank. ``parse`` raises ValueError at one that is not of the ``form``."""
    rows = []
    with parsing(source, content, "text"):
        for number, line in _lines(content):
            try:
                rows.append(parse(line))
            except (ValueError, OverflowError):
                raise Malformed(f"line {number} must be {form}, but it is {line!r:.120}") from None
    return rows


def _parse_all(path: Path, parse: Callable[[str], T], form: str) -> list[T]:
    """A folder stands for its files, in order of their names."""
    names = sorted(os.listdir(path)) if os.path.isdir(path) else None
    paths = [path] if names is None else [os.path.join(path, name) for name in names if not name.startswith(".")]
    return [row for each in paths for row in parse_lines(read_bytes(each), each, parse, form)]


def read_csv(path: Path, width: int, dtype: Any) -> Values:
    """Return a row of ``width`` numbers for each line. An empty field is 0."""

    separator = ""

    def parse(line: str) -> Values:
        nonlocal separator
        if not separator:  # spreadsheets also write tabs, or semicolons where a comma is the decimal point
            separator = ";" if ";" in line else "\t" if line.count("\t") == width - 1 != line.count(",") else ","
        fields = [
            field.strip().strip('"').replace(",", "." if separator == ";" else ",") for field in line.split(separator)
        ]
        if len(fields) != width and not (line.endswith(separator) and len(fields) == width + 1):
            raise ValueError
        if not any(fields):
            warnings.warn(f"{path} has a line of empty fields, which is read as zeros.", stacklevel=1)
        fields = [field or "0" for field in fields]
        try:
            return np.array(fields[:width], dtype)
        except ValueError:  # an integer may be written as 1.0
            numbers = [float(field) for field in fields[:width]]
            return np.array([int(number) for number in numbers], dtype)

    with np.errstate(over="ignore"):
        return np.array(_parse_all(path, parse, f"{width} numbers between commas"), dtype).reshape(-1, width)


class SparseRows(NamedTuple):
    labels: Values
    values: Values
    indices: Values
    indptr: Values


def read_libsvm(path: Path, width: int) -> SparseRows:
    """Return the labels, and the features in CSR form."""

    def parse(line: str) -> tuple[float, dict[int, float]] | None:
        if not (fields := line.partition("#")[0].split()):
            return None
        label = 0.0 if ":" in fields[0] else float(fields.pop(0))
        pairs = (field.partition(":") for field in fields if not field.startswith("qid:"))
        features = {int(index): float(value) if colon else 1.0 for index, colon, value in pairs}
        if not all(0 <= index < width for index in features):
            raise ValueError
        return label, dict(sorted(features.items()))

    rows = list(filter(None, _parse_all(path, parse, f"a label and index:value pairs, with indices below {width}")))
    with np.errstate(over="ignore"):
        return SparseRows(
            np.array([label for label, _ in rows], np.float32),
            np.array([value for _, features in rows for value in features.values()], np.float32),
            np.array([index for _, features in rows for index in features], np.int64),
            np.cumsum([0, *(len(features) for _, features in rows)], dtype=np.int64),
        )


def read_image_list(path: Path) -> dict[int, tuple[list[float], str]]:
    """Return the labels and the file name for each key of a ``.lst`` file."""

    def parse(line: str) -> tuple[int, tuple[list[float], str]]:
        key, *labels, name = (field.strip() for field in (line.split("\t") if "\t" in line else line.split()))
        if not labels:
            raise ValueError
        return int(key), ([float(label) for label in labels], name)

    return dict(parse_lines(read_bytes(path), path, parse, "a key, labels and a file name, between tabs"))


def read_index(path: Path, key_type: Callable[[str], T]) -> list[tuple[T, int]]:
    """Return each key of an ``.idx`` file with its offset."""

    def parse(line: str) -> tuple[T, int]:
        key, offset = line.rsplit(None, 1)
        if not 0 <= int(offset) < 2**63:
            raise ValueError
        return key_type(key), int(offset)

    return parse_lines(read_bytes(path), path, parse, "a key, a tab and an offset")
