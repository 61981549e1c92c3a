"""Detectors, sequences and control flow leave by every way, and take other sizes there."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import mxnet as mx
from export.helpers import (
    DATA,
    WAYS,
    S,
    assert_same,
    checkpoint,
    command,
    converted,
    input_options,
    predict,
    run_all,
    uniform,
)

each_way = pytest.mark.parametrize("way", WAYS)


def ssd():
    anchors = S.contrib.MultiBoxPrior(DATA, sizes=(0.6, 0.3), ratios=(1, 2))
    scores = S.softmax(S.reshape(S.Convolution(DATA, kernel=(1, 1), num_filter=9), (0, 3, -1)), axis=1)
    offsets = S.flatten(S.Convolution(DATA, kernel=(1, 1), num_filter=12))
    return S.contrib.MultiBoxDetection(scores, offsets, anchors, nms_topk=20)


@each_way
def test_ssd(way, tmp_path):
    is_slow = way == ".pt2"  # to trace for any size of image
    options, size = ((), (3, 3)) if is_slow else (("--dynamic", "data=2,3"), (9, 6))
    path, weights = converted(tmp_path, way, symbol := ssd(), *options, data=(1, 2, 3, 3))
    for shape in ((1, 2, 3, 3), (3, 2, *size)):
        assert_same(path, symbol, weights, data=uniform(*shape))


@each_way
def test_dynamic_axes_where_a_feature_map_is_one_pixel(way, tmp_path):
    symbol = S.flatten(S.transpose(S.Convolution(DATA, kernel=(1, 1), stride=(4, 4), num_filter=2), (0, 2, 3, 1)))
    path, weights = converted(tmp_path, way, symbol, "--dynamic", "data=2,3", data=(1, 2, 3, 3))
    for shape in ((1, 2, 3, 3), (2, 2, 50, 9)):
        assert_same(path, symbol, weights, data=uniform(*shape))


@pytest.mark.parametrize("way", [".py", ".onnx"])  # a .pt2 of these operators is in test_forms.py
def test_faster_rcnn(way, tmp_path):
    features = S.Convolution(DATA, kernel=(4, 4), stride=(4, 4), num_filter=3) * 0.1
    heads = [S.Convolution(features, kernel=(1, 1), num_filter=count) for count in (6, 12)]
    settings = {"feature_stride": 4, "scales": (2,), "rpn_min_size": 2, "rpn_post_nms_top_n": 7}
    rois = S.contrib.MultiProposal(*heads, S.var("im_info"), **settings)
    symbol = S.Group([rois, S.FullyConnected(S.ROIPooling(features, rois, (2, 2), 0.25), num_hidden=3)])
    path, weights = converted(tmp_path, way, symbol, data=(1, 2, 24, 32), im_info=(1, 3))
    assert_same(path, symbol, weights, data=uniform(2, 2, 24, 32), im_info=np.float32([[24, 32, 1], [18, 30, 1.5]]))


@each_way
def test_recurrent_network_with_lengths_and_states_of_zeros(way, tmp_path):
    lengths = S.var("lengths")
    steps, _ = mx.rnn.FusedRNNCell(3, 2, bidirectional=True).unroll(4, DATA, layout="NTC", merge_outputs=True)
    last, _ = mx.rnn.GRUCell(2).unroll(4, steps, merge_outputs=True)
    symbol = S.SequenceLast(last, lengths, use_sequence_length=True, axis=1)
    path, weights = converted(tmp_path, way, symbol, data=(1, 4, 3), lengths=(1,))
    assert_same(path, symbol, weights, data=uniform(3, 4, 3), lengths=np.float32([1, 4, 3]))


def control_flow():
    def dense(x):
        return S.tanh(S.FullyConnected(x, weight, num_hidden=3, no_bias=True))

    weight = S.var("weight", shape=(3, 3))
    steps, last = S.contrib.foreach(lambda row, state: (row * state, dense(row + state)), S.stack(DATA, -DATA), DATA)
    piles, (state,) = S.contrib.while_loop(lambda x: S.max(x) < 0.9, lambda x: (dense(x), [x + 0.25]), [DATA], 5)
    return S.Group(
        [steps, last, piles, state, S.contrib.cond(S.max(DATA) > 0.5, lambda: dense(DATA), lambda: DATA - 1)]
    )


@each_way
def test_control_flow(way, tmp_path):
    path, weights = converted(tmp_path, way, symbol := control_flow(), data=(1, 3))
    for shift in (-9, -0.5, 1):  # the loop runs to its limit, stops early, and never runs
        assert_same(path, symbol, weights, data=uniform(4, 3) + np.float32(shift))


@each_way
def test_int8_checkpoint(way, tmp_path):
    symbol = S.FullyConnected(S.relu(S.Convolution(DATA, kernel=(3, 3), num_filter=4)), num_hidden=2)
    prefix, weights = checkpoint(tmp_path, symbol, data=(1, 2, 5, 5))
    np.save(tmp_path / "x.npy", data := uniform(8, 2, 5, 5))
    assert command("quantize", prefix, tmp_path / "small", "--calibration", tmp_path / "x.npy") == 0
    path = tmp_path / f"small{way}"
    assert command("convert", tmp_path / "small", path, "--input", "data=1,2,5,5") == 0
    np.testing.assert_allclose(run_all(path, data=data)[0], predict(symbol, weights, data=data), rtol=0.05)


@pytest.mark.parametrize(("way", "steps"), [(".onnx", 6), (".pt2", 4)])
def test_the_batch_of_a_time_major_model_is_its_second_axis(way, steps, tmp_path):
    symbol, _ = mx.rnn.FusedRNNCell(3).unroll(4, DATA, layout="TNC", merge_outputs=True)
    path, weights = converted(tmp_path, way, symbol, data=(4, 1, 3))
    assert_same(path, symbol, weights, data=uniform(steps, 3, 3))


def test_a_batch_that_cannot_be_dynamic_is_fixed_and_the_command_says_so(tmp_path, capsys):
    symbol = S.contrib.foreach(lambda row, total: (row, total + row), DATA, S.zeros(1))[1]
    path, weights = converted(tmp_path, ".pt2", symbol, data=(3,))
    assert "takes only this batch size" in capsys.readouterr().out
    assert_same(path, symbol, weights, data=uniform(3))
    assert command("convert", tmp_path / "model", path, "--input", "data=3", "--dynamic", "data=0") == 1
    assert "axis 0 of data must have one size" in capsys.readouterr().err


def test_a_pt2_keeps_the_names_and_the_order_of_its_inputs_and_outputs(tmp_path):
    hidden = S.FullyConnected(DATA, num_hidden=3, name="hidden")
    symbol = S.Group([S.elemwise_sub(S.var("offset"), hidden, name="rest"), hidden])
    signature = torch.export.load(converted(tmp_path, ".pt2", symbol, data=(1, 3), offset=(1, 3))[0]).graph_signature
    assert (signature.user_inputs, signature.user_outputs) == (("data", "offset"), ("rest", "hidden"))


def test_a_pt2_traces_the_kernel_of_an_operator_without_a_form(tmp_path):
    path, weights = converted(
        tmp_path, ".pt2", symbol := S.linalg.syrk(S.FullyConnected(DATA, num_hidden=2)), data=(2, 3)
    )
    assert_same(path, symbol, weights, data=uniform(4, 3))


def test_a_failure_of_torch_export_is_one_short_line(tmp_path):
    symbol = S.fill_element_0index(S.FullyConnected(DATA, num_hidden=2), S.var("a"), S.var("b"))
    prefix, _ = checkpoint(tmp_path, symbol, **(shapes := {"data": (2, 3), "a": (2,), "b": (2,)}))
    words = [sys.executable, "-m", "reglue", "convert", prefix, tmp_path / "model.pt2", *input_options(**shapes)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and "fill_element_0index" in done.stderr
    assert len(done.stderr.splitlines()) == 1 and len(done.stderr) < 500


def test_an_input_that_is_a_setting_has_no_batch_axis(tmp_path):
    symbol = S.contrib.cond(S.var("flag") > 0.5, lambda: DATA * 2, lambda: DATA - 1)
    path, weights = converted(tmp_path, ".onnx", symbol, data=(1, 3), flag=(1,))
    assert_same(path, symbol, weights, data=uniform(4, 3), flag=np.float32([1]))
