"""Backward graphs give what torch's tape gives for the same code run eagerly."""

import gc
import os
import warnings
import weakref

import numpy as np
import pytest
from hypothesis import HealthCheck, event, given, seed, settings
from hypothesis import strategies as st

import mxnet as mx
from mxnet import autograd, gluon, nd
from reglue.array import tape
from reglue.compile import steps as stepping
from reglue.passes import buffers

SHAPES = [(4, 4), (4, 1), (4,), (1, 1), (2, 4, 4), (2, 1, 4)]
WEIGHT, BIAS, INDEX = range(3)
STEPS = {
    "add": lambda F, a, b, _: a + b,
    "subtract": lambda F, a, b, _: a - b,
    "multiply": lambda F, a, b, _: a * b,
    "divide": lambda F, a, b, _: a / (F.square(b) + 1),
    "add_n": lambda F, a, b, _: F.add_n(a, a * 3, a),
    "scale": lambda F, a, b, _: -a * 0.5 / 3,
    "tiny scale": lambda F, a, b, _: (a * 1e-9) * 1e9,
    "zero scale": lambda F, a, b, _: a * 0 + b,
    "complement": lambda F, a, b, _: 1 - a,
    "roots": lambda F, a, b, _: F.log(F.sqrt(F.exp(F.tanh(a))) + 1),
    "relu": lambda F, a, b, _: F.relu(a),
    "sigmoid": lambda F, a, b, _: F.Activation(a + b, act_type="sigmoid"),
    "softrelu": lambda F, a, b, _: F.Activation(a, act_type="softrelu"),
    "softmax": lambda F, a, b, _: F.softmax(a, axis=0),
    "pick": lambda F, a, b, extra: F.pick(F.log_softmax(a * extra[WEIGHT].sum(axis=0)), F.zeros_like(a.sum(axis=-1))),
    "sum": lambda F, a, b, _: a.sum(axis=-1, keepdims=True),
    "mean": lambda F, a, b, _: a.mean(axis=0),
    "total": lambda F, a, b, _: a.sum(),
    "transpose": lambda F, a, b, _: F.transpose(F.transpose(a) * 2 + 1),
    "reshape": lambda F, a, b, _: F.reshape_like(F.tanh(a.reshape(-1)), a),
    "split": lambda F, a, b, extra: F.split(a * extra[BIAS], num_outputs=4, axis=-1)[2],
    "join": lambda F, a, b, _: F.stack(*F.split(F.concat(a, F.tanh(a), dim=0), num_outputs=2, axis=0)).mean(axis=0),
    "dense": lambda F, a, b, extra: F.FullyConnected(a + extra[BIAS], *extra[:2], num_hidden=4, flatten=False),
    "derived weight": lambda F, a, b, extra: F.FullyConnected(
        a + extra[BIAS], F.tanh(extra[WEIGHT]), num_hidden=4, no_bias=True, flatten=False
    ),
    "lookup": lambda F, a, b, extra: a * F.Embedding(extra[INDEX], extra[WEIGHT], input_dim=4, output_dim=4),
    "dot": lambda F, a, b, extra: F.dot(extra[WEIGHT], (a + extra[BIAS]).reshape((-1, 4)), True, True),
    "batch_dot": lambda F, a, b, _: F.batch_dot(
        (both := a + b).reshape((1, -1, 1)), both.reshape((1, -1, 1)), False, True
    ),
    "gelu": lambda F, a, b, _: F.LeakyReLU(a, act_type="gelu") - F.LeakyReLU(b, slope=0.1) * 3,
    "warm softmax": lambda F, a, b, _: F.log_softmax(a, temperature=2),
    "repeat": lambda F, a, b, _: F.broadcast_to(a.sum().reshape((1, 1)), shape=(4, 4)) * b,
    "squared error": lambda F, a, b, _: F.square(a - F.tanh(a * 2)),
    "no rule": lambda F, a, b, _: F.sin(a),
    "stop": lambda F, a, b, _: a + F.BlockGrad(b),
}
pytestmark = pytest.mark.usefixtures("device")
positions = st.integers(0, 30)


def outcome(block, shapes, tracked, used, order):
    """The outputs, then the gradients. A gradient that backward never reached keeps its 7."""
    stream = np.random.RandomState(0)
    arrays = [nd.array(stream.uniform(-1, 1, shape), dtype="float64") for shape in [(4, 4), (4,), *shapes]]
    variables = [array for array, wanted in zip(arrays, tracked) if wanted] or arrays[:1]
    for array in variables:
        array.attach_grad()
        array.grad[:] = 7
    with autograd.record():
        outputs = block(*arrays[:2], nd.array([2, 0, 2, 9]), *arrays[2:])
        heads = [y for y in outputs[-max(used, 1) :] if y._tape is not None]
        if used:  # otherwise backward starts at the block's own output, which may be a link
            heads = [y * nd.array(stream.rand(*y.shape), dtype=y.dtype) for y in heads]
        if heads and order == 2:
            heads = [nd.square(each) for each in autograd.grad(heads, variables, create_graph=True)]
    if heads:
        autograd.backward(heads)
    return [each.asnumpy() for each in (*outputs, *(array.grad for array in variables))]


def fused_steps(block):
    plans = (plan for replay in block._compiler for plan in replay.recording.program.plans.values())
    return [node for plan in plans for node in plan.emitted.graph.operators if node.op == "_step"]


@seed(0)
@settings(
    max_examples=int(os.environ.get("REGLUE_EXAMPLES", "200")),
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(st.tuples(st.sampled_from(sorted(STEPS)), positions, positions), min_size=2, max_size=10),
    st.lists(st.sampled_from(SHAPES), min_size=3, max_size=3),
    st.lists(st.booleans(), min_size=5, max_size=5),
    st.lists(positions, max_size=2),
    st.integers(0, 3),
    st.sampled_from([1, 1, 2]),
    st.booleans(),
)
def test_random_runs_of_operators(steps, shapes, tracked, more_outputs, used, order, as_if_large):
    def forward(F, *arrays):
        values = list(arrays[3:])
        for name, a, b in steps:
            values.append(STEPS[name](F, values[-1 - a % 3], values[b % len(values)], arrays[:3]))
        return [values[-1], *(values[3 + position % len(steps)] for position in more_outputs)]

    block = gluon.nn.HybridLambda(forward)
    try:
        want = outcome(block, shapes, tracked, used, order)
    except mx.MXNetError:
        event("the shapes do not fit")
        return
    block.hybridize()
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        if as_if_large:
            patch.setattr(buffers, "LARGE", 1)
            patch.setattr(stepping, "LARGE", 1)
        warnings.simplefilter("ignore")  # of unused inputs
        for _ in range(2):
            for got, expected in zip(outcome(block, shapes, tracked, used, order), want, strict=True):
                np.testing.assert_allclose(got, expected, rtol=1e-7, atol=1e-9)
    event(f"fused steps: {min(len(fused_steps(block)), 2)}")


def planned(block, *inputs):
    block.initialize()
    block.hybridize()
    for _ in range(2):
        with autograd.record():
            output = block(*inputs)
    return output


def test_a_layer_that_is_used_at_every_step_gets_one_product_for_its_gradient():
    class Unrolled(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = gluon.rnn.LSTMCell(3)

        def hybrid_forward(self, F, x):
            return self.cell.unroll(6, x, merge_outputs=True)[0]

    block = Unrolled()
    planned(block, nd.ones((2, 6, 4)))
    (step,) = fused_steps(block)
    assert [
        node.values.transpose_a for node in step.values.code.backward_code.graph.operators if node.op == "dot"
    ].count(True) == 2


def perceptron():
    block = gluon.nn.HybridSequential()
    block.add(gluon.nn.Dense(256, "tanh"), gluon.nn.Dense(1))
    return block, nd.random.uniform(shape=(3, 200))


def test_backward_frees_a_fused_step_unless_it_is_retained():
    block, x = perceptron()
    y = planned(block, x)
    with autograd.record():
        first, second, third = y * 1, y * 2, y * 3
    first.backward(retain_graph=True)
    once = block[0].weight.grad().asnumpy()
    second.backward()
    np.testing.assert_allclose(block[0].weight.grad().asnumpy(), 2 * once, rtol=1e-6)
    with pytest.raises(mx.MXNetError, match="retain_graph"):
        third.backward()
    x.attach_grad()
    with autograd.record():
        product = x[:, :1] * y  # y is a constant by now
    product.backward()
    np.testing.assert_array_equal(x.grad[:, :1].asnumpy(), y.asnumpy())


@pytest.mark.parametrize(
    "view_of",
    [lambda array: array, lambda array: array.reshape(-1), lambda array: nd.from_dlpack(array.to_dlpack_for_read())],
)
def test_whatever_sees_a_gradient_buffer_sees_the_next_gradient(view_of):
    block, x = perceptron()
    planned(block, x).backward()
    first, view = block[0].weight.grad().asnumpy(), view_of(block[0].weight.grad())
    with autograd.record():
        y = block(x) * 2
    y.backward()
    np.testing.assert_allclose(view.asnumpy().ravel(), 2 * first.ravel(), rtol=1e-6)


@pytest.mark.parametrize("kept_as", [lambda array: array, lambda array: array.reshape(-1), nd.NDArray.detach])
def test_gradient_that_its_maker_keeps_is_copied(kept_as):
    kept = []

    class Keeping(autograd.Function):
        def forward(self, x):
            return x + 0

        def backward(self, head):
            kept.append(kept_as(gradient := head * 3))
            return gradient

    x, head = nd.zeros(2**16), nd.ones(2**16)
    x.attach_grad()
    for function in (Keeping(), lambda x: x + 1):
        with autograd.record():
            y = function(x)
        y.backward(head)
        x.grad[:] = 0
    assert (kept[0] == 3).asnumpy().all() and (head == 1).asnumpy().all()


def squashed(F, a, b):
    return F.tanh(F.exp(F.tanh(a * b + a) * 2) * b)


def test_a_step_writes_gradients_straight_to_their_buffers():
    block, x = perceptron()
    y, by_tape = planned(block, x), []
    tape.place_of(y)
    block[0].weight.data()._tape.register_hook(by_tape.append)
    y.backward()
    assert by_tape == [None] and block[0].weight.grad().asnumpy().any()


@pytest.mark.parametrize(
    "use",
    [
        lambda f, x: (f(x, x * 2) + f(x * 3, x) * x.sin(), None),
        lambda f, x: (f(x, x), None),
        lambda f, x: (f(x, x.grad), None),
        lambda f, x: (f(x, x * x.grad.reshape(-1)), None),
        lambda f, x: (f(x, nd.ones(4, dtype="float64")) + x.sin(), x.grad),
    ],
    ids=["by several ways", "twice", "with its buffer", "with a view of its buffer", "its buffer as the head gradient"],
)
@pytest.mark.parametrize("grad_req", ["write", "add"])
def test_a_variable_gets_its_whole_gradient_however_it_is_used(use, grad_req):
    found = []
    for active in (False, True):
        block, x = gluon.nn.HybridLambda(squashed), nd.array([0.1, -0.2, 0.3, 0.4], dtype="float64")
        block.hybridize(active)
        x.attach_grad(grad_req)
        for _ in range(3):
            x.grad[:] = 0.5
            with autograd.record():
                y, head = use(block, x)
            y.backward(head)
        found.append(x.grad.asnumpy())
    np.testing.assert_allclose(*found, rtol=1e-10)


def test_a_step_keeps_nothing_alive():
    block, x = gluon.nn.HybridLambda(lambda F, x: F.tanh(squashed(F, x, x)).reshape((2, 2))), nd.ones(4)
    x.attach_grad()
    gc.disable()
    try:
        y = planned(block, x)
        kept = [weakref.ref(each) for each in tape.place_of(y).grad_fn.kept]
        del y
        assert kept and not any(each() is not None for each in kept)
    finally:
        gc.enable()


def test_explain_shows_the_backward_graph():
    block, x = perceptron()
    planned(block, x).backward()
    assert "def backward(" in (text := mx.debug.explain(block)) and "activation_gradient" in text


def test_gradient_buffer_stays_writable_after_a_second_derivative_of_zero():
    x = nd.ones(2**16)
    x.attach_grad()
    with autograd.record():
        (slope,) = autograd.grad(x.abs(), [x], create_graph=True)
    slope.backward()
    x.grad[:] += 1
    assert (x.grad == 1).asnumpy().all()


def test_two_variables_never_share_the_memory_of_their_gradients():
    block = gluon.nn.HybridLambda(lambda F, a, b: F.tanh(a + b) * 2)
    a, b = nd.zeros(2**16), nd.zeros(2**16)
    a.attach_grad()
    b.attach_grad()
    planned(block, a, b).backward()
    a.grad[:] = 0
    assert (b.grad == 2).asnumpy().all()
