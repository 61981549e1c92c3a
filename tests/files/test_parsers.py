import json
import pickle
import struct

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import mxnet as mx
from fuzz.parsers import PARSERS, WRITTEN
from reglue.formats import params, text

quick = settings(
    max_examples=60,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
ARRAYS = hnp.arrays(st.sampled_from(["f2", "f4", "f8", "u1", "i1", "i4", "i8", "?"]), hnp.array_shapes(max_side=3))
MAGIC = struct.pack("<I", 0xCED7230A)


@pytest.mark.parametrize("name", PARSERS)
@quick
@given(st.data())
def test_mutated_input_is_read_or_refused(name, data):
    parse, seeds = PARSERS[name]
    content = bytearray(seeds[data.draw(st.integers(0, len(seeds) - 1))])
    for _ in range(data.draw(st.integers(1, 3))):
        start, patch = data.draw(st.integers(0, len(content))), data.draw(st.binary(max_size=8))
        content[start : start + data.draw(st.sampled_from([len(patch), 0, 1, 10**6]))] = patch
    try:
        parse(bytes(content))
    except mx.MXNetError as error:
        assert any(source in str(error) for source in ("input", "optimizer states", "record"))


@quick
@given(st.dictionaries(st.text(), ARRAYS, min_size=1, max_size=3))
def test_arrays_survive_files_and_pickles(tmp_path, values):
    arrays = {name: mx.nd.array(each, dtype=each.dtype) for name, each in values.items()}
    mx.nd.save(tmp_path / "a", arrays)
    for loaded in (mx.nd.load(tmp_path / "a"), pickle.loads(pickle.dumps(arrays))):
        assert {name: (a.shape, a.dtype, a.asnumpy().tobytes()) for name, a in loaded.items()} == {
            name: (a.shape, a.dtype, a.tobytes()) for name, a in values.items()
        }


@quick
@given(st.lists(st.lists(st.just(MAGIC) | st.binary(max_size=5)).map(b"".join)))
def test_records_survive_whatever_they_hold(tmp_path, payloads):
    with mx.recordio.MXRecordIO(tmp_path / "a", "w") as writer:
        for payload in payloads:
            writer.write(payload)
    assert list(iter(mx.recordio.MXRecordIO(tmp_path / "a", "r").read, None)) == payloads


@quick
@given(st.lists(st.tuples(st.sampled_from(["relu", "softmax", "Dropout", "BatchNorm"]), st.text(min_size=1))))
def test_graphs_survive_json(layers):
    net = mx.sym.var("data", lr_mult=2)
    for operator, name in layers:
        net = getattr(mx.sym, operator)(net, name=name)
    assert mx.sym.load_json(net.tojson()).tojson() == net.tojson()


def test_sparse_layouts_are_written_as_they_were_read(tmp_path):
    with open(WRITTEN / "1.9.1" / "sparse.nd", "rb") as source, open(tmp_path / "a", "wb") as target:
        params.write(target, *params.read(source, "sparse.nd"), np_shape=False)
    assert (tmp_path / "a").read_bytes() == (WRITTEN / "1.9.1" / "sparse.nd").read_bytes()


def test_zip_of_mxnet_2():
    loaded = mx.nd.load(WRITTEN / "2.0.0b1" / "npshape.nd")
    with np.load(WRITTEN / "2.0.0b1" / "npshape.npz") as expected:
        for name in expected:
            assert (loaded[name].shape, loaded[name].dtype) == (expected[name].shape, expected[name].dtype)
            np.testing.assert_array_equal(loaded[name].asnumpy(), expected[name])


TEXTS = {
    "csv": ("1,2,3\n4,5,6\n", lambda path: text.read_csv(path, 3, "f4").tolist(), [[1, 2, 3], [4, 5, 6]]),
    "libsvm": (
        "1 0:5\n2 3:6\n",
        lambda path: [each.tolist() for each in text.read_libsvm(path, 4)],
        [[1, 2], [5, 6], [0, 3], [0, 1, 2]],
    ),
    "list": ("0\t1\té a.jpg\n5\t2\tb.jpg\n", text.read_image_list, {0: ([1], "é a.jpg"), 5: ([2], "b.jpg")}),
    "index": ("0\t0\n1\t48\n", lambda path: text.read_index(path, int), [(0, 0), (1, 48)]),
}


@pytest.mark.parametrize("kind", TEXTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_text_as_people_save_it(kind, encoding, tmp_path):
    content, read, expected = TEXTS[kind]
    for ending in ("\n", "\r\n", "\r", " \n\n "):
        (tmp_path / "a").write_bytes(content.replace("\n", ending).encode(encoding))
        assert read(tmp_path / "a") == expected


def test_a_bad_line_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n\n3;4\n")
    with pytest.raises(mx.MXNetError, match=r"a\.csv: line 3 must be 2 numbers.*'3;4'"):
        mx.io.CSVIter(data_csv=tmp_path / "a.csv", data_shape=2, batch_size=1)


def test_a_graph_from_before_0_9_is_upgraded():
    nodes = [{"op": "null", "name": name, "param": {}, "inputs": []} for name in ("data", "gamma", "beta")]
    notes = {"gamma_lr_mult": "3", "ctx_group": "a", "author": "b"}
    nodes += [
        {"op": "BatchNorm", "name": "bn", "param": {"eps": "0.1"}, "attr": notes, "inputs": [[0, 0], [1, 0], [2, 0]]},
        {"op": "argmax", "name": "top", "param": {"axis": "-1"}, "inputs": [[3, 0]]},
    ]
    net = mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[4, 0]]}))
    attrs = net.attr_dict()
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert (attrs["gamma"]["__lr_mult__"], attrs["bn"]["__ctx_group__"]) == ("3", "a")
    assert attrs["bn_moving_var"]["__init__"] == '["one", {}]'
    assert net.infer_shape(data=(2, 3))[1] == [(1,)]


def nested_graph(depth):
    graph = {"nodes": [{"op": "null", "name": "x", "inputs": []}], "heads": [[0, 0]]}
    for _ in range(depth):
        outer = {"op": "_CachedOp", "name": "f", "inputs": [[0, 0]], "subgraphs": [graph]}
        graph = {"nodes": [graph["nodes"][0], outer], "heads": [[1, 0]]}
    return json.dumps(graph)


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (nested_graph(33), "32 deep"),
        ("[" * 10**6, "too deeply"),
        (mx.sym.split(mx.sym.var("x"), 77).tojson().replace('"77"', '"77000000000"'), "limit"),
    ],
    ids=["subgraphs", "brackets", "outputs"],
)
def test_graph_limits(content, says):
    with pytest.raises(mx.MXNetError, match=says):
        mx.sym.load_json(content)


@pytest.mark.parametrize("line", ["1,2.5,3", "1;2.5;3", "1;2,5;3", "1\t2.5\t3", "1,\t2.5,\t3", '"1","2.5","3",'])
def test_a_csv_line_as_spreadsheets_write_it(tmp_path, line):
    (tmp_path / "a.csv").write_text(line)
    assert next(mx.io.CSVIter(data_csv=tmp_path / "a.csv", data_shape=(3,), batch_size=1)).data[
        0
    ].asnumpy().tolist() == [[1, 2.5, 3]]


def test_a_csv_line_of_bare_commas_is_pointed_out(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n,\n")
    with pytest.warns(UserWarning, match="empty fields"):
        mx.io.CSVIter(data_csv=tmp_path / "a.csv", data_shape=(2,), batch_size=1)
