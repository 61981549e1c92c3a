"""Array files: ``.params`` and whatever else ``nd.save`` wrote."""

import math
import struct
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import torch
from torch import Tensor

from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.errors import MXNetError

_FILE_MAGIC = 0x112
_ARRAY_MAGIC, _NUMPY_ARRAY_MAGIC = 0xF993FAC9, 0xF993FACA


class Stored(NamedTuple):
    data: Tensor
    ctx: Context


class _Reader:
    def __init__(self, content: bytes) -> None:
        self._content, self._position = memoryview(content), 0

    def take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._content) - self._position:
            raise ValueError("it is cut short or damaged")
        self._position += size
        return self._content[self._position - size : self._position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout)))

    def array(self) -> Stored:
        magic, storage, rank = self.unpack("Iii")
        if magic not in (_ARRAY_MAGIC, _NUMPY_ARRAY_MAGIC) or storage != 0:
            raise ValueError("an array has an unknown layout")
        shape = self.unpack(f"{rank}q")
        kind, number, code = self.unpack("iii")
        dtype = dtypes.BY_CODE[code]
        raw = bytearray(self.take(math.prod(shape) * dtype.itemsize))
        data = torch.frombuffer(raw, dtype=dtype).reshape(shape) if raw else torch.empty(shape, dtype=dtype)
        return Stored(data, Context(Context.devtype2str[kind], number))


def read(content: bytes, source: str) -> tuple[list[Stored], list[str]]:
    """Return the arrays, and their names if they have any. ``source`` is for errors."""
    reader = _Reader(content)
    try:
        magic, _, count = reader.unpack("QQQ")
        if magic != _FILE_MAGIC:
            raise ValueError("it is not an array file")
        arrays = [reader.array() for _ in range(count)]
        names = [str(reader.take(reader.unpack("Q")[0]), "utf-8") for _ in range(reader.unpack("Q")[0])]
    except (ValueError, KeyError, struct.error) as error:
        raise MXNetError(f"Cannot load {source}: {error}.") from None
    return arrays, names


def write(file: BinaryIO, arrays: Sequence[Stored], names: Sequence[str], np_shape: bool) -> None:
    file.write(struct.pack("<QQQ", _FILE_MAGIC, 0, len(arrays)))
    for data, ctx in arrays:
        magic = _NUMPY_ARRAY_MAGIC if np_shape else _ARRAY_MAGIC
        file.write(struct.pack(f"<Iii{data.dim()}q", magic, 0, data.dim(), *data.shape))
        file.write(struct.pack("<iii", ctx.device_typeid, ctx.device_id, dtypes.CODES[data.dtype]))
        file.write(dtypes.to_numpy(data).tobytes())
    file.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        file.write(struct.pack("<Q", len(name)) + name)
