"""Reading and writing whole files, with errors that name them."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from reglue.core.errors import MXNetError
from reglue.formats import saving

Path = str | os.PathLike[str]


class FileError(MXNetError, OSError):
    """A file cannot be opened or written."""


class MissingFile(FileError, FileNotFoundError):
    """There is no such file or folder."""


@contextmanager
def reporting(verb: str, path: Path) -> Iterator[None]:
    """Turn the system's errors into ones that name the file."""
    name = os.fspath(path)  # which also refuses a number, as open() would take it for a descriptor
    try:
        yield
    except FileError:
        raise
    except OSError as error:
        kind = MissingFile if isinstance(error, FileNotFoundError) else FileError
        remote = " Copy it to a local file first." if re.match(r"(?!file:)\w\w+://", str(name)) else ""
        refused = kind(f"Cannot {verb} {name}: {error.strerror or error}.{remote}")
        refused.errno = error.errno
        raise refused from None


def local(path: Path) -> str:
    """A ``file://`` URL stands for its path."""
    name = os.fspath(path)
    if not (isinstance(name, str) and name.startswith("file://")):
        return name
    from urllib.request import url2pathname  # slow to import

    return url2pathname(name.removeprefix("file://"))


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Yield a file in which one can seek."""
    with reporting("read", path), open(local(path), "rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())


def read_bytes(path: Path, expected: str | None = None) -> bytes:
    """If the file does not begin as the ``expected`` kind does, it is refused before the rest is read."""
    with reading(path) as file:
        if expected:
            beginning = file.read(256)
            if not re.match(_MAY_BEGIN[expected], beginning):
                raise refusal(path, f"it is damaged or not {expected}", beginning, expected)
            file.seek(0)
        return file.read()


class _Unshared(io.FileIO):
    """Keeps its position to itself. The system's is shared with forked children, who would move it."""

    _position = 0

    def readinto(self, buffer: Any) -> int:
        block = os.pread(self.fileno(), len(buffer), self._position)
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)


def opener(path: Path) -> Callable[[], io.BufferedReader]:
    """Return a function that opens the file, to be read in order. A pipe can be read only once, so it is kept."""
    name = os.path.abspath(local(path))
    if not os.path.isfile(name):
        content = read_bytes(path)
        return lambda: io.BufferedReader(io.BytesIO(content))
    return lambda: io.BufferedReader((_Unshared if hasattr(os, "pread") else io.FileIO)(name), 2**16)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` once it is whole. Until then the old one is untouched."""
    with reporting("write", path), saving.staged(local(path)) as file:
        yield file


class Malformed(Exception):
    """Raised by a parser to say what is wrong, as a clause. ``parsing`` adds which file."""


# How files begin that are often found in place of the one that was wanted.
_BEGINNINGS = {
    "a Git LFS pointer": (rb"version https://git-lfs", "Fetch the real file with 'git lfs pull'."),
    "an HTML or XML page": (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|\?xml)", "Download it again."),
    "a gzip archive": (rb"\x1f\x8b", "Unpack it first."),
    "a ZIP archive": (rb"PK\x03\x04", ""),
    "an array file": (rb"\x12\x01\0{6}", "Read it with mx.nd.load."),
    "JSON": (rb"(\xef\xbb\xbf)?\s*\{\s*\"", "Read a symbol with mx.sym.load."),
    "a RecordIO file": (rb"\x0a\x23\xd7\xce", "Read it with mx.recordio."),
    "a pickle": (rb"\x80[\x02-\x05]", "Read optimizer states with load_states."),
}
_MAY_BEGIN = {
    "JSON": rb"(?:\xef\xbb\xbf|[\s\0\xfe\xff]){0,255}(?:[{\[]|\s)",  # in UTF-8, 16 or 32
    "a pickle": rb"\x80[\x02-\x05]|[(}\]c]",
}


def refusal(source: Path, problem: object, beginning: bytes | memoryview, expected: str) -> MXNetError:
    """The error for a file that cannot be parsed. If it is plainly something else, that is the better reason."""
    if not beginning:
        problem = "it is empty"
    for kind, (pattern, advice) in _BEGINNINGS.items():
        if kind != expected and re.match(pattern, beginning[:256]):
            problem = f"it is {kind}, not {expected}. {advice}"
    return MXNetError(f"Cannot load {os.fspath(source)}: {str(problem).rstrip('. ')}.")


@contextmanager
def parsing(source: Path, beginning: bytes | memoryview, expected: str) -> Iterator[None]:
    try:
        yield
    except Malformed as problem:
        raise refusal(source, problem, beginning, expected) from None
