"""torch's modes, which a program may have set for its own models, mean nothing to MXNet code."""

import contextlib
import copy
import pickle

import numpy as np
import pytest
import torch

import mxnet as mx
from mxnet import autograd, gluon, nd

MODES = {"no_grad": torch.no_grad, "inference_mode": torch.inference_mode, "autocast": lambda: torch.autocast("cpu")}
X = np.random.RandomState(0).rand(4, 3).astype("float32")


def gluon_program(hybridized):
    def program():
        net = gluon.nn.HybridSequential()
        net.add(gluon.nn.Dense(5), gluon.nn.BatchNorm(), gluon.nn.Dropout(0.5), gluon.nn.Dense(2))
        net.initialize()
        net.hybridize(hybridized)
        trainer = gluon.Trainer(net.collect_params(), "adam")
        for _ in range(3):
            with autograd.record():
                loss = net(nd.array(X) * 2).square()
            loss.backward()
            trainer.step(4)
        return net(nd.array(X))

    return program


def module_program():
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=2), name="softmax")
    )
    batches = mx.io.NDArrayIter(X, np.arange(4) % 2, 2)
    module.fit(batches, num_epoch=2)
    return module.predict(batches)


def numpy_program():
    x = mx.np.array(X)
    x.attach_grad()
    with autograd.record():
        y = (x @ x.T).sum() + mx.np.dot(x.T, x)[0]
    y.backward()
    return x.grad


@pytest.mark.parametrize("program", [gluon_program(False), gluon_program(True), module_program, numpy_program])
@pytest.mark.parametrize("mode", MODES)
def test_a_program_gives_the_same_bits(mode, program):
    def result(scope):
        mx.random.seed(1)
        np.random.seed(1)
        with scope():
            before = torch.is_grad_enabled(), torch.is_inference_mode_enabled(), torch.is_autocast_enabled("cpu")
            output = program()
            assert before == (
                torch.is_grad_enabled(),
                torch.is_inference_mode_enabled(),
                torch.is_autocast_enabled("cpu"),
            )
        return output.asnumpy()

    got, want = result(MODES[mode]), result(contextlib.nullcontext)
    assert (got.dtype, got.tolist()) == (want.dtype, want.tolist())


@pytest.mark.parametrize("mode", MODES)
def test_a_recorded_path_is_not_cut(mode):
    x = nd.array([1.0])
    x.attach_grad()
    with autograd.record():
        doubled = x * 2
        with MODES[mode]():
            sixfold = doubled.reshape(1, 1).T[0] * 3
            sixfold += 0
        total = doubled + sixfold
    total.backward()
    assert x.grad.asscalar() == 8


MAKERS = {
    "array": lambda path: nd.array([1, 1]),
    "ones": lambda path: nd.ones(2),
    "operator": lambda path: nd.ones(2) * 1,
    "unary": lambda path: nd.abs(nd.ones(2)),
    "copy": lambda path: nd.ones(2).copy(),
    "copyto": lambda path: nd.ones(2).as_in_context(mx.cpu(1)),
    "astype": lambda path: nd.ones(2, dtype="int32").astype("float32"),
    "pickle": lambda path: pickle.loads(pickle.dumps(nd.ones(2))),
    "deepcopy": lambda path: copy.deepcopy(nd.ones(2)),
    "load": lambda path: nd.save(path, nd.ones(2)) or nd.load(path)[0],
    "from_numpy": lambda path: nd.from_numpy(np.ones(2, "float32")),
    "dense": lambda path: nd.ones((1, 2)).tostype("csr").tostype("default").reshape(2),
    "loader": lambda path: next(iter(gluon.data.DataLoader(np.ones(2, "float32"), 2))),
    "iterator": lambda path: next(mx.io.NDArrayIter(np.ones(2), batch_size=2)).data[0],
}


@pytest.mark.parametrize("maker", MAKERS)
def test_an_array_made_under_inference_mode_is_like_any_other(maker, tmp_path):
    with torch.inference_mode():
        x = MAKERS[maker](tmp_path / "x")
    x += 2
    x.attach_grad()
    with autograd.record():
        y = x * x
    y.backward()
    assert x.grad.asnumpy().tolist() == [6, 6]


def test_the_default_dtype_is_not_used():
    torch.set_default_dtype(torch.float64)
    try:
        boxes = nd.contrib.Proposal(nd.ones((1, 24, 2, 2)), nd.zeros((1, 48, 2, 2)), nd.array([[32, 32, 1]]))
        assert boxes.dtype == gluon_program(True)().dtype == np.float32
    finally:
        torch.set_default_dtype(torch.float32)
