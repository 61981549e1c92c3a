"""Reading and writing whole files, with errors that name them."""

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


def read_bytes(path: Path) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise FileError(f"Cannot read {os.fspath(path)}: {error.strerror}.") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` once it is whole. Until then the old one is untouched."""
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except FileError:
        raise
    except OSError as error:
        raise FileError(f"Cannot write {os.fspath(path)}: {error.strerror}.") from error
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
