"""RecordIO files, and the header of the records that hold images."""

import os
import struct
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from reglue.core.errors import MXNetValueError
from reglue.core.forking import new_lock
from reglue.formats.files import Path, local, refusal, reporting

MAX_RECORD = 2**29 - 1
_MAGIC = struct.pack("<I", 0xCED7230A)
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_IMAGE_HEADER = struct.Struct("<IfQQ")


def write_record(file: BinaryIO, payload: bytes) -> None:
    """The payload is cut wherever it holds the magic word, so that a reader can find chunks from any offset."""
    if len(payload) > MAX_RECORD:
        raise MXNetValueError(f"A record holds at most {MAX_RECORD} bytes, but this one has {len(payload)}.")
    pieces, start, found = [], 0, -1
    while (found := payload.find(_MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            pieces.append(payload[start:found])
            start = found + 4
    flags = [_FIRST, *[_MIDDLE] * (len(pieces) - 1), _LAST] if pieces else [_WHOLE]
    for flag, piece in zip(flags, [*pieces, payload[start:]]):
        file.write(_MAGIC + struct.pack("<I", flag << 29 | len(piece)) + piece + bytes(-len(piece) % 4))


class RecordReader:
    """Reads at given offsets and keeps no position, so threads and forked processes can share one."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, new_lock()
        with reporting("read", path):
            self._file = open(local(path), "rb", buffering=0)  # noqa: SIM115 (closed below)
        self.close = weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordReader, (self.path,)

    def _bytes(self, offset: int, size: int) -> bytes:
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), size, offset)
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def _refusal(self, problem: str) -> Exception:
        return refusal(self.path, problem, self._bytes(0, 256), "a RecordIO file")

    def _chunks(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """The offset and length of each piece of a record, and where the next record starts."""
        size, pieces = os.fstat(self._file.fileno()).st_size, list[tuple[int, int]]()
        while True:
            header = self._bytes(offset, 8) if offset < size else b""
            if len(header) < 8 or header[:4] != _MAGIC:
                raise self._refusal(f"no record starts at byte {offset} of {size}. It is damaged, or not of this index")
            flag, length = divmod(int.from_bytes(header[4:], "little"), 2**29)
            if offset + 8 + length > size or flag not in ((_MIDDLE, _LAST) if pieces else (_WHOLE, _FIRST)):
                raise self._refusal(f"the record at byte {offset} is cut short or damaged")
            pieces.append((offset + 8, length))
            offset += 8 + length + -length % 4
            if flag in (_WHOLE, _LAST):
                return pieces, offset

    def ends_at(self, offset: int) -> bool:
        return offset >= os.fstat(self._file.fileno()).st_size

    def read(self, offset: int) -> tuple[bytes, int]:
        """Return the record at ``offset``, and the offset of the next."""
        pieces, following = self._chunks(offset)
        return _MAGIC.join([self._bytes(*piece) for piece in pieces]), following

    def offsets(self) -> Iterator[int]:
        offset = 0
        while not self.ends_at(offset):
            yield offset
            offset = self._chunks(offset)[1]


def pack_labelled(label: Any, first_id: int, second_id: int, payload: bytes) -> bytes:
    if np.ndim(label) == 0:
        return _IMAGE_HEADER.pack(0, label, first_id, second_id) + payload
    labels = np.asarray(label, "<f4")
    return _IMAGE_HEADER.pack(labels.size, 0, first_id, second_id) + labels.tobytes() + payload


def unpack_labelled(record: bytes) -> tuple[tuple[int, Any, int, int], bytes]:
    """Return the number of labels, the label or labels, and the two ids; then the rest of the record."""
    count = int.from_bytes(record[:4], "little")
    start = _IMAGE_HEADER.size + 4 * count
    if len(record) < start:
        raise MXNetValueError(f"A record of {len(record)} bytes is too short for its header. Was it made by pack()?")
    _, label, first_id, second_id = _IMAGE_HEADER.unpack_from(record)
    labels = np.frombuffer(record, "<f4", count, _IMAGE_HEADER.size) if count else label
    return (count, labels, first_id, second_id), record[start:]
