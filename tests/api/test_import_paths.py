"""Names are found at each path by which MXNet offered them."""

import importlib
import math
import os
import pickle
import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym
from processes import last_line


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("gluon.block", "Parameter", gluon.Parameter),
        ("gluon.nn.basic_layers", "Block", gluon.Block),
        ("gluon.nn.conv_layers", "_Pooling", gluon.nn.MaxPool2D.__base__),
        ("image.detection", "ResizeAug", mx.image.ResizeAug),
        ("module.module", "load_checkpoint", mx.model.load_checkpoint),
        ("optimizer.optimizer", "NDArray", nd.NDArray),
    ],
)
def test_a_name_is_found_in_a_module_that_only_used_it(module, name, expected):
    assert getattr(importlib.import_module(f"mxnet.{module}"), name) is expected


def test_a_retired_module_imports_and_its_use_names_the_replacement():
    from mxnet.notebook.callback import PandasLogger

    with pytest.raises(mx.MXNetError, match=r"mx\.callback"):
        PandasLogger(32)


def test_importing_mxnet_loads_the_parts_of_multiprocessing():
    program = "print(m.pool.Pool.__name__, m.queues.Queue.__name__, m.synchronize.Lock.__name__)"
    assert last_line(program, prelude="import multiprocessing as m, mxnet\n") == "Pool Queue Lock"


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [
        ("contrib.quantization", "cpu", mx.cpu),
        ("contrib.quantization", "nd_save", nd.save),
        ("image", "np", np),
        ("image", "random", sys.modules["random"]),
        ("image", "io", mx.io),
        ("initializer", "random", mx.random),
        ("initializer", "sqrt", math.sqrt),
        ("metric", "numpy", np),
        ("metric", "np", mx.metric.np),
        ("model", "opt", mx.optimizer),
        ("module.module", "ctx", mx.context),
        ("ndarray.ndarray", "zeros", nd.zeros),
        ("ndarray.gen_op", "exp", nd.op.exp),
        ("symbol.gen_contrib", "ROIAlign", sym.contrib.ROIAlign),
    ],
)
def test_star_import_brings_what_the_module_imported(module, name, value):
    names = {}
    exec(f"from mxnet.{module} import *", names)
    assert names[name] is value


def test_im2rec_can_be_found():
    assert os.path.isfile(mx.test_utils.get_im2rec_path())


@pytest.mark.parametrize("function", [nd.zeros, sym.zeros, nd.random.uniform, nd.contrib.foreach, mx.io.CSVIter])
def test_functions_can_be_sent_to_a_worker(function):
    assert pickle.loads(pickle.dumps(function)) is function
