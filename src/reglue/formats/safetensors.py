"""Writing ``.safetensors`` files: the length of a JSON header, the header, and the arrays' bytes."""

import json
import struct
from collections.abc import Mapping
from typing import BinaryIO

import torch
from torch import Tensor

from reglue.core import dtypes

_CODES = dict(zip(dtypes.CODES, ("F32", "F64", "F16", "U8", "I32", "I8", "I64", "BOOL", "I16", "BF16"), strict=True))


def write(file: BinaryIO, tensors: Mapping[str, Tensor]) -> None:
    ordered = sorted(tensors.items(), key=lambda pair: -pair[1].element_size())  # so that each is aligned
    header, offset = {}, 0
    for name, each in ordered:
        header[name] = {
            "dtype": _CODES[each.dtype],
            "shape": each.shape,
            "data_offsets": [offset, offset := offset + each.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for _, each in ordered:
        file.write(dtypes.to_numpy(each).tobytes())


def read(content: bytes) -> dict[str, Tensor]:
    """Read back what ``write`` wrote."""
    start = 8 + int.from_bytes(content[:8], "little")
    types = {code: dtype for dtype, code in _CODES.items()}
    tensors = {}
    for name, fields in json.loads(content[8:start]).items():
        raw, dtype = bytearray(content[slice(*(start + at for at in fields["data_offsets"]))]), types[fields["dtype"]]
        tensors[name] = (torch.frombuffer(raw, dtype=dtype) if raw else torch.empty(0, dtype=dtype)).reshape(
            fields["shape"]
        )
    return tensors
