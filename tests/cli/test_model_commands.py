"""The commands that work on model files, used as a user would."""

import json
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import safetensors.numpy
import torch

import mxnet as mx
from hybridize.helpers import close, ready, sample
from mxnet import gluon
from mxnet.gluon import nn
from reglue.backends import onnxruntime
from reglue.cli import main

SHAPE = "--input", "data=2,3,8,8"
X = sample(5, 3, 8, 8)


@pytest.fixture
def net(tmp_path, monkeypatch):
    """Saved as net-symbol.json and net-0010.params, beside older weights that are wrong."""
    monkeypatch.chdir(tmp_path)
    mx.random.seed(0)
    net = nn.HybridSequential("net_")
    with net.name_scope():
        net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.5), nn.Dense(2))
    ready(net)(X)
    net.export("net", 9)
    for seed, each in enumerate(net.collect_params().values()):
        each.set_data(sample(*each.shape, seed=seed) + 1.5 * ("var" in each.name))
    net.export("net", 10)
    return net


@pytest.fixture
def reglue(capsys):
    def run(*arguments, status=0):
        try:
            assert main(arguments) == status, capsys.readouterr().err
        except SystemExit as exit:
            assert exit.code == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in arguments else out

    return run


def imported(prefix):
    return gluon.SymbolBlock.imports(f"{prefix}-symbol.json", "data", f"{prefix}-0000.params")


def test_inspect_counts(net, reglue):
    found = reglue("inspect", "net", *SHAPE, "--json")
    assert found["weights"] == "net-0010.params"
    assert found["outputs"] == [{"name": "net_dense0_fwd_output", "shape": [2, 2], "dtype": "float32"}]
    assert found["parameters"] == 4 * 27 + 4 + 4 * 4 + 2 * 144 + 2
    assert found["flops"] == 2 * 2 * (144 * 27 + 2 * 144)
    assert found["backends"]["onnxruntime"] == {"regions": 1, "operators": 5, "left": {}}
    assert "give the shapes with --input" in reglue("inspect", "net-symbol.json")
    assert "8 arrays, 418 values" in reglue("inspect", "net-0009.params")


def test_page_shows_names_as_text(net, reglue):
    name = "</title><script>alert(1)</script>\x1b[2J"
    mx.sym.relu(mx.sym.var("data"), name=name).save("odd-symbol.json")
    assert "\x1b" not in reglue("inspect", "odd", "--html", "odd.html")
    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attrs: tags.append(tag)
    parser.feed(page := Path("odd.html").read_text())
    assert tags.count("rect") == 2 and "script" not in tags and "&lt;script&gt;" in page and "http:" not in page


def test_convert_to_onnx(net, reglue):
    assert reglue("convert", "net", "net.onnx", *SHAPE, "--json")["largest_error"] < 1e-5
    close(onnxruntime.new_session(onnx.load("net.onnx")).run(None, {"data": X.asnumpy()})[0], net(X))
    assert "over the tolerance" in reglue("convert", "net", "net.onnx", *SHAPE, "--tolerance", "1e-12", status=3)


def test_convert_to_pt2(net, reglue):
    reglue("convert", "net", "net.pt2", *SHAPE)
    close(torch.export.load("net.pt2").module()(torch.tensor(X[:2].asnumpy())).detach(), net(X[:2]))


@pytest.mark.parametrize(("out", "load"), [("a.npz", np.load), ("a.safetensors", safetensors.numpy.load_file)])
@pytest.mark.parametrize("model", ["net", "net-0010.params"])
def test_convert_weights(net, reglue, model, out, load):
    reglue("convert", model, out)
    found = load(out)
    assert set(found) == set(net.collect_params())
    for name, each in net.collect_params().items():
        np.testing.assert_array_equal(found[name], each.data().asnumpy())


def test_optimize_folds_batch_norm(net, reglue):
    assert reglue("optimize", "net", "lean", *SHAPE, "--json")["operators_after"] == 3
    close(imported("lean")(X), net(X))


def test_optimize_declines_a_convolution_with_a_second_user(net, reglue):
    inner = mx.sym.load("net-symbol.json").get_internals()
    mx.sym.Group([inner["net_conv0_fwd_output"], inner["net_relu0_fwd_output"]]).save("net-symbol.json")
    assert reglue("optimize", "net", "lean", *SHAPE, "--json")["operators_after"] == 3
    assert "BatchNorm" in Path("lean-symbol.json").read_text()


@pytest.mark.parametrize("source", ["x.npy", "images", "x.rec"])
def test_quantize(net, reglue, source):
    pixels = np.random.RandomState(0).randint(0, 256, (10, 8, 8, 3), np.uint8)
    mean = np.float32([100, 120, 140])
    x = ((pixels[..., ::-1] - mean) / 64).transpose(0, 3, 1, 2)
    np.save("x.npy", x)
    os.makedirs("images/cats")
    writer = mx.recordio.MXRecordIO("x.rec", "w")
    for index, image in enumerate(pixels):
        cv2.imwrite(f"images/cats/{index}.PNG", image)
        writer.write(mx.recordio.pack_img(mx.recordio.IRHeader(0, index % 3, index, 0), image, 3, ".png"))
    writer.close()
    more = () if source == "x.npy" else (*SHAPE, "--mean", "100,120,140", "--std", "64")
    found = reglue("quantize", "net", "small", "--calibration", source, *more, "--json")
    assert found["samples"] == 10 and [each["name"] for each in found["layers"]] == ["net_conv0_fwd", "net_dense0_fwd"]
    reach = mx.sym.load("small-symbol.json").attr_dict()["data_quantize"]
    assert (float(reach["min_calib_range"]), float(reach["max_calib_range"])) == (x.min(), x.max())
    got, want = (block(mx.nd.array(x)) for block in (imported("small"), net))
    assert (got - want).norm() < 0.04 * want.norm()
    assert reglue("convert", "small", "small.onnx", *SHAPE, "--json")["largest_error"] < 1e-4
    assert reglue("inspect", "x.rec", "--json")["labels"] == {"distinct": 3, "least": 0, "greatest": 2}


def test_bench_goes_on_without_a_backend_that_cannot_run(net, reglue, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    found = reglue("bench", "net", *SHAPE, "--runs", "3", "--json")["backends"]
    assert found["onnxruntime"]["median_ms"] > 0 and found["onnxruntime"]["error"] < 1e-5
    assert "needs a C++ compiler" in found["inductor"]["note"]


@pytest.mark.parametrize(
    ("line", "status", "says"),
    [
        ("inspect nett", 1, "Did you mean 'net-symbol.json'"),
        ("inspect net --input data=big", 2, "is not like data=1,3,224,224"),
        ("inspect net --input dat=1,3,8,8", 1, "Did you mean 'data'"),
        ("bench net", 1, "Give the shape of data"),
        ("bench net --backend tvm", 1, "The choices are"),
        ("convert net a.onnx --input data=1,3,9,9", 1, "net_dense0_fwd"),
        ("convert net a.tflite", 1, "must end in"),
        ("convert net a.npz --fixed-batch", 1, "only for .onnx"),
        ("convert net-0000.params a.npz --input data=1,3,8,8", 1, "need a graph"),
        ("optimize net net", 1, "would overwrite"),
        ("quantize net a --calibration . --input data=1,3,8,8", 1, "has no samples"),
        ("quantize net a --calibration absent.npy", 1, "absent.npy"),
    ],
)
def test_mistake_is_one_line(net, reglue, line, status, says):
    error = reglue(*line.split(), status=status)
    assert says in error and error.count("\n") == 1


def test_diagnose(reglue):
    found = reglue("diagnose", "--json")
    assert (found["import mxnet"], found["conflict"], found["numpy"]) == ("works", None, np.__version__)


def test_diagnose_works_when_the_old_wheel_breaks_the_import(tmp_path):
    (tmp_path / "mxnet").mkdir()
    (tmp_path / "mxnet/libmxnet.so").touch()
    (tmp_path / "mxnet/__init__.py").write_text("raise ImportError('the cause\\nthe last advice')")
    (tmp_path / "torch.py").write_text("raise ImportError('broken too')")
    done = subprocess.run([sys.executable, "-m", "reglue", "diagnose"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 3 and "pip uninstall" in done.stdout and "fails: ImportError: the cause\n" in done.stdout
