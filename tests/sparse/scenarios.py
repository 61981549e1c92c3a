"""Short programs that return arrays. Run this file with the real MXNet 1.9.1 to record them in recorded.json.

A sparse result is recorded with its storage type and, where a scenario asks, with the rows that it stores.
"""

import functools
import itertools
import json
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd

RECORDED = Path(__file__).with_name("recorded.json")
STYPES = ("default", "row_sparse", "csr")
SCENARIOS = {}


def scenario(*choices):
    def register(function):
        for variant in itertools.product(*choices):
            SCENARIOS[" ".join([function.__name__, *map(str, variant)])] = functools.partial(function, *variant)
        return function

    return register


def run(name):
    return [[x.stype, list(x.shape), x.asnumpy().ravel().tolist()] for x in SCENARIOS[name]()]


def dense(*shape, seed=0):
    return nd.array(np.random.RandomState(seed).uniform(-1, 1, shape))


def matrix(stype, seed=0):
    """4 by 3, with an empty row and an empty column."""
    values = dense(4, 3, seed=seed).asnumpy()
    values[(seed + 1) % 4] = values[:, (seed + 1) % 3] = 0
    return nd.array(values).tostype(stype)


def differentiated(function, *inputs):
    for each in inputs:
        each.attach_grad(stype="default")
    with autograd.record():
        output = function(*inputs)
    output.backward(dense(*output.shape, seed=9))
    return [output, *(each.grad for each in inputs)]


ON_ONE = {
    "tanh": nd.tanh,
    "exp": nd.exp,
    "erf": nd.erf,
    "negated": lambda x: -x,
    "halved": lambda x: x / 2,
    "plus 0": lambda x: x + 0,
    "plus 1": lambda x: x + 1,
    "squared": lambda x: x**2,
    "clipped": lambda x: x.clip(-0.3, 0.3),
    "transposed": lambda x: x.T,
    "sum": nd.sum,
    "sum 0": lambda x: x.sum(axis=0),
    "mean 1": lambda x: x.mean(axis=1, keepdims=True),
    "norm": nd.norm,
    "sliced": lambda x: x.slice((1, 1), (4, 3)),
    "joined": lambda x: nd.concat(x, x * 2, dim=0),
    "summed": lambda x: nd.add_n(x, x * 2),
    "dense layer": lambda x: nd.FullyConnected(x, dense(2, 3), dense(2), num_hidden=2),
}
ON_TWO = {
    "+": lambda a, b: a + b,
    "*": lambda a, b: a * b,
    "elemwise_sub": nd.elemwise_sub,
    "elemwise_mul": nd.elemwise_mul,
    "broadcast_add": nd.broadcast_add,
    "maximum": nd._internal._maximum,
}


@scenario(ON_ONE, STYPES[1:])
def unary(name, stype):
    return differentiated(ON_ONE[name], matrix(stype))


@scenario(ON_TWO, STYPES, STYPES[1:])
def binary(name, left, right):
    return [ON_TWO[name](matrix(left), matrix(right, 1)), ON_TWO[name](matrix(right, 1), matrix(left))]


@scenario(STYPES, STYPES, (False, True))
def dot(left, right, transpose):
    lhs, rhs = matrix(left), matrix(right, 1)
    return [nd.dot(lhs, rhs, transpose_a=True) if transpose else nd.dot(lhs, rhs, transpose_b=True)]


@scenario(STYPES[:2], (False, True))
def dot_gradient(stype, transpose):
    weight = dense(4 if transpose else 3, 2).tostype(stype)
    weight.attach_grad(stype="row_sparse")
    with autograd.record():
        output = nd.dot(matrix("csr"), weight, transpose_a=transpose)
    output.backward(dense(*output.shape))
    return [output, weight.grad, *([] if transpose else [weight.grad.indices])]


@scenario(STYPES[:2], STYPES[:2])
@scenario(["csr"], ["default", "csr"])
def cast(source, target):
    result = matrix(source).tostype(target)
    return [result, *([result.indices, result.data] if target != "default" else [])]


@scenario()
def parts():
    csr, rows = matrix("csr"), matrix("row_sparse")
    kept = nd.sparse.retain(rows, nd.array([1, 2]))
    taken = nd.take(csr, nd.array([3, 3, -1, 1]), mode="wrap")
    scaled = nd.broadcast_mul(csr, dense(1, 3))
    return [
        csr.indptr,
        csr.indices,
        csr[1:3],
        csr[-1],
        kept,
        kept.indices,
        taken,
        scaled,
        nd.contrib.getnnz(csr, axis=1),
    ]


@scenario((0, 1), (False, True))
def square_sum(axis, keepdims):
    rows = matrix("row_sparse")
    rows.attach_grad()
    with autograd.record():
        output = nd._internal._square_sum(rows, axis=axis, keepdims=keepdims)
    output.backward(dense(*output.shape))
    return [output, rows.grad]


OPTIMIZERS = {
    "sgd": {"wd": 0.1},
    "sgd momentum": {"wd": 0.1, "momentum": 0.9},
    "sgd eager": {"wd": 0.1, "momentum": 0.9, "lazy_update": False},
    "adam": {"wd": 0.1, "clip_gradient": 0.5},
    "adam eager": {"lazy_update": False},
    "adagrad": {},
    "groupadagrad": {},
    "ftrl": {},
    "rmsprop": {"wd": 0.1},
}


@scenario(OPTIMIZERS, STYPES[:2])
def optimizer(name, stype):
    made = mx.optimizer.create(name.split()[0], learning_rate=0.1, **OPTIMIZERS[name])
    weight, update = dense(4, 3).tostype(stype), mx.optimizer.get_updater(made)
    for seed in range(3):
        update(0, matrix("row_sparse", seed), weight)
    return [weight]


@scenario((False, True))
def update_operator(lazy):
    weight, momentum = dense(4, 3), dense(4, 3, seed=1)
    settings = {"lr": 0.1, "wd": 0.1, "momentum": 0.9, "lazy_update": lazy}
    nd.sgd_mom_update(weight, matrix("row_sparse"), momentum, out=weight, **settings)
    return [weight, momentum]


@scenario(("eager", "hybridized", "by rows"), (1, 2))
def embedding(mode, devices):
    contexts = [mx.cpu(number) for number in range(devices)]
    table = gluon.contrib.nn.SparseEmbedding(6, 2) if mode == "by rows" else gluon.nn.Embedding(6, 2, sparse_grad=True)
    table.initialize(mx.init.Constant(dense(6, 2)), contexts)
    table.hybridize(mode == "hybridized")
    trainer = gluon.Trainer(table.collect_params(), "adam", {"learning_rate": 0.1, "wd": 0.1})
    for rows in ([0, 2, 2, 5], [1, 2, 0, 0]):
        with autograd.record():
            losses = [table(part).square() for part in gluon.utils.split_and_load(nd.array(rows), contexts)]
        autograd.backward(losses)
        trainer.step(4)
    return [table.weight._reduce(), table.weight.grad(contexts[0])]


@scenario(STYPES[:2], (1, 2))
def module(stype, devices):
    scores = mx.sym.dot(mx.sym.var("data", stype="csr"), mx.sym.var("w_weight", shape=(3, 2), stype=stype))
    net = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"), context=[mx.cpu(i) for i in range(devices)])
    data = nd.concat(matrix("csr"), matrix("csr", 1), dim=0)
    batches = mx.io.NDArrayIter(data, nd.arange(8) % 2, 4, last_batch_handle="discard")
    rows = (lambda batch: {"w_weight": nd.arange(3)}) if stype == "row_sparse" and devices > 1 else None
    net.bind(batches.provide_data, batches.provide_label)
    net.init_params(arg_params={"w_weight": dense(3, 2).tostype(stype)})
    net.init_optimizer(optimizer_params={"learning_rate": 0.5, "momentum": 0.9, "wd": 0.1})
    for batch in batches:
        net.prepare(batch, rows)
        net.forward_backward(batch)
        net.update()
    return [net.get_params()[0]["w_weight"], net._exec_group.grad_arrays[0][0].zeros_like()]


@scenario()
def store():
    kv, pulled = mx.kv.create(), [nd.sparse.zeros("row_sparse", (4, 3)) for _ in range(2)]
    kv.init("key", dense(4, 3).tostype("row_sparse"))
    kv.set_optimizer(mx.optimizer.SGD(learning_rate=0.5, wd=0.1))
    kv.push("key", [matrix("row_sparse"), matrix("row_sparse", 4)])
    kv.row_sparse_pull("key", pulled, row_ids=[nd.array([3, 1, 3]), nd.array([0])])
    return [*pulled, pulled[0].indices]


if __name__ == "__main__":
    assert not hasattr(mx, "debug"), "this must be the real MXNet"
    rounded = {
        name: [[*kind, [float(f"{x:.7g}") for x in values]] for *kind, values in run(name)] for name in SCENARIOS
    }
    lines = (f"{json.dumps(name)}: {json.dumps(arrays)}" for name, arrays in rounded.items())
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
