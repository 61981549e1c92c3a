"""The functions of mx.np against NumPy's own, in every way that they can run."""

import pickle

import numpy as onp
import pytest

import mxnet as mx
from mxnet import autograd, gluon, np, npx
from numpy_mode.expressions import EXPRESSIONS, evaluate, inputs

pytestmark = pytest.mark.filterwarnings("ignore:.*does not use its input", "ignore:The export of")


class Expression(gluon.HybridBlock):
    def __init__(self, text):
        super().__init__()
        self.text = text

    def hybrid_forward(self, F, a, b, v, i):
        return evaluate(self.text, F.np, a=a, b=b, v=v, i=i)


def check(function, expression, seed):
    given = inputs(seed)
    got = function(*map(np.array, given.values()))
    for ours, theirs in zip(got if isinstance(got, list) else [got], evaluate(expression, onp, **given), strict=True):
        assert type(ours) is np.ndarray
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        onp.testing.assert_allclose(ours.asnumpy(), theirs, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_eager_hybridized_and_exported_agree_with_numpy(expression, tmp_path):
    block = Expression(expression)
    check(block, expression, 0)
    block.hybridize(strict=True)
    for seed in (0, 1):  # the first call traces, and the second replays
        check(block, expression, seed)
    graph, constants = block.export(tmp_path / "model")
    check(gluon.SymbolBlock.imports(graph, [f"data{n}" for n in range(4)], constants), expression, 2)


def test_numpys_functions_run_ours_and_keep_the_gradient():
    x = np.array([1, 2, 3])
    x.attach_grad()
    with autograd.record():
        y = onp.sum(onp.square(onp.concatenate([x, onp.float32(2) * x])))
    y.backward()
    assert x.grad.tolist() == [10, 20, 30]


def test_numpy_computes_what_we_lack():
    x = np.array([[3, 1], [2, 6]])
    assert onp.median(x) == 2.5
    assert type(np.cov(x)) is type(onp.triu(x)) is type(onp.add.reduce(x)) is np.ndarray
    assert onp.argmax(x, 1, keepdims=True).tolist() == [[0], [1]]  # ours lacks this keyword
    assert type(onp.linalg.eigh(x)) is type(onp.linalg.eigh(x.asnumpy()))
    assert np.allclose(x, x) is True
    assert np.linalg.matrix_power(x, 2).tolist() == [[11, 9], [18, 38]]


def test_numpy_writes_where_it_is_told_to():
    x, plain = np.zeros((2, 2)), onp.ones(2)
    onp.fill_diagonal(x, 4)
    assert x.tolist() == [[4, 0], [0, 4]]
    assert onp.triu(x).shape == (2, 2) and onp.floor_divide(x, 3, out=x) is x
    plain += x[0]
    assert type(plain) is onp.ndarray and plain.tolist() == [2, 1]


def test_a_borrowed_function_does_not_silently_cut_the_gradient():
    x = np.ones(3)
    x.attach_grad()
    with autograd.record():
        assert np.count_nonzero(x) == np.nanmax(x.detach()) * 3
        with pytest.raises(ValueError, match="no gradient"):
            np.nanmax(x)


def test_the_financial_functions():
    # A loan of 1000 at 10% over two periods has payments of 576.19, of which the first has 100 of interest.
    payment = -1000 * 0.1 * 1.21 / 0.21
    assert np.pv(0.1, 2, payment) == pytest.approx(1000)
    assert np.rate(2, payment, 1000, 0) == pytest.approx(0.1)
    assert np.ppmt(0.1, [1, 2], 2, 1000).tolist() == pytest.approx([payment + 100, -1100 - payment])
    assert np.ppmt(0.1, [1, 2], 2, 1000, when="begin").tolist() == pytest.approx([payment / 1.1, -1000 - payment / 1.1])
    assert np.npv(0.1, [-100, 110, 121]) == pytest.approx(100)
    assert np.mirr([-100, 0, 121], 0.3, 0.2) == pytest.approx(0.1)


@pytest.mark.parametrize(
    "call",
    [
        lambda: np.zeros(2, order="F"),
        lambda: np.exp(np.ones(2), where=False),
        lambda: np.histogram(np.ones(2), density=True),
        lambda: np.pad(np.ones(2), 1, "reflect", reflect_type="odd"),
        lambda: np.ones(2).astype("int8", casting="safe"),
    ],
)
def test_options_that_mxnet_lacked_are_refused(call):
    with pytest.raises(NotImplementedError):
        call()


def test_plain_symbols_have_mxnets_operators():
    x = mx.sym.var("x").as_np_ndarray()
    y = mx.sym.npx.relu((x[:, 0] + mx.sym.np.ones(2)).sum() * 2)
    used = [node.op for node in y._graph.operators]
    assert used == ["slice", "_npx_reshape", "_npi_ones", "_npi_add", "_np_sum", "_npi_multiply_scalar", "_npx_relu"]
    assert pickle.loads(pickle.dumps(y)).eval(x=np.ones((2, 3)))[0].asnumpy() == 8


def test_samplers_follow_the_seed_and_broadcast():
    def draws():
        npx.random.seed(3)
        rows = np.arange(6).reshape(3, 2)
        np.random.shuffle(rows)
        return [
            rows,
            np.random.beta(np.ones(2), np.ones((3, 1))),
            np.random.choice(rows, 3, replace=False),
            np.random.randint(5, size=(3, 2)),
            npx.random.normal_n(np.zeros(2), 1, 3),
            np.random.multivariate_normal(np.zeros(2), np.eye(2), 3),
        ]

    for first, second in zip(draws(), draws()):
        assert first.shape == (3, 2) and first.tolist() == second.tolist()


def test_compound_samplers_have_their_moments():
    mx.random.seed(0)
    cov = [[2, 1], [1, 1]]
    vectors = np.random.multivariate_normal(np.array([1, -1]), np.array(cov), 20000).asnumpy()
    onp.testing.assert_allclose(vectors.mean(0), [1, -1], atol=0.05)
    onp.testing.assert_allclose(onp.cov(vectors.T), cov, atol=0.1)
    assert float(np.random.beta(1, 3, 20000).mean()) == pytest.approx(0.25, abs=0.01)
    assert float(np.random.chisquare(3, 20000).mean()) == pytest.approx(3, abs=0.1)
    assert float(np.random.lognormal(0, 0.5, 20000).mean()) == pytest.approx(onp.exp(0.125), abs=0.02)
    counts = np.random.multinomial(100000, [0.1, 0.2, 0.3, 0, 0.4]).asnumpy()
    assert counts.sum() == 100000
    onp.testing.assert_allclose(counts / 100000, [0.1, 0.2, 0.3, 0, 0.4], atol=0.01)


def test_a_sample_has_a_gradient_for_its_parameters():
    loc, scale = np.ones(3), np.full(3, 2)
    for each in (loc, scale):
        each.attach_grad()
    with autograd.record():
        sample = np.random.normal(loc, scale)
    sample.backward()
    assert loc.grad.tolist() == [1, 1, 1]
    onp.testing.assert_allclose(scale.grad.asnumpy(), (sample.asnumpy() - 1) / 2, atol=1e-6)


def test_the_custom_nodes_of_mxnets_files_run():
    def run(op_type, *arrays, **attrs):
        return mx.nd.Custom(*arrays, op_type=f"{op_type}_fallback", **attrs)

    assert run("resize", np.arange(3), new_shape="(2, 2)").tolist() == [[0, 1], [2, 0]]
    assert run("unravel_index", np.array([5], "int32"), shape="(3, 4)").tolist() == [[1], [1]]
    like = run("empty_like", np.ones(3), dtype="int8", order="C", subok="False", shape="None")
    assert (like.shape, like.dtype) == ((3,), "int8")
    assert run("mvn", np.full(2, 5), np.eye(2) * 1e-12, size="3").round().tolist() == [[5, 5]] * 3
