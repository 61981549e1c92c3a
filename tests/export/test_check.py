"""The check of a conversion passes what is right, and only that."""

import subprocess
import sys

import numpy as np
import pytest
import torch

import mxnet as mx
from export.helpers import DATA, WAYS, S, checkpoint, command, converted, run_all, uniform, weights_for
from reglue.export import check


def test_a_correct_float16_conversion_passes_its_check(tmp_path):
    symbol = S.FullyConnected(S.tanh(S.FullyConnected(DATA, num_hidden=32)), num_hidden=32)
    weights = {name: value.astype("float16") for name, value in weights_for(symbol, {"data": (4, 32)}).items()}
    mx.model.save_checkpoint(str(tmp_path / "half"), 0, symbol, weights, {})
    assert command("convert", tmp_path / "half", tmp_path / "half.onnx", "--input", "data=4,32:float16") == 0


@pytest.mark.parametrize("out", ["a.onnx", "a.py"])
def test_it_never_passes_on_nan(out, tmp_path, capsys):
    symbol = S.FullyConnected(DATA, num_hidden=2, no_bias=True, name="fc")
    mx.model.save_checkpoint(str(tmp_path / "bad"), 0, symbol, {"fc_weight": mx.nd.array([[1], [np.nan]])}, {})
    assert command("convert", tmp_path / "bad", tmp_path / out, "--input", "data=1,1") == 3
    assert "the original gives NaN" in capsys.readouterr().err


def test_it_takes_real_samples(tmp_path):
    prefix, _ = checkpoint(tmp_path, S.log(DATA - 5), data=(2, 3))
    np.save(tmp_path / "x.npy", uniform(5, 3) + 6)
    line = "convert", prefix, tmp_path / "a.onnx", "--input", "data=2,3"
    assert (command(*line), command(*line, "--samples", tmp_path / "x.npy")) == (3, 0)


def problem(symbol, converted, original):
    return check.compare(symbol._graph, converted, original, 1e-4).against(1e-4)


def test_detections_may_come_in_any_order_but_not_change():
    symbol, rows = S.split_v2(S.contrib.box_nms(DATA), (1, 2), axis=2), torch.tensor(uniform(2, 20, 6))
    rows[..., 2:] *= 500

    def differs(other):
        return problem(symbol, *(lambda x=x: x.tensor_split([1, 2], 2) for x in (other, rows)))

    assert differs(rows.flip(1)) is None
    assert differs(rows.flip(0)) and differs(torch.cat([rows[..., :2].flip(1), rows[..., 2:]], 2))
    assert differs(rows + torch.tensor([0, 0.01, 0, 0, 0, 0])) and differs(rows[:, [*range(19), 0]])
    assert "only one side" in differs(torch.full_like(rows, -1))


@pytest.mark.parametrize(("mean", "spread", "passes"), [(0, 1, True), (2, 1, False), (0, 2, False), (0, 0, False)])
def test_random_outputs_are_compared_by_their_moments(mean, spread, passes):
    torch.manual_seed(0)
    found = problem(S.random.normal(shape=9), lambda: [torch.randn(9) * spread + mean], lambda: [torch.randn(9)])
    assert (found is None) == passes


@pytest.mark.parametrize("way", WAYS)
def test_a_random_model_converts(way, tmp_path):
    hidden = S.Dropout(S.FullyConnected(DATA, num_hidden=8), mode="always")
    path, _ = converted(tmp_path, way, hidden + S.random.normal(shape=(0, 8)), data=(1, 3))
    assert len(np.unique(run_all(path, data=np.zeros((5, 3), "f"))[0])) == 40


def test_quantize_fails_at_a_large_error(tmp_path, capsys):
    symbol = S.FullyConnected(DATA, num_hidden=1, no_bias=True, name="fc")
    mx.model.save_checkpoint(str(tmp_path / "a"), 0, symbol, {"fc_weight": mx.nd.array([[0, 1]])}, {})
    np.save(tmp_path / "x.npy", uniform(8, 2) * [1e4, 1])
    line = "quantize", tmp_path / "a", tmp_path / "b", "--calibration", tmp_path / "x.npy"
    assert command(*line) == 3 and "over the tolerance of 10" in capsys.readouterr().err
    assert command(*line, "--tolerance", 2) == 0


def test_quantize_does_not_load_mxnet(tmp_path):
    prefix, _ = checkpoint(tmp_path, S.FullyConnected(DATA, num_hidden=2), data=(1, 3))
    np.save(tmp_path / "x.npy", uniform(50, 3))
    program = "import sys; sys.modules['mxnet'] = None; from reglue.cli import main; sys.exit(main())"
    line = "quantize", prefix, "small", "--calibration", "x.npy", "--mode", "entropy"
    subprocess.run([sys.executable, "-c", program, *line], cwd=tmp_path, check=True, capture_output=True)
