"""Reading and writing whole files, with errors that name them."""

import os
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
