"""Operators written in Python."""

import signal

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd
from operators import modes
from operators.rows import Case, Cases, array


class Scale(mx.operator.CustomOp):
    """Gives ``factor * data * weight`` and the number of its own calls, and adds 1 to its state."""

    def __init__(self, factor):
        self.factor, self.calls = factor, 0

    def forward(self, is_train, req, in_data, out_data, aux):
        self.calls += 1
        self.data = in_data[0].asnumpy()
        if np.isnan(self.data).any():
            raise ValueError("no NaN, please")
        self.assign(out_data[0], req[0], self.factor * self.data * in_data[1].asnumpy())
        out_data[1][:] = self.calls
        aux[0][:] += 1

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], self.factor * out_grad[0] * in_data[1])
        self.assign(in_grad[1], req[1], (self.factor * out_grad[0] * nd.array(self.data)).sum(axis=0))


@mx.operator.register("scale")
class ScaleProp(mx.operator.CustomOpProp):
    def __init__(self, factor="1"):
        super().__init__()
        assert isinstance(factor, str)
        self.factor = float(factor)

    def list_arguments(self):
        return ["data", "weight"]

    def list_outputs(self):
        return ["scaled", "calls"]

    def list_auxiliary_states(self):
        return ["count"]

    def infer_shape(self, in_shape):
        return [in_shape[0], in_shape[0][1:]], [in_shape[0], [1]], [[1]]

    def create_operator(self, ctx, in_shapes, in_dtypes):
        return Scale(self.factor)


@pytest.mark.parametrize("mode", modes.MODES, ids=lambda mode: mode.__name__)
def test_outputs_gradients_and_states(mode):
    (row,) = Cases("Custom", Case("scales", (2, 3), (3,), array([0]), op_type="scale", factor=2).training())
    data, weight, _ = row.inputs.values()
    run = mode(row)
    for _ in range(2):
        outputs, gradients, inputs = run(True)
        head = row.head_gradient(0, outputs[0])
        np.testing.assert_allclose(outputs[0], 2 * data * weight, rtol=1e-6)
        np.testing.assert_allclose(gradients["in0"], 2 * head * weight, rtol=1e-6)
        np.testing.assert_allclose(gradients["in1"], (2 * head * data).sum(0), rtol=1e-5)
        assert inputs["in2"].tolist() == [1]


def test_a_symbol_names_and_sizes_what_is_missing():
    symbol = mx.sym.Custom(data=mx.sym.var("x"), op_type="scale", name="s")
    assert symbol.list_arguments() + symbol.list_auxiliary_states() == ["x", "s_weight", "s_count"]
    assert symbol.list_outputs() == ["s_scaled", "s_calls"]
    assert symbol.infer_shape(x=(4, 3)) == ([(4, 3), (3,)], [(4, 3), (1,)], [(1,)])


def test_an_executor_keeps_its_operator():
    symbol = mx.sym.Custom(mx.sym.var("x"), op_type="scale")
    first, second = (symbol.simple_bind(mx.cpu(), x=(1, 1)) for _ in range(2))
    assert [executor.forward()[1].asscalar() for executor in (first, first, second)] == [1, 2, 1]


def test_each_eager_call_remembers_its_own_forward():
    weight = nd.ones(1)
    weight.attach_grad()
    with autograd.record():
        first, _ = (nd.Custom(nd.array([[x]]), weight, nd.zeros(1), op_type="scale")[0] for x in (3, 5))
    first.backward()
    assert weight.grad.asscalar() == 3


def test_errors_are_explained():
    with pytest.raises(mx.MXNetError, match="Did you mean 'scale'"):
        nd.Custom(nd.ones(1), op_type="scael")
    with pytest.raises(mx.MXNetError, match=r"weight is \(2,\), but must be \(3,\)"):
        nd.Custom(nd.ones((1, 3)), nd.ones(2), nd.zeros(1), op_type="scale")
    with pytest.raises(mx.MXNetError, match="no NaN") as caught:
        nd.Custom(nd.array([[np.nan]]), nd.ones(1), nd.zeros(1), op_type="scale")
    assert isinstance(caught.value.__cause__, ValueError)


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
