"""A damaged or mistaken file is named promptly, and takes no memory without bound."""

import gzip
import json
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from isolation import MB, isolated, memory
from mxnet import nd
from refusals import cases, mentions, refused
from small_models import dense_net, good_params, stepped_trainer

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def patched(data, offset, layout, value):
    field = struct.pack("<" + layout, value)
    return data[:offset] + field + data[offset + len(field) :]


LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d7a" * 16 + b"\nsize 102400\n"


ERROR_PAGE = b"<!DOCTYPE html>\n<html><head><title>404 Not Found</title></head><body>Not Found</body></html>\n"


NOT_PARAMS = {
    "empty": lambda good: b"",
    "header only": lambda good: good[:16],
    "cut in the data": lambda good: good[:100],
    "cut before the names": lambda good: good[:184],
    "git lfs pointer": lambda good: LFS_POINTER,
    "html error page": lambda good: ERROR_PAGE,
    "a graph": lambda good: mx.sym.var("data").tojson().encode(),
    "still gzipped": lambda good: gzip.compress(good),
    "all zeros": lambda good: bytes(len(good)),
}


@cases(NOT_PARAMS)
def test_unreadable_params_file_is_named(case):
    Path("weights.params").write_bytes(NOT_PARAMS[case](good_params()))
    with refused("weights.params", kind=mx.MXNetError):
        nd.load("weights.params")


CORRUPT_FIELDS = {
    "array count 2^60": (16, "Q", 2**60),
    "array count 2^23": (16, "Q", 2**23),
    "array count 2^40": (16, "Q", 2**40),
    "array magic": (24, "I", 0x08000000),
    "storage type": (28, "i", 9),
    "ndim 2^27": (32, "i", 2**27),
    "dimension 2^40": (36, "q", 2**40),
    "negative dimension": (36, "q", -10),
    "dtype": (60, "i", 99),
    "name length": (192, "Q", 2**30),
}


@cases(CORRUPT_FIELDS)
@isolated
def test_corrupt_field_is_refused_without_allocating(case):
    Path("weights.params").write_bytes(patched(good_params(), *CORRUPT_FIELDS[case]))
    before = memory("VmHWM")
    with refused("weights.params", kind=mx.MXNetError):
        nd.load("weights.params")
    assert memory("VmHWM") - before < 200 * MB


def test_no_truncation_of_a_params_file_loads():
    good = good_params()
    for length in range(len(good)):
        Path("cut.params").write_bytes(good[:length])
        with pytest.raises(mx.MXNetError):
            nd.load("cut.params")


@isolated
def test_sparse_file_with_a_column_outside_the_matrix():
    nd.save("matrix.nd", [nd.array(np.eye(3)).tostype("csr")])
    good = Path("matrix.nd").read_bytes()
    Path("matrix.nd").write_bytes(patched(good, len(good) - 16, "q", 2**33))
    with refused("matrix.nd", "index", "indices"):
        nd.load("matrix.nd")[0].asnumpy()


LOADERS = {
    "load_checkpoint": lambda: mx.model.load_checkpoint("model", 0),
    "load_parameters": lambda: dense_net().load_parameters("model-0000.params"),
    "SymbolBlock.imports": lambda: mx.gluon.SymbolBlock.imports("model-symbol.json", "data", "model-0000.params"),
}


@cases(LOADERS)
def test_every_loader_names_a_half_downloaded_file(case):
    dense_net().export("model")
    weights = Path("model-0000.params")
    weights.write_bytes(weights.read_bytes()[:150])
    with refused("model-0000.params"):
        LOADERS[case]()


@cases(LOADERS)
def test_every_loader_names_a_missing_file(case):
    dense_net().export("model")
    os.remove("model-0000.params")
    with refused("model-0000.params"):
        LOADERS[case]()


def test_folder_given_as_a_params_file():
    os.mkdir("checkpoints")
    with refused("checkpoints"):
        nd.load("checkpoints")


def test_graph_and_weights_swapped():
    dense_net().export("model")
    with refused("model-0000.params", "model-symbol.json"):
        mx.gluon.SymbolBlock.imports("model-0000.params", "data", "model-symbol.json")


def test_weights_of_a_wider_network():
    dense_net(width=11).save_parameters("wide.params")
    with refused("hidden_weight", "0.weight", (11, 7)):
        dense_net().load_parameters("wide.params")


def test_list_of_arrays_given_as_a_checkpoint():
    dense_net().export("model")
    nd.save("model-0000.params", [nd.ones(3)])
    with refused("model-0000.params"):
        mx.model.load_checkpoint("model", 0)


NOT_STATES = {
    "empty": lambda good: b"",
    "cut in half": lambda good: good[: len(good) // 2],
}


@cases(NOT_STATES)
def test_unreadable_optimizer_states_are_named(case):
    trainer = stepped_trainer(dense_net())
    trainer.save_states("adam.states")
    Path("adam.states").write_bytes(NOT_STATES[case](Path("adam.states").read_bytes()))
    with refused("adam.states", kind=Exception):
        trainer.load_states("adam.states")


def good_graph():
    """Nodes: 0 data, 1 weight, 2 bias, 3 "layer_a" (FullyConnected), 4 "layer_b" (Activation)."""
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="layer_a")
    return mx.sym.Activation(hidden, act_type="relu", name="layer_b").tojson()


def load_and_run(path):
    executor = mx.sym.load(path).simple_bind(mx.cpu(), data=(2, 7), grad_req="null")
    for array in executor.arg_arrays:
        array[:] = 1
    return executor.forward()[0].asnumpy()


NOT_GRAPHS = {
    "empty": lambda good: b"",
    "cut in half": lambda good: good[: len(good) // 2],
    "git lfs pointer": lambda good: LFS_POINTER,
    "a params file": lambda good: good_params(),
    "some other object": lambda good: b'{"class_name": "Sequential", "config": {}}',
    "no nodes": lambda good: b"{}",
}


@cases(NOT_GRAPHS)
def test_unreadable_graph_file_is_named(case):
    Path("net-symbol.json").write_bytes(NOT_GRAPHS[case](good_graph().encode()))
    with refused("net-symbol.json", kind=mx.MXNetError):
        mx.sym.load("net-symbol.json")


# node (None: the graph itself), key, new value, what else the message may name
BAD_EDITS = {
    "unknown operator": (4, "op", "MyFancyOp", "MyFancyOp"),
    "node feeds itself": (4, "inputs", [[4, 0, 0]], "layer_b"),
    "cycle of two nodes": (3, "inputs", [[4, 0, 0], [1, 0, 0], [2, 0, 0]], "layer_"),
    "input past the last node": (4, "inputs", [[900000, 0, 0]], "900000"),
    "negative input": (4, "inputs", [[-2, 0, 0]], "layer_b"),
    "output that the node lacks": (4, "inputs", [[3, 700, 0]], "layer_"),
    "head past the last node": (None, "heads", [[900000, 0, 0]], "900000"),
    "no inputs": (4, "inputs", [], "layer_b"),
    "an input too many": (4, "inputs", [[3, 0, 0], [0, 0, 0]], "layer_b"),
    "attribute is not a number": (3, "attrs", {"num_hidden": "three"}, "num_hidden"),
    "attribute is missing": (3, "attrs", {}, "num_hidden"),
    "unknown choice": (4, "attrs", {"act_type": "rleu"}, "rleu"),
}


@cases(BAD_EDITS)
@isolated
def test_badly_edited_graph_is_refused(case):
    node, key, value, fact = BAD_EDITS[case]
    graph = json.loads(good_graph())
    (graph if node is None else graph["nodes"][node])[key] = value
    Path("net-symbol.json").write_text(json.dumps(graph))
    with refused("net-symbol.json", fact):
        load_and_run("net-symbol.json")


RESAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "utf-8 bom": lambda text: text.encode("utf-8-sig"),
    "one line, keys sorted": lambda text: json.dumps(json.loads(text), sort_keys=True).encode(),
    "tabs": lambda text: json.dumps(json.loads(text), indent="\t").encode(),
    "zero byte at the end": lambda text: text.encode() + b"\0",
    "unicode escapes": lambda text: text.replace("layer_b", "couche_\\u00e9").encode(),
}


@cases(RESAVED)
def test_graph_resaved_by_an_editor_still_runs(case):
    Path("net-symbol.json").write_bytes(RESAVED[case](good_graph()))
    assert load_and_run("net-symbol.json").tolist() == [[8.0] * 3] * 2


WIDE_ENCODINGS = [
    "utf-16",
]


@cases(WIDE_ENCODINGS)
def test_utf16_graph_runs_or_is_named(case):
    Path("net-symbol.json").write_bytes(good_graph().encode(case))
    try:
        result = load_and_run("net-symbol.json")
    except mx.MXNetError as error:
        assert mentions(error, "net-symbol.json", "utf-16")
    else:
        assert result.tolist() == [[8.0] * 3] * 2


def good_records():
    writer = mx.recordio.MXIndexedRecordIO("train.idx", "train.rec", "w")
    for key in range(3):
        writer.write_idx(key, bytes([65 + key]) * 40)
    writer.close()
    return Path("train.rec").read_bytes()


BAD_RECORDS = {
    "cut in a payload": lambda good: good[:-10],
    "git lfs pointer": lambda good: LFS_POINTER,
    "length 2^29": lambda good: patched(good, 52, "I", 2**29 - 4),
}


@cases(BAD_RECORDS)
@isolated
def test_damaged_record_file_is_named(case):
    Path("train.rec").write_bytes(BAD_RECORDS[case](good_records()))
    before = memory("VmHWM")
    with refused("train.rec"):
        list(iter(mx.recordio.MXRecordIO("train.rec", "r").read, None))
    assert memory("VmHWM") - before < 200 * MB


BAD_INDEXES = {
    "offset inside a record": "0\t0\n1\t52\n",
    "offset past the end": "0\t0\n1\t4800\n",
}


@cases(BAD_INDEXES)
def test_index_that_does_not_fit_its_records_is_named(case):
    good_records()
    Path("train.idx").write_text(BAD_INDEXES[case])
    with refused("train.idx", "train.rec"):
        mx.recordio.MXIndexedRecordIO("train.idx", "train.rec", "r").read_idx(1)


@isolated
def test_record_that_is_not_an_image():
    writer = mx.recordio.MXRecordIO("photos.rec", "w")
    writer.write(mx.recordio.pack(mx.recordio.IRHeader(0, 1.0, 0, 0), ERROR_PAGE))
    writer.close()
    with refused("photos.rec", "decod"):
        next(mx.io.ImageRecordIter(path_imgrec="photos.rec", data_shape=(3, 4, 4), batch_size=1)).data[0].asnumpy()
