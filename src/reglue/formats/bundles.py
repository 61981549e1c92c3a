"""The files of a model in a folder, a SageMaker ``model.tar.gz`` or a model server's ``.mar``.

Members are read where they lie. Nothing is unpacked or run, and an archive's links are not followed.
"""

import functools
import json
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from reglue.core.errors import MXNetValueError
from reglue.formats import files, text

MAX_MEMBERS = 10_000
MAX_BYTES = 2**33  # of all members together, unpacked
MAX_TEXT = 2**28  # bytes of one JSON member
_MAX_HEADER = 2**20  # bytes of a tar's long name or extended header
ARCHIVES = (".tar.gz", ".tgz", ".tar", ".mar", ".zip", ".model")
Members = dict[str, Callable[[], Any]]  # by name, a function that opens the member


class _BoundedHeader(tarfile.TarInfo):
    """tarfile reads an extended header whole, whatever size it claims."""

    @classmethod
    def frombuf(cls, buf: bytes | bytearray, encoding: str, errors: str) -> Any:
        header = super().frombuf(buf, encoding, errors)
        if not header.isreg() and header.size > _MAX_HEADER:
            raise tarfile.ReadError(f"a header claims {header.size:,} bytes")
        return header


def _listed(file: Any, stack: ExitStack) -> Iterator[tuple[str, int, Callable[[], Any] | None]]:
    is_zip = file.read(2) == b"PK"
    file.seek(0)
    if is_zip:
        zipped = stack.enter_context(zipfile.ZipFile(file))
        for each in zipped.infolist():
            yield each.filename, each.file_size, None if each.is_dir() else functools.partial(zipped.open, each)
    else:
        tar = stack.enter_context(tarfile.open(fileobj=file, tarinfo=_BoundedHeader))  # noqa: SIM115
        for member in tar:
            yield member.name, member.size, functools.partial(tar.extractfile, member) if member.isfile() else None


def _archived(file: Any, path: str, stack: ExitStack) -> Members:
    members, total = {}, 0
    for count, (name, size, opener) in enumerate(_listed(file, stack), 1):
        if count > MAX_MEMBERS or (total := total + size) > MAX_BYTES:
            raise MXNetValueError(f"{path} is over the limit of {MAX_MEMBERS:,} members or {MAX_BYTES:,} bytes.")
        if opener:
            members[f"{path}/{name.removeprefix('./')}"] = opener
    return members


def in_folder(path: str, depth: int = 0) -> Members:
    """The files of a folder, and of its folders down to ``depth``."""
    members: Members = {}
    with files.reporting("read", path or "."):
        for each in os.scandir(path or "."):
            name = os.path.join(path, each.name)
            if not each.is_dir():
                members[name] = functools.partial(files.reading, name)
            elif depth and not each.name.startswith("."):
                members |= in_folder(name, depth - 1)
    return members


def graphs_in(members: Members) -> list[str]:
    """macOS stores a file's attributes under its name with a prefix."""
    return sorted(
        name for name in members if name.endswith("symbol.json") and not os.path.basename(name).startswith("._")
    )


@contextmanager
def opened(path: str) -> Iterator[Members]:
    """Yield the members of an archive or a folder. SageMaker's built-in algorithms put a second archive inside."""
    try:
        with ExitStack() as stack:
            if os.path.isdir(path):
                members = in_folder(path)
                members = members if graphs_in(members) else in_folder(path, 2)
            else:
                members = _archived(stack.enter_context(files.reading(path)), path, stack)
            inner = next((name for name in members if re.search(r"/model_algo-\d+$", name)), None)
            if inner and not graphs_in(members):
                members |= _archived(stack.enter_context(members[inner]()), inner, stack)
            yield members
    except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError) as error:
        reason = str(error).splitlines()[0].rstrip(":.")
        raise MXNetValueError(f"Cannot load {path}: it is damaged or not an archive ({reason}).") from None


def read_text(members: Members, name: str) -> bytes:
    with members[name]() as file:
        content: bytes = file.read(MAX_TEXT + 1)
    if len(content) > MAX_TEXT:
        raise MXNetValueError(f"{name} is over the limit of {MAX_TEXT:,} bytes.")
    return content


def input_shapes(members: Members, prefix: str) -> dict[str, tuple[tuple[int, ...], str | None]]:
    """The shape and dtype of each input, from SageMaker's ``-shapes.json`` or a model server's ``signature.json``."""
    folder = os.path.dirname(prefix)
    names = f"{prefix}-shapes.json", *(os.path.join(folder, each) for each in ("model-shapes.json", "signature.json"))
    if (name := next((each for each in names if each in members), None)) is None:
        return {}
    try:
        content = json.loads(text.decode(read_text(members, name)))
        found = {}
        for each in content["inputs"] if isinstance(content, dict) else content:
            first, *others = each.get("shape") or each["data_shape"]
            shape = first or 1, *others  # a signature has 0 for any batch size
            if not all(type(size) is int and size >= 0 for size in shape):
                raise ValueError
            if all(shape):
                found[str(each.get("name") or each["data_name"])] = shape, each.get("dtype")
    except (AttributeError, KeyError, RecursionError, TypeError, ValueError, files.Malformed):
        raise MXNetValueError(f"{name} does not list inputs with a name and a shape. Give them with --input.") from None
    return found
