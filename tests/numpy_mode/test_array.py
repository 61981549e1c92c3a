"""The array type of mx.np. Where it is not NumPy's behaviour, the expected text is what MXNet 1.9.1 printed."""

import copy
import pickle

import numpy as onp
import pytest
import torch

import mxnet as mx
from mxnet import autograd, gluon, np, npx

AS_MXNET_SHOWED = {
    "np.array([1, 2])": "array([1., 2.])",
    "np.array(onp.arange(2))": "array([0, 1], dtype=int64)",
    "np.array(2.5)": "array(2.5)",
    "np.zeros((0, 2))": "array([], shape=(0, 2))",
    "np.eye(2)": "array([[1., 0.],\n       [0., 1.]])",
    "np.full(2, True)": "array([ True,  True])",
    "f + i": "array([2.5, 4.5])",
    "f.astype('float16') + i.astype('int64')": "array([2.5, 4.5], dtype=float16)",
    "f + f.astype('float64')": "array([3., 5.], dtype=float64)",
    "i * 2.0": "array([2, 4], dtype=int32)",
    "i / 2": "array([0.5, 1. ])",
    "(f > 2) + 1": "array([1, 2], dtype=int64)",
    "(f > 2).sum()": "array(1, dtype=int64)",
    "(f > 2).cumsum()": "array([0, 1], dtype=int64)",
    "i.sum()": "array(3, dtype=int32)",
    "i.mean()": "array(1.5)",
    "np.sqrt(i)": "array([1, 1], dtype=int32)",
    "np.rint(f)": "array([1., 2.])",
    "np.where(f > 2, 1, 2)": "array([2., 1.])",
    "f[f - 1.5]": "array([1.5, 2.5])",
    "list(f)": "[array(1.5), array(2.5)]",
    "f'{f[1]:.2f} {f}'": "'2.50 [1.5 2.5]'",
}


@pytest.mark.parametrize("expression", AS_MXNET_SHOWED)
def test_types_and_text(expression):
    names = {"np": np, "onp": onp, "f": np.array([1.5, 2.5]), "i": np.array([1, 2], "int32")}
    assert repr(eval(expression, names)) == AS_MXNET_SHOWED[expression]


def test_a_fraction_is_not_cut_to_an_integer():
    assert repr((np.array([0, 2]) > 1) * 0.5) == "array([0. , 0.5], dtype=float64)"


MASK = onp.array([[True, False, True], [False, False, True]])
KEYS = [MASK, (MASK, 1), (..., MASK[0], slice(None)), ([True, False],), True, (0, False), (None, [1, 0], ..., -1), ()]


@pytest.mark.parametrize("key", KEYS, ids=range(len(KEYS)))
@pytest.mark.parametrize("hybridize", [False, True])
def test_indexing_reads_and_writes_as_numpy(key, hybridize):
    class Block(gluon.HybridBlock):
        def forward(self, x):
            y, z = x.copy(), x.copy()
            y[key] = -1
            z[key] = x[key] * 2
            return x[key], y, z

    block, values = Block(), onp.arange(24, dtype="float32").reshape(2, 3, 4)
    block.hybridize(hybridize, strict=True)
    for x in (values, values + 1):
        for ours, theirs in zip(block(np.array(x)), Block.forward(None, x)):
            assert ours.shape == theirs.shape and ours.tolist() == theirs.tolist()


def test_a_mask_must_fit():
    with pytest.raises(IndexError, match=r"mask of shape \(3,\)"):
        np.ones((2, 3))[np.ones(3) > 0]


def test_only_slices_without_gaps_are_views():
    x = np.zeros((2, 3))
    assert np.shares_memory(x, x[1]) and np.shares_memory(x, x.detach()) and not np.shares_memory(x[0], x[1])
    assert not any(np.shares_memory(x, other) for other in (x.T, x.reshape(-1), x.flatten(), x[:, 0]))
    x[1][...] = 5
    x += 1
    x.sort(axis=0)
    assert x.tolist() == [[1, 1, 1], [6, 6, 6]]


def test_the_two_kinds_share_memory_and_the_tape():
    x = mx.nd.ones(2)
    x.as_np_ndarray()[0] = 3
    x.attach_grad()
    with autograd.record():
        y = (x.as_np_ndarray() ** 2).as_nd_ndarray()
    y.backward()
    assert type(y) is mx.nd.NDArray and x.grad.asnumpy().tolist() == [6, 2]


def test_a_result_is_of_the_numpy_kind_if_an_operand_is():
    classic, x = mx.nd.ones(2), np.ones(2)
    assert {type(each) for each in (mx.nd.relu(x), classic + x, mx.nd.concat(classic, x, dim=0))} == {np.ndarray}
    assert type(mx.nd.array(x)) is mx.nd.NDArray


def test_exchange_with_other_libraries():
    x = np.arange(3)
    torch.from_dlpack(x)[0] = 7
    assert onp.asarray(x).tolist() == onp.from_dlpack(x).tolist() == [7, 1, 2]
    assert mx.nd.from_dlpack(x.to_dlpack_for_read()).as_np_ndarray().tolist() == [7, 1, 2]
    assert np.array([x[0], x.sum()]).tolist() == [7, 10]


@pytest.mark.parametrize("shape", [(), (0, 2), (2,)])
def test_copies_and_files_keep_the_kind_and_the_shape(shape, tmp_path):
    x = np.full(shape, 3, "int8")
    npx.save(tmp_path / "x", {"x": x})
    for other in (pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x), npx.load(tmp_path / "x")["x"]):
        assert repr(other) == repr(x)


def test_a_recorded_write_to_an_empty_array_is_on_the_tape():
    x, value = np.zeros(0), np.zeros(0)
    value.attach_grad()
    with autograd.record():
        x[:] = value
    x.backward()
    assert value._fresh_grad


def test_a_block_that_writes_to_its_argument_returns_the_new_values():
    block, x = gluon.nn.HybridLambda(lambda F, x: F.np.nan_to_num(x, copy=False)), np.array([np.nan, 1])
    block.hybridize(strict=True)
    x.attach_grad()
    with autograd.record():
        assert [block(x).tolist() for _ in range(2)] == [[0, 1]] * 2
