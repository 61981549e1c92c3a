"""The hand-written functions of nd and sym, and the small modules around them."""

import ctypes
import threading

import numpy as np
import pytest
import torch

import mxnet as mx
from mxnet import nd

VALUES = np.arange(24, dtype="float32").reshape(2, 3, 4)


@pytest.mark.parametrize(
    ("ours", "numpys"),
    [
        (lambda x: nd.moveaxis(x, [0, 1], [-1, 0]), lambda x: np.moveaxis(x, [0, 1], [-1, 0])),
        (lambda x: nd.concatenate([x, x], axis=1), lambda x: np.concatenate([x, x], 1)),
        (lambda x: nd.split_v2(x, (1, 3), axis=2)[1], lambda x: x[..., 1:3]),
        (lambda x: x.split_v2(2, squeeze_axis=True)[1], lambda x: x[1]),
        (lambda x: nd.histogram(x, 5)[0], lambda x: np.histogram(x, 5)[0]),
        (lambda x: x.slice_assign_scalar(9, (1,), (2,), (1,))[1], lambda x: np.full((3, 4), 9)),
        (lambda x: nd.ndarray.maximum(x, 5), lambda x: np.maximum(x, 5)),
        (lambda x: nd.CachedOp(mx.sym.var("x") * 2)(x), lambda x: x * 2),
    ],
)
def test_functions_agree_with_numpy(ours, numpys):
    np.testing.assert_array_equal(ours(nd.array(VALUES)).asnumpy(), numpys(VALUES))


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite"])
def test_special_values_are_found(name):
    values = [0, 3e38, np.nan, np.inf, -np.inf]
    np.testing.assert_array_equal(getattr(mx.contrib.nd, name)(nd.array(values)).asnumpy(), getattr(np, name)(values))


def test_zipfian_classes_come_as_often_as_expected():
    mx.random.seed(0)
    drawn, expected, expected_of_drawn = nd.contrib.rand_zipfian(nd.arange(5), 20000, 5)
    np.testing.assert_allclose(np.bincount(drawn.asnumpy()), expected.asnumpy(), rtol=0.1)
    np.testing.assert_allclose(expected_of_drawn.asnumpy(), expected.asnumpy()[drawn.asnumpy()])


def test_memory_is_shared_with_torch_and_numpy():
    source = np.zeros(2, "int32")
    array = nd.from_numpy(source)
    torch.from_dlpack(array)[0] = 1
    nd.from_dlpack(array.to_dlpack_for_write())[1] = 2
    assert source.tolist() == [1, 2]
    assert not source.flags.writeable
    with pytest.raises(ValueError, match="contiguous"):
        nd.from_numpy(VALUES.T)


def test_empty_arrays_need_numpy_shapes():
    with pytest.raises(mx.MXNetError, match="np_shape"):
        nd.zeros((0, 2))
    with mx.np_shape():
        assert nd.zeros((0, 2)).shape == (0, 2)
    assert nd.empty(2).dtype is np.float32


def test_numpy_mode_covers_a_decorated_class_and_stays_in_its_thread():
    @mx.use_np
    class Probe:
        @property
        def modes(self):
            seen = []
            thread = threading.Thread(target=lambda: seen.append(mx.is_np_array()))
            thread.start()
            thread.join()
            return mx.is_np_shape(), mx.is_np_array(), *seen

    assert Probe().modes == (True, True, False)
    assert not mx.is_np_shape()


def test_one_context_can_be_seeded_alone():
    def draw(ctx):
        return nd.random.uniform(shape=4, ctx=ctx).asnumpy().tolist()

    mx.random.seed(3)
    assert draw(mx.cpu(0)) != draw(mx.cpu(1))
    for ctx in (mx.cpu(0), mx.cpu(1)):
        mx.random.seed(3, ctx)
    assert draw(mx.cpu(0)) == draw(mx.cpu(1))


def test_the_first_autograd_api():
    (gradient,), loss = mx.contrib.autograd.grad_and_loss(lambda a, b: a * b, argnum=1)(nd.array([2]), nd.array([5]))
    assert (gradient.asscalar(), loss.asscalar()) == (2, 10)


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (lambda: mx.rtc.CudaModule, "CustomOp"),
        (lambda: mx.library.load("ops.so"), "CustomOp"),
        (lambda: mx.rtc.CudaModule(""), "CustomOp"),
        (lambda: mx.base._LIB.MXNDArrayWaitAll(), "no native library"),
        (mx.libinfo.find_lib_path, "CustomOp"),
    ],
)
def test_retired_names_say_what_to_use(use, advice):
    with pytest.raises(mx.MXNetError, match=advice):
        use()


def test_the_tape_can_be_turned_into_a_symbol():
    x, constant = nd.array([[1, 2]]), nd.array([[10]])
    x.attach_grad()
    with mx.autograd.record():
        left, right = x.split(num_outputs=2)
        y = (left - right * constant + x).sum(axis=1)
        written = y + 1
        written[0] = 0
    symbol = mx.sym.load_json(mx.autograd.get_symbol(y).tojson())
    assert symbol.list_arguments() == ["var0", "var1"]
    assert symbol.eval(var0=nd.array([[3, 1]]), var1=nd.array([[2]]))[0].asscalar() == 6
    with pytest.raises(mx.MXNetError, match="assignment"):
        mx.autograd.get_symbol(written)


@pytest.mark.parametrize(("written_in_numpy_mode", "shape"), [(False, (2, -1)), (True, (2, 0))])
def test_a_graph_file_says_what_a_size_of_0_means(written_in_numpy_mode, shape):
    with mx.np_shape(written_in_numpy_mode):
        text = mx.sym.var("x", shape=(2, 0)).tojson()
    with mx.np_shape():
        assert mx.sym.load_json(text).infer_shape_partial()[0] == [shape]


def test_a_monitor_callback_may_treat_its_array_as_a_handle():
    seen = {}

    def callback(name, array):
        seen[name] = mx.nd.NDArray(ctypes.cast(array, mx.base.NDArrayHandle), writable=False).asnumpy().tolist()

    executor = mx.sym.square(mx.sym.var("x"), name="y").bind(mx.cpu(), [mx.nd.array([2, 3])])
    executor.set_monitor_callback(callback)
    executor.forward()
    assert seen == {b"y_output": [4, 9]}


def test_a_handle_shares_memory_only_while_its_array_lives():
    array = mx.nd.zeros(2)
    mx.nd.NDArray(array.handle)[0] = 1
    mx.nd.NDArray(array.handle, writable=False)[1] = 1
    assert array.asnumpy().tolist() == [1, 0]
    with pytest.raises(TypeError, match="live array"):
        mx.nd.NDArray(ctypes.c_void_p(8))


@pytest.mark.parametrize(("switch", "operators"), [("1", ["_plus", "_mul"]), ("0", ["_plus", "_plus", "_mul"])])
def test_the_optimized_symbol_shows_merged_subexpressions(monkeypatch, switch, operators):
    monkeypatch.setenv("MXNET_ELIMINATE_COMMON_EXPR", switch)
    x = mx.sym.var("x")
    optimized = ((x + x) * (x + x)).simple_bind(mx.cpu(), x=(2,)).get_optimized_symbol()
    assert [each.name.rstrip("0123456789") for each in optimized.get_internals()] == ["x", *operators]
    assert mx.sym.load_json(optimized.tojson()).eval(x=mx.nd.array([1, 2]))[0].asnumpy().tolist() == [4, 16]
