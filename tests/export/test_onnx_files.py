"""ONNX files: what MXNet's own exporter wrote, opsets, float16 and large weights."""

import numpy as np
import onnx
import pytest

import mxnet as mx
from export.helpers import DATA, S, assert_same, checkpoint, command, converted, predict, run_onnx, uniform, weights_for
from reglue.export import onnx as onnx_files


def exported(folder, symbol, shapes, **options):
    path, weights = str(folder / "model.onnx"), weights_for(symbol, shapes)
    mx.onnx.export_model(symbol, dict(weights), list(shapes.values()), [np.float32] * len(shapes), path, **options)
    return path, weights


def test_onnx_takes_any_image_size_when_a_table_is_cut_to_the_image(tmp_path):
    """YOLO v3 cuts its grid offsets from a table of 128 x 128, of which a picture of 416 uses more than a third."""
    symbol = S.broadcast_add(DATA, S.slice_like(S.var("grid", shape=(1, 2, 16, 16)), DATA, axes=(2, 3)))
    options = {"dynamic": True, "dynamic_input_shapes": [(1, 2, None, None)]}
    path, weights = exported(tmp_path, symbol, {"data": (1, 2, 8, 8)}, **options)
    data = uniform(1, 2, 11, 5)
    np.testing.assert_allclose(run_onnx(path, data=data), data + weights["grid"].asnumpy()[:, :, :11, :5], atol=1e-6)


def test_onnx_export_accepts_none_for_every_axis(tmp_path):
    symbol = S.Convolution(DATA, kernel=(1, 1), num_filter=2)
    options = {"dynamic": True, "dynamic_input_shapes": [(None,) * 4]}
    path, weights = exported(tmp_path, symbol, {"data": (1, 3, 4, 4)}, **options)
    data = uniform(2, 3, 5, 6)
    np.testing.assert_allclose(run_onnx(path, data=data), predict(symbol, weights, data=data), atol=1e-5)


def test_onnx_export_has_roi_pooling(tmp_path):
    symbol = S.ROIPooling(DATA, S.var("rois"), pooled_size=(2, 2), spatial_scale=1)
    path, _ = exported(tmp_path, symbol, {"data": (1, 1, 4, 4), "rois": (1, 5)})
    got = run_onnx(path, data=np.arange(16, dtype="f").reshape(1, 1, 4, 4), rois=np.array([[0, 0, 0, 3, 3]], "f"))
    assert got.ravel().tolist() == [5, 7, 13, 15]


def test_onnx_export_has_lp_pooling(tmp_path):
    symbol = S.Pooling(DATA, kernel=(2, 2), stride=(2, 2), pool_type="lp", p_value=2)
    path, _ = exported(tmp_path, symbol, {"data": (1, 1, 2, 2)})
    assert run_onnx(path, data=np.array([[[[1, 2], [2, 4]]]], "f")).item() == pytest.approx(5)


def test_onnx_export_has_normal_noise(tmp_path):
    path, _ = exported(tmp_path, DATA + S.random.normal(0, 2, shape=(50, 50)), {"data": (50, 50)})
    assert run_onnx(path, data=np.zeros((50, 50), "f")).std() == pytest.approx(2, abs=0.3)


def encoder():
    features = S.LayerNorm(S.FullyConnected(DATA, num_hidden=400, flatten=False, name="fc"))
    return S.softmax(S.reshape(S.BatchNorm(features), (-3, 0)), name="scores")


IS_OLD_ONNX = tuple(map(int, onnx.__version__.split(".")[:2])) <= (1, 22)
ELEVEN = pytest.param(11, marks=pytest.mark.xfail(IS_OLD_ONNX, reason="its converter has no MatMul before opset 13"))


@pytest.mark.parametrize("opset", [ELEVEN, 13, 16, 21])
def test_opset(opset, tmp_path):
    path, weights = converted(tmp_path, ".onnx", symbol := encoder(), "--opset", opset, data=(1, 2, 3))
    onnx.checker.check_model(path, full_check=True)
    assert [each.version for each in onnx.load(path).opset_import] == [opset]
    assert_same(path, symbol, weights, data=uniform(3, 2, 3))


def test_an_operator_that_an_opset_lacks_is_named(tmp_path, capsys):
    prefix, _ = checkpoint(tmp_path, S.relu(S.BilinearSampler(DATA, DATA * 1, name="warp")), data=(1, 2, 3, 3))
    assert command("convert", prefix, tmp_path / "a.onnx", "--input", "data=1,2,3,3", "--opset", 13) == 1
    assert "cannot export warp" in capsys.readouterr().err and not (tmp_path / "a.onnx").exists()


def test_float16_halves_the_weights_and_keeps_the_signature(tmp_path):
    path, weights = converted(tmp_path, ".onnx", symbol := encoder(), "--float16", data=(1, 2, 3))
    graph, data = onnx.load(path).graph, uniform(3, 2, 3)
    assert max(graph.initializer, key=lambda each: np.prod(each.dims)).data_type == onnx.TensorProto.FLOAT16
    assert [each.name for each in (*graph.input, *graph.output)] == ["data", "scores"]
    np.testing.assert_allclose(run_onnx(path, data=data), predict(symbol, weights, data=data), rtol=0.02)


def test_weights_that_do_not_fit_go_to_a_second_file(tmp_path, monkeypatch):
    monkeypatch.setattr(onnx_files, "_MOST_EMBEDDED", 1000)
    symbol = S.FullyConnected(S.FullyConnected(DATA, num_hidden=400), num_hidden=5)
    path, weights = converted(tmp_path, ".onnx", symbol, data=(1, 3))
    assert path.stat().st_size < 4000 < (tmp_path / "model.onnx.data").stat().st_size
    assert_same(path, symbol, weights, data=uniform(2, 3))


def test_a_huge_box_does_not_blur_the_small_ones_of_other_classes(tmp_path):
    rows = np.float32([[[0, 0.9, 0, 0, 3e10, 3e10], [5, 0.8, 0, 0, 9, 9], [5, 0.7, 1, 1, 9, 9], [6, 0.6, 1, 1, 9, 9]]])
    path, _ = exported(tmp_path, S.contrib.box_nms(DATA, id_index=0), {"data": rows.shape})
    assert run_onnx(path, data=rows)[0, :, 0].tolist() == [0, 5, 6, -1]
