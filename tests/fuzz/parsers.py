"""Each of our parsers as a function of bytes, with good inputs for it. A parser may succeed or raise MXNetError."""

import functools
import io
import tempfile
from pathlib import Path

import numpy as np

import mxnet as mx
from reglue.formats import mnist, params, text, vectors

WRITTEN = Path(__file__).parents[1] / "files" / "written"
_scratch = functools.cache(tempfile.TemporaryDirectory)


def _file(content):
    path = Path(_scratch().name) / "input"
    path.write_bytes(content)
    return path


def _written(*patterns):
    return [path.read_bytes() for pattern in patterns for path in sorted(WRITTEN.glob(pattern))]


def _records(content):
    for record in iter(mx.recordio.MXRecordIO(_file(content), "r").read, None):
        mx.recordio.unpack(record)


PARSERS = {
    "params": (
        lambda content: params.read(io.BytesIO(content), "input"),
        _written("*/arrays-dict.nd", "*/sparse.nd", "*/npshape.nd"),
    ),
    "symbol": (
        lambda content: mx.sym.load(_file(content)).tojson(),
        _written("*/module-cnn*.json", "1.9.1/int8-gluon*.json", "1.9.1/gluon-[fw]*.json"),
    ),
    "states": (
        lambda content: mx.optimizer.get_updater(mx.optimizer.SGD()).set_states(content),
        _written("*/*.states"),
    ),
    "records": (_records, _written("1.9.1/*.rec")),
    "csv": (lambda content: text.read_csv(_file(content), 3, np.int32), [b"1,2,3\n4,5.0,-6e1\n"]),
    "libsvm": (lambda content: text.read_libsvm(_file(content), 9), [b"1 0:0.5 7:2\n-1 qid:3 2:1e3 # note\n"]),
    "list": (lambda content: text.read_image_list(_file(content)), [b"0\t1.0\ta b.jpg\n1\t2\t3\tc.png\n"]),
    "index": (lambda content: text.read_index(_file(content), int), [b"0\t0\n1\t48\n"]),
    "vectors": (lambda content: vectors.read_vectors(_file(content), " ", "utf8"), [b"2 2\na 1 2\nb 0.5 -1e3\n"]),
    "mnist": (lambda content: mnist.read(_file(content), 3), [np.array([0x803, 1, 2, 2, 7], ">u4").tobytes()]),
}
