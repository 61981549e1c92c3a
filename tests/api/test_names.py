"""Names that programs reach for, public or not."""

import importlib
import math
import os
import pickle
import sys
import types

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd, sym
from mxnet.contrib.amp.loss_scaler import LossScaler
from processes import last_line

x, y = sym.var("x"), sym.var("y")
a = x.as_np_ndarray()


def dense():
    return sym.FullyConnected(sym.var("data"), num_hidden=2, name="fc")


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


@pytest.mark.parametrize(
    ("make", "outputs"),
    [
        (lambda: sym.sort(x), ["sort0_output0"]),
        (lambda: sym.topk(x), ["topk0_output"]),
        (lambda: sym.topk(x, ret_typ="value"), ["topk0_output0"]),
        (lambda: sym.linalg.det(x), ["det0_output0"]),
        (lambda: sym.contrib.quantize_v2(x), [f"quantize_v20_output{i}" for i in range(3)]),
        (lambda: sym.pow(2, x), ["_rpowerscalar0_output"]),
        (lambda: 2**x, ["_rpower_scalar0_output"]),
        (lambda: sym.np.std(a), ["std0_std"]),
        (lambda: sym.np.matmul(a, a), ["matmul0_out"]),
        (lambda: sym.np.concatenate([a, a]), ["concatenate0_out"]),
        (lambda: sym.np.random.normal(size=2), ["normal0_output0"]),
    ],
)
def test_outputs_are_named_as_in_mxnet(make, outputs):
    with mx.name.NameManager():
        assert make().list_outputs() == outputs


def test_operators_take_out_and_name_by_position():
    out = nd.zeros(2)
    assert nd.clip(nd.array([-1, 2]), 0, 1, out) is out
    assert out.asnumpy().tolist() == [0, 1]
    named = sym.Activation(x, "relu", "act", {"note": "kept"})
    assert (named.list_outputs(), named.attr("note")) == (["act_output"], "kept")


@pytest.mark.parametrize("call", [lambda: nd.relu(nd.ones(1), 3), lambda: sym.relu(x, y)])
def test_a_surplus_argument_is_not_taken_for_out_or_name(call):
    with pytest.raises(TypeError, match="too many positional arguments"):
        call()


def test_imdecode_takes_out_by_position():
    pixels = np.arange(48, dtype="uint8").reshape(4, 4, 3)
    _, content = mx.recordio.unpack(mx.recordio.pack_img((0, 0, 0, 0), pixels, 9, ".png"))
    assert (mx.image.imdecode(content, 1, False, None).asnumpy() == pixels).all()


def test_numpy_finds_the_dtype_of_an_array():
    assert np.dtype(nd.ones(2, dtype="int32")) == np.int32


def test_bucketing_module_shows_its_settings():
    module = mx.mod.BucketingModule(lambda key: (dense(), ["data"], None), 1, fixed_param_names=["fc_bias"])
    module.bind([("data", (2, 3))])
    assert module._fixed_param_names == module._curr_module._fixed_param_names == ["fc_bias"]


def test_memory_is_reported_in_megabytes():
    """Programs take the figure from the third line before the end."""
    assert dense().simple_bind(mx.cpu(), data=(2, 3)).debug_str().split("\n")[-3] == "Total 0 MB allocated"
    module = mx.mod.Module(sym.relu(x), ["x"], None)
    module.bind([("x", (2, 2**17))], for_training=False)
    assert module._total_exec_bytes == module._exec_group._total_exec_bytes == 2


def test_gluon_offers_the_helpers_that_other_libraries_import():
    layer = gluon.model_zoo.vision.resnet._conv3x3(4, 2, 0)
    layer.initialize()
    layer._deferred_infer_shape(nd.ones((1, 3, 8, 8)))
    assert (layer.weight.shape, layer.bias) == ((4, 3, 3, 3), None)
    assert layer(nd.ones((1, 3, 8, 8))).shape == (1, 4, 4, 4)
    settings = {"kernel": (3, 3), "num_filter": 4, "no_bias": True}
    assert gluon.nn.conv_layers._infer_weight_shape("Convolution", (0, 3, 0, 0), settings)[1] == (4, 3, 3, 3)
    assert gluon.utils._brief_print_list(range(9), 3) == "'0', ..., '7', '8'"
    assert gluon.utils._brief_print_list("ab") == "'a', 'b'"


@pytest.mark.parametrize("kind", [gluon.data.dataloader.Queue, gluon.data.dataloader.SimpleQueue])
def test_the_queues_of_loaders_carry_arrays(kind):
    queue = kind()
    queue.put(nd.arange(2))
    assert queue.get().asnumpy().tolist() == [0, 1]


def test_indexed_records_show_their_index_file(tmp_path):
    paths = tmp_path / "a.idx", tmp_path / "a.rec"
    with mx.recordio.MXIndexedRecordIO(*paths, "w") as writer:
        writer.write_idx(0, b"first")
        writer.fidx.write("7\t0\n")
    with mx.recordio.MXIndexedRecordIO(*paths, "r") as reader:
        reader.fidx.seek(0)
        assert reader.fidx.read() == "0\t0\n7\t0\n"
        assert pickle.loads(pickle.dumps(reader)).read_idx(7) == b"first"
    assert reader.fidx.closed


def test_the_loss_scaler_goes_on_from_a_saved_state():
    weight = gluon.Parameter("weight", shape=(1,))
    weight.initialize()
    scaler = LossScaler()
    scaler._loss_scale, scaler._next_loss_scale, scaler._unskipped, scaler._scale_seq_len = 8.0, 4.0, 1, 3
    scales = []
    for _ in range(2):
        scaler.has_overflow([weight])
        scales.append(scaler.loss_scale)
    assert (scales, scaler._unskipped) == ([4, 8], 0)


def test_f1_offers_its_counts():
    metric = mx.metric.F1(average="micro")
    metric.update([nd.array([1, 0, 1, 0])], [nd.array([[0, 1]] * 4)])
    counts = metric.metrics
    assert (counts.precision, counts.recall, counts.false_positives, counts.total_examples) == (0.5, 1, 2, 4)
    metric.reset_local()
    counts.update_binary_stats(nd.array([1]), nd.array([[1, 0]]))
    assert (counts.recall, counts.global_recall) == pytest.approx((0, 2 / 3))


def test_tensorboard_callback_logs_each_metric(tmp_path, monkeypatch):
    logged = []
    writer = types.SimpleNamespace(add_scalar=lambda *args, global_step: logged.append((*args, global_step)))
    monkeypatch.setitem(sys.modules, "mxboard", types.SimpleNamespace(SummaryWriter=lambda folder: writer))
    accuracy = mx.metric.Accuracy()
    accuracy.update([nd.array([0, 1])], [nd.array([[1, 0], [1, 0]])])
    mx.contrib.tensorboard.LogMetricsCallback(str(tmp_path), "val")(mx.model.BatchEndParam(3, 0, accuracy, None))
    assert logged == [("val-accuracy", 0.5, 3)]


def test_the_first_scheduler_steps_down():
    schedule = importlib.import_module("mxnet.misc").FactorScheduler(2, 0.5)
    assert [schedule(count) for count in (1, 2, 5)] == [0.01, 0.005, 0.0025]


def test_im2rec_can_be_found():
    assert os.path.isfile(mx.test_utils.get_im2rec_path())


def test_the_optimized_symbol_keeps_two_dropouts_apart():
    executor = (sym.Dropout(x, name="a") + sym.Dropout(x, name="b")).simple_bind(mx.cpu(), x=(2, 2))
    assert {"a_output", "b_output"} <= set(executor.get_optimized_symbol().get_internals().list_outputs())


@pytest.mark.parametrize("function", [nd.zeros, sym.zeros, nd.random.uniform, nd.contrib.foreach, mx.io.CSVIter])
def test_functions_can_be_sent_to_a_worker(function):
    assert pickle.loads(pickle.dumps(function)) is function
