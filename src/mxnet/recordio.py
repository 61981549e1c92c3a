"""RecordIO: many byte strings, usually labelled images, in one file."""

from __future__ import annotations

import codecs
import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from mxnet._frontend.types import ArrayLike, MaybeNone, NumpyArray
from reglue.core import pictures
from reglue.core.checks import one_of, require
from reglue.core.errors import Invalid, MXNetError, entry_point
from reglue.formats import files, records, text

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]


class MXRecordIO:
    """Reads or writes the records of a ``.rec`` file in order. Each is a string of bytes.

    A new file appears as it is written. One that replaces an old file does so when it is closed.

    Args:
        uri: The path.
        flag: "r" to read, or "w" to write.

    Example:
        >>> with mx.recordio.MXRecordIO("data.rec", "w") as file:
        ...     file.write(b"first")
        >>> with mx.recordio.MXRecordIO("data.rec", "r") as file:
        ...     print(file.read(), file.read())
        b'first' None
    """

    is_open = False

    @entry_point
    def __init__(self, uri: files.Path, flag: str) -> None:
        one_of("flag", flag, ("r", "w"))
        self.uri, self.flag, self.writable = os.fspath(uri), flag, flag == "w"
        self.open()

    def open(self) -> None:
        """Open the file, at its beginning."""
        self.close()
        self._files, self._position, self.pid = ExitStack(), 0, os.getpid()
        self._file: Any = self._create(self.uri) if self.writable else records.RecordReader(self.uri)
        if not self.writable:
            self._files.callback(self._file.close)
        self.is_open = True

    def _create(self, path: files.Path) -> Any:
        with files.reporting("write", path):
            name = files.local(path)
            if os.path.exists(name) and os.path.getsize(name):
                return self._files.enter_context(files.replacing(path))
            return self._files.enter_context(open(name, "wb"))

    def close(self) -> None:
        """Finish writing, and let go of the file."""
        if self.is_open and (self.pid == os.getpid() or not self.writable):
            self.is_open = False
            with files.reporting("write", self.uri):
                self._files.close()

    def reset(self) -> None:
        """Go back to the beginning. A writer starts an empty file."""
        self.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        if exception[0] is not None and self.is_open:  # discard what was written, and keep the old file
            self.is_open = False
            self._files.__exit__(*exception)
        self.close()

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        require(not (self.writable and self.is_open), "A file that is being written cannot be pickled.")
        return {key: value for key, value in vars(self).items() if key not in ("_file", "_files")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, is_open=False)
        if state["is_open"]:
            self.open()

    def _check(self, writing: bool) -> None:
        require(self.is_open, f"{self.uri} is closed.")
        require(writing == self.writable, f"{self.uri} was opened with the flag {self.flag!r}.")
        require(not writing or self.pid == os.getpid(), f"{self.uri} is being written by another process.")

    @entry_point
    def write(self, buf: bytes) -> None:
        """Append a record."""
        self._check(writing=True)
        require(not isinstance(buf, str), "A record is bytes. Encode the string first.")
        try:
            with files.reporting("write", self.uri):
                records.write_record(self._file, bytes(memoryview(buf)))
        except files.FileError as error:
            with suppress(OSError):
                self.__exit__(type(error), error, None)
            raise

    @entry_point
    def read(self) -> bytes | MaybeNone:
        """Return the next record, or None at the end."""
        self._check(writing=False)
        if self._file.ends_at(self._position):
            return None
        record, self._position = self._file.read(self._position)
        return bytes(record)


class MXIndexedRecordIO(MXRecordIO):
    """Reads or writes records by key, through an index file. ``keys`` lists them.

    Args:
        idx_path: The path of the index, a text file with the key and the offset of each record.
        uri: The path of the records.
        flag: "r" to read, or "w" to write.
        key_type: Converts a key from text.

    Example:
        >>> with mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "w") as file:
        ...     file.write_idx(7, b"seven")
        ...     file.write_idx(9, b"nine")
        >>> with mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "r") as file:
        ...     print(file.keys, file.read_idx(9))
        [7, 9] b'nine'
    """

    def __init__(self, idx_path: files.Path, uri: files.Path, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path, self.key_type = idx_path, key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        """Open both files."""
        super().open()
        vars(self).pop("fidx", None)
        entries = [] if self.writable else text.read_index(self.idx_path, self.key_type)
        self.idx, self.keys = dict(entries), [key for key, _ in entries]
        if self.writable:
            self._index = self._create(self.idx_path)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in super().__getstate__().items() if key not in ("_index", "fidx")}

    @cached_property
    def fidx(self) -> Any:
        """The index file, as text. A reader has it at its end."""
        self._check(self.writable)
        if self.writable:
            return codecs.getwriter("utf-8")(self._index)
        file = self._files.enter_context(open(files.local(self.idx_path), encoding="utf-8"))  # noqa: SIM115
        file.seek(0, os.SEEK_END)
        return file

    def seek(self, idx: Hashable) -> None:
        """Go to the record with this key."""
        self._check(writing=False)
        self._position = self.idx[idx]

    def tell(self) -> int:
        """Return the offset of the next record."""
        return int(self._file.tell() if self.writable else self._position)

    @entry_point
    def read_idx(self, idx: Hashable) -> bytes:
        """Return the record with this key. Threads and forked processes may do so at once."""
        self._check(writing=False)
        record, self._position = self._file.read(self.idx[idx])
        return bytes(record)

    def write_idx(self, idx: Hashable, buf: bytes) -> None:
        """Append a record under a key."""
        self._check(writing=True)
        key, offset = self.key_type(idx), self.tell()
        self.write(buf)
        self._index.write(text.index_line(key, offset))
        self.idx[key] = offset
        self.keys.append(key)


class IRHeader(NamedTuple):
    """What precedes an image in its record.

    Args:
        flag: The number of labels, or 0 for a single number. ``pack`` sets it.
        label: A number, or several. They are stored as float32.
        id: The number of the image.
        id2: A second number, usually 0.

    Example:
        >>> mx.recordio.unpack(mx.recordio.pack(mx.recordio.IRHeader(0, [1, 2], 7, 0), b""))[0]
        IRHeader(flag=2, label=array([1., 2.], dtype=float32), id=7, id2=0)
    """

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Sequence[Any], s: bytes) -> bytes:
    """Return a record of a header and bytes.

    Args:
        header: An ``IRHeader``, or a tuple of its four fields.
        s: The content, such as the bytes of a JPEG file.

    Example:
        >>> mx.recordio.unpack(mx.recordio.pack((0, 3, 7, 0), b"content"))
        (IRHeader(flag=0, label=3.0, id=7, id2=0), b'content')
    """
    _, label, first_id, second_id = header
    return records.pack_labelled(label, first_id, second_id, s)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """Undo ``pack``: return the header and the content.

    Args:
        s: A record.

    Example:
        >>> header, content = mx.recordio.unpack(mx.recordio.pack((0, 3, 7, 0), b"content"))
        >>> header.label, content
        (3.0, b'content')
    """
    header, payload = records.unpack_labelled(s)
    return IRHeader(*header), payload


def pack_img(header: Sequence[Any], img: ArrayLike, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Return a record of a header and an encoded image.

    Args:
        header: An ``IRHeader``, or a tuple of its four fields.
        img: Pixels of shape (height, width, 3) in the order BGR, or (height, width) for grey.
        quality: For JPEG, up to 100. For PNG, the compression, up to 9.
        img_fmt: ".jpg" or ".png".

    Example:
        >>> record = mx.recordio.pack_img((0, 1, 0, 0), np.zeros((4, 6, 3), np.uint8))
        >>> mx.image.imdecode(mx.recordio.unpack(record)[1]).shape
        (4, 6, 3)
    """
    return pack(header, pictures.encode(np.asarray(img), img_fmt, quality))


@entry_point
def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, NumpyArray]:
    """Undo ``pack_img``: return the header, and the pixels as a NumPy array in the order BGR.

    Args:
        s: A record.
        iscolor: 1 for colour, 0 for grey, and -1 for the channels as they are stored.

    Example:
        >>> record = mx.recordio.pack_img((0, 1, 0, 0), np.zeros((4, 6, 3), np.uint8))
        >>> mx.recordio.unpack_img(record, iscolor=0)[1].shape
        (4, 6)
    """
    header, payload = unpack(s)
    try:
        image = pictures.decode(payload, iscolor, to_rgb=False, turns="all")
    except Invalid as problem:
        raise MXNetError(f"Record {header.id}: {problem}") from None
    return header, image[..., 0] if image.shape[2] == 1 else image
