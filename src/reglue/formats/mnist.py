"""The IDX files in which MNIST is published."""

import gzip
import math
import struct
import zlib
from typing import Any

import numpy as np

from reglue.formats.files import Malformed, Path, parsing, reading


def read(path: Path, axes: int) -> np.ndarray[Any, Any]:
    """Return the bytes of a file, plain or gzipped, in the shape that it gives."""
    with reading(path) as raw:
        beginning = raw.read(256)
        raw.seek(0)
        file: Any = gzip.GzipFile(fileobj=raw) if beginning[:2] == b"\x1f\x8b" else raw
        with parsing(path, beginning, "a gzip archive" if file is not raw else "an MNIST file"):
            try:
                magic, *shape = struct.unpack(f">{axes + 1}I", file.read(4 * axes + 4))
                if magic != 0x800 + axes:
                    raise Malformed(f"it is not an MNIST file of {'labels' if axes == 1 else 'images'}")
                content = bytearray()  # grows with what is there, not with what the header claims
                while chunk := file.read(min(math.prod(shape) - len(content), 2**24)):
                    content += chunk
                return np.frombuffer(content, np.uint8).reshape(shape)
            except (struct.error, ValueError, EOFError, zlib.error, gzip.BadGzipFile):
                raise Malformed("it is cut short or damaged") from None
