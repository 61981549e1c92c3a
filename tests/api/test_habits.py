"""What MXNet programs relied on, beyond the documented interface."""

import copy
import importlib
import os
import signal
import sys
import tempfile
from types import SimpleNamespace

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon, nd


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


def test_early_array_methods():
    array = nd.empty((3, 2))
    array._sync_copyfrom(np.arange(6).reshape(3, 2))
    array._slice(0, 2)._at(1)[:] = 9
    assert array.asnumpy().tolist() == [[0, 1], [9, 9], [4, 5]]
    assert nd._DTYPE_MX_TO_NP[nd._DTYPE_NP_TO_MX[np.int32]] is np.int32


def test_callbacks_see_the_arguments_of_fit_and_the_speedometers_state():
    seen, meter = [], mx.callback.Speedometer(2)
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    )
    callbacks = [lambda param: seen.append((param.locals["num_epoch"], meter.init, meter.last_count)), meter]
    module.fit(mx.io.NDArrayIter(np.ones((6, 2)), np.ones(6), 2), num_epoch=1, batch_end_callback=callbacks)
    assert seen == [(1, False, 0), (1, True, 0), (1, True, 1)]


def test_clearing_the_cached_graph_traces_again(monkeypatch):
    monkeypatch.setenv("FACTOR", "2")  # which no guard watches
    net = gluon.nn.HybridLambda(lambda F, x: x * int(os.getenv("FACTOR")))
    net.hybridize()
    net(nd.ones(1))
    monkeypatch.setenv("FACTOR", "3")
    assert net(nd.ones(1)).asscalar() == 2
    net._cached_graph = ()
    assert net(nd.ones(1)).asscalar() == 3


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: gluon.nn.Dense(2, activaton="relu"), "Dense .* 'activaton'. Did you mean 'activation'"),
        (lambda: mx.optimizer.create("adam", learningrate=1), "Adam .* Did you mean 'learning_rate'"),
    ],
)
def test_a_misspelt_keyword_gets_the_nearest(make, says):
    with pytest.raises(TypeError, match=says):
        make()


def test_the_summary_has_no_row_for_a_label(capsys):
    mx.viz.print_summary(mx.sym.SoftmaxOutput(mx.sym.var("data"), name="softmax"), {"data": (1, 3)})
    text = capsys.readouterr().out
    assert "data(null)" in text
    assert "softmax_label" not in text


def test_an_error_in_a_notebook_names_the_cell(monkeypatch):
    compiler = SimpleNamespace(format_code_name={"123.py": ["Cell", "In[4]"]}.get)
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(compile=compiler)))
    with pytest.raises(mx.MXNetError, match=r"at +Cell In\[4\], line 2 "):
        exec(compile("\nnd.ones(2) + nd.ones(3)", "123.py", "exec"))


@pytest.mark.parametrize(
    ("function", "gradient"),
    [
        (lambda F, x: x * F.array([2, 3]), [2, 3]),
        (lambda F, x: x * copy.copy(x), [2, 4]),
        (lambda F, x: x * copy.deepcopy(x), [1, 2]),
    ],
)
@pytest.mark.parametrize("hybridized", [False, True])
def test_what_only_arrays_could_do_works_in_a_trace(function, gradient, hybridized):
    net = gluon.nn.HybridLambda(function)
    net.hybridize(hybridized, strict=True)
    for x in (nd.array([5, 7]), nd.array([1, 2])):
        x.attach_grad()
        with mx.autograd.record():
            net(x).backward()
    assert x.grad.asnumpy().tolist() == gradient
    assert not hasattr(mx.sym, "array")


def test_a_save_is_seen_through_a_temporary_file_that_is_open(tmp_path):
    with tempfile.NamedTemporaryFile(dir=tmp_path) as file:
        nd.save(file.name, [nd.array([1, 2])])
        assert nd.load_frombuffer(file.read())[0].asnumpy().tolist() == [1, 2]
    assert not list(tmp_path.iterdir())


def test_detect_nan_around_backward_alone():
    x = nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        y = nd.sqrt(x) * x
    with pytest.raises(mx.MXNetError, match=r"(?s)gradient of a variable has NaN.*forward pass"), mx.debug.detect_nan():
        y.backward()


def _convolve_doubles():
    nd.Convolution(nd.ones((1, 1, 1), dtype="float64"), nd.ones((1, 1, 1)), kernel=1, num_filter=1, no_bias=True)


@pytest.mark.parametrize(
    ("mistake", "says"),
    [
        (lambda: gluon.nn.Dense(5 / 2), "Divide sizes with //"),
        (lambda: mx.debug.check(gluon.nn.Sequential(), nd.ones(1)), "needs a HybridBlock, but this is a Sequential"),
        (_convolve_doubles, r"Convert the float64 one with \.astype\('float32'\)"),
        (lambda: list(gluon.data.DataLoader([nd.ones(2), nd.ones(3)], 2, num_workers=1)), r"at .*test_habits\.py"),
    ],
)
def test_everyday_mistakes_are_explained(mistake, says):
    with pytest.raises(mx.MXNetError, match=says):
        mistake()


def test_a_whole_float_is_a_size():
    layer = gluon.nn.Dense(1, in_units=4 / 2, weight_initializer="ones")
    layer.initialize()
    assert layer(nd.ones((1, 2))).asscalar() == 2


@pytest.mark.parametrize(("base", "kind"), [(mx.operator.NumpyOp, np.ndarray), (mx.operator.NDArrayOp, nd.NDArray)])
def test_the_earliest_python_operators(base, kind):
    class Residual(base):
        def list_arguments(self):
            return ["data", "label"]

        def infer_shape(self, in_shape):
            return [in_shape[0], in_shape[0]], [in_shape[0]]

        def forward(self, in_data, out_data):
            assert isinstance(in_data[0], kind)
            out_data[0][:] = in_data[0] * 2

        def backward(self, out_grad, in_data, out_data, in_grad):
            in_grad[0][:] = out_data[0] - in_data[1]

    operator = Residual(need_top_grad=False)
    executor = operator(data=mx.sym.var("data"), name="head").simple_bind(mx.cpu(), data=(2,))
    assert executor.forward(True, data=nd.array([1, 2]), head_label=nd.array([5, 3]))[0].asnumpy().tolist() == [2, 4]
    executor.backward()
    assert executor.grad_dict["data"].asnumpy().tolist() == [-3, 1]


@pytest.mark.parametrize("hybridized", [False, True])
def test_what_a_signal_handler_raises_during_an_operator_keeps_its_type(hybridized):
    class Interrupted(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            if in_data[0].asscalar():
                signal.raise_signal(signal.SIGINT)

    @mx.operator.register("interrupted")
    class Described(mx.operator.CustomOpProp):
        def create_operator(self, ctx, in_shapes, in_dtypes):
            return Interrupted()

    def give_up(number, frame):
        raise TimeoutError

    net = gluon.nn.HybridLambda(lambda F, x: F.Custom(x, op_type="interrupted"))
    net.hybridize(hybridized)
    net(nd.zeros(1))
    previous = signal.signal(signal.SIGINT, give_up)
    try:
        with pytest.raises(TimeoutError):
            net(nd.ones(1))
    finally:
        signal.signal(signal.SIGINT, previous)
