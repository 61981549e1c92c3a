"""Each checker passes what is right and, above all, fails what is wrong."""

import bz2
import gzip
from contextlib import nullcontext

import numpy as np
import pytest

import mxnet as mx
from mxnet import test_utils as tu

X = mx.sym.var("x")
POINT = np.array([1.0, 2.0], "float32")
BINDINGS = [{"ctx": mx.cpu(), "x": (3,), "type_dict": {"x": dtype}} for dtype in ("float32", "float64")]
QUARTERS = tu.gen_buckets_probs_with_ppf(lambda p: p, 4)

# Each is right for k = 1 alone.
CHECKS = {
    "equal": lambda k: tu.assert_almost_equal(mx.nd.array(POINT) * k, POINT),
    "with errors": lambda k: tu.assert_almost_equal_with_err([9, k, 1], [1, 1, 1], etol=0.4),
    "ignoring NaN": lambda k: tu.assert_almost_equal_ignore_nan([np.nan, k], [1.0, 1.0]),
    "tuples": lambda k: tu.compare_ndarray_tuple((None, (POINT * k,)), (None, (POINT,))),
    "forward": lambda k: tu.check_symbolic_forward(X * k, [POINT], [POINT]),
    "backward": lambda k: tu.check_symbolic_backward(X * k, [POINT], [POINT], [POINT], grad_req="add"),
    "numeric": lambda k: tu.check_numeric_gradient(mx.sym.contrib.gradientmultiplier(X, k), [POINT], rtol=1e-2),
    "consistent outputs": lambda k: tu.check_consistency([X.exp(), X.exp() * k], BINDINGS),
    "consistent gradients": lambda k: tu.check_consistency(
        [mx.sym.contrib.gradientmultiplier(X, each, name="y") for each in (1, k)], BINDINGS
    ),
    "optimizers": lambda k: tu.compare_optimizer(
        *(mx.optimizer.SGD(learning_rate=rate, momentum=0.9) for rate in (1, k)), (3, 2), "float32"
    ),
    "generator": lambda k: tu.verify_generator(lambda n: np.random.rand(n) ** k, *QUARTERS, nsamples=2000),
    "hybridized": lambda k: tu.check_gluon_hybridize_consistency(
        lambda: mx.gluon.nn.HybridLambda(lambda F, x: x * (k if F is mx.sym else 1)), [mx.nd.ones(2)], np.copy
    ),
}


@pytest.mark.parametrize("k", [1, 2])
@pytest.mark.parametrize("name", CHECKS)
def test_checkers(name, k):
    np.random.seed(0)
    with nullcontext() if k == 1 else pytest.raises(AssertionError):
        CHECKS[name](k)


def test_same_array_tells_views_from_copies():
    array = mx.nd.arange(4)
    assert tu.same_array(array, array[:])
    assert not tu.same_array(array, array.copy())
    assert array.asnumpy().tolist() == [0, 1, 2, 3]


def test_files_that_are_there_are_read_without_a_download(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MXNET_GLUON_REPO", tmp_path.as_uri())
    for part in ("train", "t10k"):
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + b"\xff" * 784))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + b"\x07"))
    mnist = tu.get_mnist()
    assert (mnist["test_data"].shape, mnist["train_data"].min(), mnist["train_label"].tolist()) == (
        (1, 1, 28, 28),
        1,
        [7],
    )
    (tmp_path / "a.bz2").write_bytes(bz2.compress(b"text"))
    tu.get_bz2_data(".", "a", (tmp_path / "absent").as_uri(), "a.bz2")
    assert (tmp_path / "a").read_text() == "text"


def test_a_random_csr_matrix_is_never_dense():
    matrix = mx.test_utils.rand_ndarray((1000, 10**9), "csr", density=1e-9)
    matrix.check_format()
    assert matrix.data.size == 1000


def test_rows_of_a_power_law_matrix_double():
    matrix = mx.test_utils.rand_ndarray((6, 5), "csr", density=0.5, distribution="powerlaw")
    assert (matrix.indptr.asnumpy().tolist(), matrix.indices.asnumpy()[:4].tolist()) == (
        [0, 1, 3, 7, 12, 15, 15],
        [0, 0, 1, 0],
    )
