"""Reading and writing whole files, with errors that name them."""

import io
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from reglue.core.errors import MXNetError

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
        remote = " Copy it to a local file first." if re.match(r"\w\w+://", str(name)) else ""
        refused = kind(f"Cannot {verb} {name}: {error.strerror or error}.{remote}")
        refused.errno = error.errno
        raise refused from None


@contextmanager
def reading(path: Path) -> Iterator[BinaryIO]:
    """Yield a file in which one can seek."""
    with reporting("read", path), open(path, "rb") as file:
        yield file if file.seekable() else io.BytesIO(file.read())


def read_bytes(path: Path) -> bytes:
    with reading(path) as file:
        return file.read()


def _fill(empty: Path, source: Path) -> None:
    """An empty file has nothing to lose, and whoever made it, as ``tempfile`` does, may hold it open to read from."""
    try:
        shutil.copyfile(source, empty)
    except BaseException:
        os.truncate(empty, 0)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` once it is whole. Until then the old one is untouched."""
    with reporting("write", path):
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe must not be replaced
            with open(path, "wb") as file:
                yield file
            return
        target = os.path.realpath(path)
        partial = os.path.join(os.path.dirname(target), f".{secrets.token_hex(6)}.partial")
        try:
            with open(partial, "xb") as file:
                with suppress(FileNotFoundError):
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if os.path.isfile(target) and not os.path.getsize(target):
                _fill(target, partial)
            else:
                os.replace(partial, target)
        finally:
            with suppress(OSError):
                os.remove(partial)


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
