"""Array files: ``.params`` and whatever else ``nd.save`` wrote. docs/formats.md has the layouts."""

import functools
import io
import math
import os
import struct
import warnings
import zipfile
from collections.abc import Sequence
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.core import dtypes
from reglue.core.devices import CPU, Context
from reglue.core.errors import MXNetValueError
from reglue.formats.files import Malformed, Path, parsing

MAX_AXES = 32
MAX_EMPTY_ROWS = 2**27  # of a CSR array that is stored without its pointers, which loading has to make
_FILE_MAGIC = 0x112
_V1, _V2, _NUMPY = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
_STORAGE = ("default", "row_sparse", "csr")  # the position is the code, and also the number of index arrays


class Stored(NamedTuple):
    """One array. A sparse one has its whole ``shape``, its values in ``data``, and its row or CSR ``indices``."""

    data: Tensor
    ctx: Context
    stype: str = "default"
    shape: tuple[int, ...] = ()
    indices: tuple[Tensor, ...] = ()


@functools.cache
def _struct(layout: str) -> struct.Struct:
    return struct.Struct("<" + layout)


class _ParamsReader:
    def __init__(self, file: BinaryIO) -> None:
        self._file, self.left = file, file.seek(0, os.SEEK_END)
        file.seek(0)
        self.beginning = file.read(256)
        file.seek(0)

    def claim(self, size: int) -> int:
        if size > self.left:
            raise Malformed(f"it is cut short or damaged: {size} more bytes are needed where {self.left} are left")
        self.left -= size
        return size

    def unpack(self, layout: str) -> tuple[Any, ...]:
        fields = _struct(layout)
        return fields.unpack(self._file.read(self.claim(fields.size)))

    def name(self) -> str:
        return self._file.read(self.claim(*self.unpack("Q"))).decode(errors="surrogateescape")

    def shape(self, rank: int | None = None, size: str = "q") -> tuple[int, ...] | None:
        """None stands for a shape that is not known."""
        rank = self.unpack("i")[0] if rank is None else rank
        if not -1 <= rank <= MAX_AXES:
            raise Malformed(f"it is damaged: an array has {rank} axes, and the limit is {MAX_AXES}")
        shape = self.unpack(f"{max(rank, 0)}{size}")
        if min(shape, default=0) < -1 or math.prod(filter(None, map(abs, shape))) >= 2**59:
            raise Malformed(f"it is damaged: an array has the shape {shape}")
        return None if rank == -1 or -1 in shape else shape

    def dtype(self) -> torch.dtype:
        (code,) = self.unpack("i")
        if code not in dtypes.BY_CODE:
            raise Malformed(f"it is damaged: an array has the unknown dtype {code}")
        return dtypes.BY_CODE[code]

    def tensor(self, shape: tuple[int, ...] | None, dtype: torch.dtype) -> Tensor:
        if shape is None:
            raise Malformed("it is damaged: an array with values has no shape")
        size = self.claim(math.prod(shape) * dtype.itemsize)
        if not size:
            return torch.empty(shape, dtype=dtype)
        if dtype is torch.float32:  # nearly always, and it needs no views
            values = torch.empty(shape, dtype=dtype)
            self._file.readinto(values.numpy())  # type: ignore[attr-defined]
            return values
        raw = torch.empty(size, dtype=torch.uint8)
        self._file.readinto(raw.numpy())  # type: ignore[attr-defined]
        return (raw != 0 if dtype is torch.bool else raw.view(dtype)).view(shape)

    def array(self) -> Stored:
        (magic,) = self.unpack("I")
        storage = self.unpack("i")[0] if magic in (_V2, _NUMPY) else 0
        if not -1 <= storage < len(_STORAGE):
            raise Malformed(f"it is damaged: an array has the unknown storage type {storage}")
        values_shape = self.shape() if storage > 0 else None
        shape = self.shape() if magic in (_V1, _V2, _NUMPY) else self.shape(magic, "I")
        if magic != _NUMPY and shape is None:
            raise Malformed("it is damaged: an array has a negative size")
        if shape is None or (shape == () and magic != _NUMPY):  # an NDArray that never had values
            return Stored(torch.empty(0), CPU)
        kind, number = self.unpack("ii")
        if kind not in Context.devtype2str or number < 0:
            raise Malformed(f"it is damaged: an array is on the unknown device {kind}, {number}")
        ctx, dtype = Context(Context.devtype2str[kind], number), self.dtype()
        if storage <= 0:
            return Stored(self.tensor(shape, dtype), ctx)
        index_specs = [(self.dtype(), self.shape()) for _ in range(storage)]
        values = self.tensor(values_shape, dtype)
        indices = tuple(self.tensor(size, kind) for kind, size in index_specs)
        return _checked(Stored(values, ctx, _STORAGE[storage], shape, indices))


def _checked(sparse: Stored) -> Stored:
    values, shape, (*pointers, indices) = sparse.data, sparse.shape, sparse.indices
    sound: Any = all(each.dim() == 1 and each.dtype in (torch.int32, torch.int64) for each in sparse.indices) and shape
    if sound and pointers:
        (starts,) = pointers
        sound = len(shape) == 2 and values.shape == indices.shape
        if sound and not len(starts) and shape[0] > MAX_EMPTY_ROWS:
            raise Malformed(f"an empty csr array claims {shape[0]} rows, and the limit is {MAX_EMPTY_ROWS}")
        if sound and (len(starts) or len(indices)):  # a matrix of zeros may have no pointers
            sound = len(starts) == shape[0] + 1 and starts[0] == 0 and starts[-1] == len(indices)
            sound = sound and (starts[1:] >= starts[:-1]).all()
    elif sound:
        sound = values.shape == (len(indices), *shape[1:]) and (indices[1:] > indices[:-1]).all()
    if not sound or (len(indices) and not 0 <= int(indices.min()) <= int(indices.max()) < shape[len(pointers)]):
        raise Malformed(f"it is damaged: the indices of a {sparse.stype} array do not fit its shape {shape}")
    return sparse


def read(file: BinaryIO, source: Path) -> tuple[list[Stored], list[str]]:
    """Return the arrays, and their names if they have any. ``source`` is for errors."""
    reader = _ParamsReader(file)
    if reader.beginning.startswith(b"PK"):
        with parsing(source, reader.beginning, "a ZIP archive"):
            return _read_zip(file, reader.left)
    with parsing(source, reader.beginning, "an array file"):
        magic, _, count = reader.unpack("QQQ")
        if magic != _FILE_MAGIC:
            raise Malformed("it does not begin as an array file does")
        if count > reader.left // 4:
            raise Malformed(f"it is cut short or damaged: {count} arrays cannot fit in {reader.left} bytes")
        arrays = [reader.array() for _ in range(count)]
        (named,) = reader.unpack("Q")
        if named not in (0, count):
            raise Malformed(f"it is damaged: it has {count} arrays, but {named} names")
        return arrays, [reader.name() for _ in range(named)]


def _read_zip(file: BinaryIO, size: int) -> tuple[list[Stored], list[str]]:
    """MXNet 2 wrote an uncompressed archive of ``.npy`` files."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            if not all(member.filename.endswith(".npy") for member in members):
                raise Malformed("it is a ZIP archive of something other than arrays. Unpack it first")
            if any(member.compress_type for member in members) or sum(m.compress_size for m in members) > size:
                raise Malformed("it is a compressed ZIP archive, which MXNet never wrote. Read it with numpy.load")
            arrays = [Stored(_read_npy(archive.read(member)), CPU) for member in members]
            return arrays, [member.filename.removesuffix(".npy") for member in members]
    except Malformed:
        raise
    except Exception as error:  # zipfile and NumPy raise a dozen types
        raise Malformed(f"it is a ZIP archive that is cut short or damaged ({error!s:.200})") from None


def _read_npy(content: bytes) -> Tensor:
    file, npy = io.BytesIO(content), np.lib.format
    with warnings.catch_warnings(action="ignore"):
        first = npy.read_magic(file) == (1, 0)
        shape, fortran, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(file)
    native = dtype.newbyteorder("=")
    dtypes.as_torch(native)
    values = np.frombuffer(content, dtype, offset=file.tell()).reshape(shape, order="F" if fortran else "C")
    return dtypes.from_numpy(np.array(values, native, order="C"))


def _shape_bytes(shape: Sequence[int]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _write_array(file: BinaryIO, array: Stored, np_shape: bool) -> None:
    data, sparse = array.data, array.stype != "default"
    if data.dim() > MAX_AXES:
        raise MXNetValueError(f"An array with {data.dim()} axes cannot be saved: the limit is {MAX_AXES}.")
    # Only the newest layout has scalars, and it has no sparse arrays.
    magic = _NUMPY if (np_shape or not data.dim()) and not sparse else _V2
    file.write(struct.pack("<Ii", magic, _STORAGE.index(array.stype)) + _shape_bytes(data.shape))
    if sparse:
        file.write(_shape_bytes(array.shape))
    file.write(struct.pack("<iii", array.ctx.device_typeid, array.ctx.device_id, dtypes.CODES[data.dtype]))
    for index in array.indices:
        file.write(struct.pack("<i", dtypes.CODES[index.dtype]) + _shape_bytes(index.shape))
    for tensor in (data, *array.indices):
        file.write(np.ascontiguousarray(dtypes.to_numpy(tensor)).reshape(-1).view(np.uint8).data)


def write(file: BinaryIO, arrays: Sequence[Stored], names: Sequence[str], np_shape: bool) -> None:
    file.write(struct.pack("<QQQ", _FILE_MAGIC, 0, len(arrays)))
    for array in arrays:
        _write_array(file, array, np_shape)
    file.write(struct.pack("<Q", len(names)))
    for name in names:
        encoded = name.encode(errors="surrogateescape")
        file.write(struct.pack("<Q", len(encoded)) + encoded)


def array_to_bytes(array: Stored, np_shape: bool) -> bytearray:
    """One array without a file's header, as a pickle holds it."""
    file = io.BytesIO()
    _write_array(file, array, np_shape)
    return bytearray(file.getbuffer())


def array_from_bytes(content: bytes) -> Stored:
    with parsing("a pickled array", content[:1], "an array"):
        return _ParamsReader(io.BytesIO(content)).array()


def bare_name(name: str) -> str:
    """Drop the ``arg:`` or ``aux:`` that exports and checkpoints put before a name."""
    return name[4:] if name.startswith(("arg:", "aux:")) else name
