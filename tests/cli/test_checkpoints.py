"""Checkpoints as they are found: with training heads, with custom operators, and in archives."""

import io
import json
import re
import tarfile
import zipfile

import numpy as np
import onnx
import pytest

import mxnet as mx
from export.helpers import (
    DATA,
    S,
    assert_same,
    checkpoint,
    command,
    converted,
    predict,
    replace_last_operator,
    run_onnx,
    uniform,
)
from reglue.formats import bundles


def test_a_reshaped_label_is_not_an_input(tmp_path):
    """Bucketing language models flatten their label on its way to the loss head."""
    scores = S.FullyConnected(S.reshape(DATA, (-1, 3)), num_hidden=5)
    symbol = S.SoftmaxOutput(scores, S.reshape(S.var("softmax_label"), (-1,)))
    prefix, weights = checkpoint(tmp_path, symbol, data=(2, 4, 3), softmax_label=(2, 4))
    assert command("convert", prefix, tmp_path / "model.onnx", "--input", "data=2,4,3") == 0
    data = uniform(2, 4, 3)
    want = predict(S.softmax(scores), weights, data=data)
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", data=data), want, atol=1e-5)


def test_inspect_lists_a_graph_whose_custom_operator_is_not_registered(tmp_path, capsys):
    prefix, _ = checkpoint(tmp_path, S.relu(S.FullyConnected(DATA, num_hidden=2, name="fc"), name="rois"), data=(1, 3))
    replace_last_operator(prefix, op="Custom", attrs={"op_type": "region_proposals"})
    assert command("inspect", prefix, "--json") == 0
    assert [layer["name"] for layer in json.loads(capsys.readouterr().out)["layers"]] == ["fc", "rois"]


def test_optimize_keeps_the_name_of_an_output_with_a_blocked_gradient(tmp_path):
    symbol = S.BlockGrad(S.FullyConnected(DATA, num_hidden=2, name="fc"), name="embedding")
    prefix, _ = checkpoint(tmp_path, symbol, data=(1, 3))
    assert command("optimize", prefix, tmp_path / "lean", "--input", "data=1,3") == 0
    assert S.load(str(tmp_path / "lean-symbol.json")).list_outputs() == ["embedding_output"]


def test_flops_include_the_products_of_attention(tmp_path, capsys):
    S.contrib.interleaved_matmul_selfatt_qk(DATA, heads=2).save(str(tmp_path / "attention-symbol.json"))
    assert command("inspect", tmp_path / "attention", "--input", "data=5,1,24", "--json") == 0
    assert json.loads(capsys.readouterr().out)["flops"] == 2 * (2 * 5 * 5 * 4)


def test_outputs_that_need_a_label_are_removed_and_the_command_says_so(tmp_path, capsys):
    scores, label = S.FullyConnected(DATA, num_hidden=2), S.var("label", shape=(1, 2))
    loss = S.MakeLoss(S.square(scores - label), name="box_loss")
    symbol = S.Group(
        [S.SoftmaxOutput(scores, S.argmax(label, axis=1), name="classes"), loss, S.MakeLoss(scores, name="boxes")]
    )
    graph = onnx.load(converted(tmp_path, ".onnx", symbol, data=(1, 3))[0]).graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["data", "classes", "boxes"]
    assert re.search(r"removed.*classes \(SoftmaxOutput\).*\n.*removed: box_loss_output", capsys.readouterr().out)


@pytest.fixture
def custom(tmp_path):
    """A checkpoint with two operators that have no way out, and one that is not registered."""
    hidden = S.FullyConnected(DATA, num_hidden=2, name="fc")
    prefix, weights = checkpoint(
        tmp_path, S.relu(S.fill_element_0index(S.gammaln(hidden), S.ones(1), S.ones(1)), name="rois"), data=(1, 3)
    )
    replace_last_operator(prefix, op="Custom", attrs={"op_type": tmp_path.name})
    return prefix, hidden, weights


def test_everything_that_blocks_a_way_is_listed_at_once(custom, tmp_path, capsys):
    assert command("inspect", custom[0], "--json") == 0
    ways = json.loads(capsys.readouterr().out)["ways_out"]
    found = {way: [each["operator"].split()[0] for each in blocking] for way, blocking in ways.items()}
    assert found == {
        ".py": ["fill_element_0index", "Custom"],
        ".onnx": ["gammaln", "fill_element_0index", "Custom"],
        ".pt2": ["Custom"],
    }
    assert command("convert", custom[0], tmp_path / "a.onnx", "--input", "data=1,3") == 1
    assert re.fullmatch(r".*gammaln.*fill_element.*rois.*--output.*\n", capsys.readouterr().err)


def test_output_cuts_the_graph_before_what_blocks(custom, tmp_path, capsys):
    prefix, hidden, weights = custom
    assert command("convert", prefix, tmp_path / "a.onnx", "--input", "data=1,3", "--output", "fc") == 0
    assert_same(tmp_path / "a.onnx", hidden, weights, data=uniform(2, 3))
    assert command("convert", prefix, tmp_path / "a.onnx", "--input", "data=1,3", "--output", "roi") == 1
    assert "Did you mean 'rois'" in capsys.readouterr().err


def test_import_registers_a_custom_operator(custom, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(
        f"import mxnet as mx\nmx.operator.register({tmp_path.name!r})(type('Same', (mx.operator.CustomOpProp,), {{}}))"
    )
    assert command("bench", custom[0], "--input", "data=1,3") == 1 and "--import" in capsys.readouterr().err
    assert command("inspect", custom[0], "--input", "data=1,3", "--import", tmp_path / "mine.py", "--json") == 0
    assert json.loads(capsys.readouterr().out)["outputs"][0]["shape"] == [1, 2]


@pytest.mark.parametrize(
    ("symbol", "products"),
    [
        (S.linalg.gemm2(DATA, DATA, transpose_b=True), 2 * 3 * 3 * 4),
        (S.dot(S.flatten(DATA), S.flatten(DATA), transpose_a=True), 12 * 12 * 2),
        (
            S.contrib.foreach(lambda row, state: (S.FullyConnected(row, num_hidden=5), state), DATA, DATA)[0],
            2 * 3 * 4 * 5,
        ),
    ],
)
def test_flops(symbol, products, tmp_path, capsys):
    symbol.save(str(tmp_path / "a-symbol.json"))
    assert command("inspect", tmp_path / "a", "--input", "data=2,3,4", "--json") == 0
    assert json.loads(capsys.readouterr().out)["flops"] == 2 * products


def packed(path, members):
    if path.suffix == ".mar":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    elif path.suffix == ".gz":
        with tarfile.open(path, "w:gz") as archive:
            for name, content in members.items():
                member = tarfile.TarInfo(name)
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    else:
        path.mkdir()
        for name, content in members.items():
            (path / name).write_bytes(content)
    return path


@pytest.fixture
def members(tmp_path):
    checkpoint(tmp_path, S.SoftmaxOutput(S.FullyConnected(DATA, num_hidden=2), name="softmax"), data=(1, 3))
    return {path.name: path.read_bytes() for path in tmp_path.glob("model-*")} | {"handler.py": b"raise SystemExit(9)"}


SHAPES = {"model-shapes.json": b'[{"name": "data", "shape": [1, 3]}]'}
SIGNATURE = {"signature.json": b'{"inputs": [{"data_name": "data", "data_shape": [0, 3]}]}'}


@pytest.mark.parametrize(
    ("name", "shapes"), [("up.tar.gz", SHAPES), ("up.mar", SIGNATURE), ("up", SHAPES), ("in.tar.gz", SHAPES)]
)
def test_an_archive_or_a_folder_is_a_model_with_its_shapes(name, shapes, members, tmp_path):
    members |= shapes
    if name == "in.tar.gz":  # as SageMaker's own algorithms write it
        members = {"model_algo-1": packed(tmp_path / "inner.mar", members).read_bytes()}
    path = packed(tmp_path / name, members)
    before = set(tmp_path.rglob("*"))
    assert command("convert", path, tmp_path / "a.onnx") == 0
    assert run_onnx(tmp_path / "a.onnx", data=uniform(4, 3)).shape == (4, 2)
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "a.onnx"}


@pytest.mark.parametrize("name", ["up.tar.gz", "up.mar"])
def test_a_bad_archive_is_refused_by_its_cause(name, members, tmp_path, monkeypatch, capsys):
    def said(members, keep=1.0):
        path = packed(tmp_path / name, members)
        path.write_bytes(path.read_bytes()[: int(path.stat().st_size * keep)])
        assert command("inspect", path) == 1
        return capsys.readouterr().err

    assert "damaged" in said(members, keep=0.5)
    assert "holds 0" in said(SHAPES) and "holds 2" in said(members | {"b-symbol.json": b"{}"})
    assert "does not list inputs" in said(members | {"model-shapes.json": b'[{"name": "data", "shape": "big"}]'})
    monkeypatch.setattr(bundles, "MAX_BYTES", 10_000)
    assert "over the limit" in said(members | {"zeros": bytes(20_000)})


def test_the_page_leaves_out_what_only_prepares_weights(tmp_path):
    net = mx.gluon.nn.HybridSequential()
    net.add(mx.gluon.rnn.LSTM(2), mx.gluon.nn.Swish(), mx.gluon.nn.PReLU())
    net.initialize()
    net(mx.nd.ones((1, 1, 1)))
    graph, _ = net.export(tmp_path / "a")
    assert command("inspect", graph, "--html", tmp_path / "a.html") == 0
    titles = re.findall(r'class="op"[^>]*>([^<]*)', (tmp_path / "a.html").read_text())
    assert titles[:2] == ["input", "RNN"] and titles.count("input") == 1
