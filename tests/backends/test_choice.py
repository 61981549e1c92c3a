"""Naming a backend, by each of the ways to do so."""

import json

import numpy as np
import pytest

import mxnet as mx
from hybridize.twins import ERRORS, assert_mentions, ready
from mxnet import gluon, nd
from mxnet.gluon import nn


def test_unknown_backend_is_reported_by_name(recwarn):
    """An exception or a Python warning will do; a line in a native log will not."""
    net = ready(nn.Dense(2, in_units=3))
    try:
        net.optimize_for(mx.nd.ones((1, 3)), backend="no_such_backend")
    except ERRORS as error:
        assert_mentions(error, "no_such_backend")
    else:
        assert_mentions([str(warning.message) for warning in recwarn], "no_such_backend")


def rand(*shape, seed=0):
    return np.random.RandomState(seed).uniform(0.5, 1.5, shape).astype("float32")


def residual_convolutions():
    x = mx.sym.var("data", shape=(64, 4, 10, 10), dtype="float32")
    skip = mx.sym.var("skip", shape=(64, 64, 10, 10), dtype="float32")
    for i in (1, 2):
        x = mx.sym.Convolution(x, name=f"conv{i}", num_filter=64, kernel=(1, 1), no_bias=True)
        x = mx.sym.BatchNorm(x, name=f"bn{i}")
    return x + skip


def operators(symbol):
    return [n["op"] for n in json.loads(symbol.tojson())["nodes"] if n["op"] != "null"]


@pytest.mark.parametrize("backend", ["MKLDNN", "MKLDNN_QUANTIZE"])
def test_optimize_for_runs_every_pass_of_a_backend(backend, tmp_path):
    block = gluon.SymbolBlock(residual_convolutions(), [mx.sym.var("data", dtype="float32")])
    block.initialize()
    x = nd.array(rand(64, 4, 10, 10))
    block(x)
    for seed, parameter in enumerate(block.collect_params().values()):
        parameter.set_data(nd.array(rand(*parameter.shape, seed=seed)))
    expected = block(x).asnumpy()
    block.optimize_for(x, backend=backend)
    np.testing.assert_allclose(block(x).asnumpy(), expected, rtol=1e-4)

    block.export(str(tmp_path / "m"))
    files = str(tmp_path / "m-symbol.json"), ["data"], str(tmp_path / "m-0000.params")
    np.testing.assert_allclose(gluon.SymbolBlock.imports(*files)(x).asnumpy(), expected, rtol=1e-4)


@pytest.mark.parametrize("backend", ["MKLDNN", "MKLDNN_QUANTIZE"])
def test_both_ways_to_partition_give_the_same_fused_graph(backend):
    symbol = residual_convolutions()
    partitioned = operators(symbol.get_backend_symbol(backend))
    assert operators(symbol.optimize_for(backend)) == partitioned
    assert "BatchNorm" not in partitioned
    assert operators(symbol).count("BatchNorm") == 2
