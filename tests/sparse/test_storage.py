"""Sparse arrays are made, copied and refused as documented, and cost what they store."""

import copy
import pickle
import warnings

import numpy as np
import pytest
import scipy.sparse
import torch

import mxnet as mx
from mxnet import autograd, gluon, nd
from reglue.array import sparse as storage
from sparse.scenarios import dense, matrix

HUGE = 10**12  # rows: any dense copy fails to allocate
each_stype = pytest.mark.parametrize("stype", ["csr", "row_sparse"])


@pytest.fixture(autouse=True)
def densifying_is_an_error(monkeypatch):
    monkeypatch.setattr(storage, "_warned", set())
    with warnings.catch_warnings():
        warnings.simplefilter("error", storage.StorageFallbackWarning)
        yield


def assert_same(got, want):
    assert (got.stype, got.shape) == (want.stype, want.shape)
    np.testing.assert_allclose(got.asnumpy(), want.asnumpy(), rtol=1e-5, atol=1e-6)


def test_every_source_gives_the_same_matrix():
    want = np.array([[0, 1, 0], [0, 0, 0], [2, 0, 3]], "float32")
    sources = [
        ([1, 2, 3], [1, 0, 2], [0, 1, 1, 3]),
        ([1, 3, 2], [1, 2, 0], [0, 1, 1, 3]),
        ([1, 1, 1, 3], ([0, 2, 2, 2], [1, 0, 0, 2])),
        want,
        nd.array(want).tostype("row_sparse"),
        scipy.sparse.coo_array(want),
    ]
    for source in sources:
        made = nd.sparse.csr_matrix(source)
        assert (made.stype, made.dtype) == ("csr", np.float32)
        assert (made.asnumpy() == want).all() and (made.asscipy().toarray() == want).all()
    assert nd.array(scipy.sparse.csr_matrix(want.astype("float64"))).dtype == np.float64


@each_stype
def test_copies_keep_the_storage_and_share_nothing(stype, tmp_path):
    original = matrix(stype)
    nd.save(tmp_path / "a.nd", [original, original.zeros_like()])
    loaded, empty = nd.load(tmp_path / "a.nd")
    copies = [original.copy(), copy.deepcopy(original), pickle.loads(pickle.dumps(original)), nd.array(original)]
    copies += [original.as_in_context(mx.cpu(1)), original.astype("float64"), loaded]
    view = original.detach()
    original *= 0
    for each in copies:
        assert_same(each, matrix(stype))
    assert_same(view, empty)


@pytest.mark.parametrize(
    "make, says",
    [
        (lambda: nd.sparse.csr_matrix(([1], [7], [0, 1]), shape=(1, 3)), "index 7 is out of range for 3 columns"),
        (lambda: nd.sparse.csr_matrix(([1], [0], [0, 2]), shape=(1, 3)), "indptr must go from 0"),
        (lambda: nd.sparse.row_sparse_array(([[1]], [-1]), shape=(2, 1)), "index -1 is out of range"),
        (lambda: nd.sparse.row_sparse_array(([[1]], [0, 1]), shape=(2, 1)), "do not fit"),
        (lambda: nd.ones(3).tostype("csr"), "must have 2 axes"),
        (lambda: matrix("row_sparse")[1], "cannot be indexed"),
        (lambda: matrix("csr").reshape(-1), "needs a dense NDArray"),
        (lambda: matrix("csr").__setitem__(0, 1), "assigned whole"),
        (lambda: nd.sparse.retain(matrix("row_sparse"), nd.array([4])), "out of range for 4 rows"),
    ],
)
def test_mistake_is_explained(make, says):
    with pytest.raises(mx.MXNetError, match=says):
        make().asnumpy()


def test_densifying_warns_once_for_each_operator_at_the_users_line():
    with pytest.warns(storage.StorageFallbackWarning) as caught:
        for _ in range(2):
            nd.exp(matrix("csr"))
            nd.cos(matrix("csr"))
    assert [(str(each.message).split()[0], each.filename) for each in caught] == [("exp", __file__), ("cos", __file__)]


def test_arrays_too_large_to_be_dense_are_computed_and_differentiated():
    table = nd.sparse.row_sparse_array(([[1, 2], [3, 4]], [5, HUGE - 1]), shape=(HUGE, 2))
    x = nd.sparse.csr_matrix(([2, 1, 1], [5, 7, HUGE - 1], [0, 2, 3]), shape=(2, HUGE))
    table.attach_grad("add")
    for _ in range(2):
        with autograd.record():
            y = nd.dot(x.square(), (table + table * 2).relu())
        y.backward()
    assert y.asnumpy().tolist() == [[12, 24], [9, 12]]
    assert table.grad.indices.asnumpy().tolist() == [5, 7, HUGE - 1]
    assert table.grad.data.asnumpy().tolist() == [[24, 24], [0, 0], [6, 6]]
    assert gluon.utils.clip_global_norm([table.grad], 1) == pytest.approx(np.sqrt(2 * 24**2 + 2 * 6**2))
    assert table.grad.norm().asscalar() == pytest.approx(1)
    assert x[1].sum().asscalar() == 1 and nd.dot(x, nd.ones((2, 1)), transpose_a=True).data.shape == (3, 1)


@pytest.mark.parametrize("mode", ["eager", "hybridized", "by rows"])
@pytest.mark.parametrize("optimizer", ["adam", "adagrad"])
def test_step_on_an_embedding_computes_on_its_rows_alone(mode, optimizer):
    rows = 100_000
    table = gluon.nn.Embedding(rows, 4, sparse_grad=True)
    table = gluon.contrib.nn.SparseEmbedding(rows, 4) if mode == "by rows" else table
    table.initialize()
    table.hybridize(mode == "hybridized")
    trainer = gluon.Trainer(table.collect_params(), optimizer)

    def step():
        with autograd.record():
            loss = table(nd.array([3, 99_999, 3])).square()
        loss.backward()
        trainer.step(1)

    step()
    with torch.profiler.profile(record_shapes=True, profile_memory=True, acc_events=True) as profile:
        step()
    on_table = {e.name for e in profile.events() if [rows, 4] in e.input_shapes and e.name.startswith("aten::")}
    assert "aten::index_copy_" in on_table and not on_table & {"aten::copy_", "aten::zero_", "aten::add_", "aten::mul_"}
    assert max(event.cpu_memory_usage for event in profile.events()) < rows


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_gradients_of_two_lookups_add_up(dtype):
    table = gluon.nn.Embedding(5, 1, dtype, sparse_grad=True)
    table.initialize()
    with autograd.record():
        y = table(nd.array([1, 2])) + table(nd.array([1, 4]))
    y.backward()
    assert_same(table.weight.grad(), nd.array([[0], [2], [1], [0], [1]]).tostype("row_sparse"))


class Scorer(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.weight = self.params.get(
            "weight", shape=(3, 2), grad_stype="row_sparse", init=mx.init.Constant(dense(3, 2))
        )

    def hybrid_forward(self, F, x, weight):
        return F.sparse.dot(x * x, weight), weight.tostype("csr"), (x * 2)[1], x[1:3].astype("float64")


def test_hybridized_block_equals_the_eager_one_whatever_its_input():
    eager, hybrid = Scorer(), Scorer()
    hybrid.hybridize(strict=True)
    for net in (eager, hybrid):
        net.initialize()
    for x in (matrix("csr"), matrix("csr", 1), matrix("default")):
        results = []
        for net in (eager, hybrid):
            with autograd.record():
                outputs = net(x)
            outputs[0].backward()
            results.append([*outputs, net.weight.grad(), net.weight.grad().indices])
        for want, got in zip(*results):
            assert_same(got, want)


def test_row_sparse_parameter_outlives_its_trainer_and_is_saved_whole(tmp_path):
    first, second = (gluon.contrib.nn.SparseEmbedding(4, 3) for _ in range(2))
    first.initialize(mx.init.Constant(dense(4, 3)))
    trainer = gluon.Trainer(first.collect_params(), "sgd", {"learning_rate": 1})
    with autograd.record():
        first(nd.array([2])).backward()
    trainer.step(1)
    with pytest.raises(mx.MXNetError, match="row_sparse_data"):
        first.weight.data()
    del trainer
    first.save_parameters(tmp_path / "net.params")
    second.load_parameters(tmp_path / "net.params")
    gluon.Trainer(second.collect_params(), "sgd")
    assert_same(second(nd.arange(4)), dense(4, 3) - nd.array([[0], [0], [1], [0]]))


def test_custom_operator_gets_the_storage_that_it_asks_for():
    class Double(mx.operator.CustomOp):
        def forward(self, is_train, req, in_data, out_data, aux):
            x = in_data[0]
            self.assign(out_data[0], req[0], nd.sparse.csr_matrix((x.data * 2, x.indices, x.indptr), shape=x.shape))

        def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
            self.assign(in_grad[0], req[0], out_grad[0] * 2)

    @mx.operator.register("sparse_double")
    class DoubleProp(mx.operator.CustomOpProp):
        def infer_storage_type(self, in_stype):
            return in_stype, ["csr"], []

        def create_operator(self, ctx, shapes, dtypes):
            return Double()

    x = matrix("csr")
    x.attach_grad(stype="default")
    with autograd.record():
        y = nd.Custom(x, op_type="sparse_double")
    y.backward()
    assert_same(y, x * 2)
    assert_same(x.grad, nd.full((4, 3), 2))


def test_libsvm_file_gives_csr_batches(tmp_path):
    (tmp_path / "rows").write_text("1 0:0.5 2:2\n0\n")
    batch = mx.io.LibSVMIter(data_libsvm=str(tmp_path / "rows"), data_shape=(3,), batch_size=2).next()
    assert_same(batch.data[0], nd.array([[0.5, 0, 2], [0, 0, 0]]).tostype("csr"))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_csr_batch_is_split_without_becoming_dense(axis):
    dense = np.triu(np.arange(16, dtype="float32").reshape(4, 4))
    parts = mx.gluon.utils.split_and_load(mx.nd.array(dense).tostype("csr"), [mx.cpu(0), mx.cpu(1)], axis)
    assert [part.stype for part in parts] == ["csr", "csr"]
    np.testing.assert_array_equal(np.concatenate([part.asnumpy() for part in parts], axis), dense)
