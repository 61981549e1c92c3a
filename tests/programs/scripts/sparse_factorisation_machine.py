"""Click prediction from a LibSVM file: a factorisation machine in Module, and a linear model by hand.

Inputs are CSR and gradients are row-sparse, so an update touches only the features that the batch holds.
"""

import json
import os
import tempfile

import numpy as np
import scipy.sparse

import mxnet as mx
from mxnet import autograd, nd

FEATURES, FACTORS, BATCH, ROWS = 60, 3, 8, 32


def write_clicks(path, rng):
    """Write LibSVM rows and return the same matrix. The last ten features never occur."""
    effect = rng.normal(size=FEATURES)
    matrix = np.zeros((ROWS, FEATURES), dtype="float32")
    with open(path, "w") as file:
        for row in matrix:
            columns = np.sort(rng.permutation(FEATURES - 10)[:4])
            row[columns] = rng.randint(2, 8, size=4) / 4
            print(int(row @ effect > 0), *(f"{column}:{row[column]:.2f}" for column in columns), file=file)
    return scipy.sparse.csr_matrix(matrix)


def factorisation_machine():
    x = mx.sym.Variable("data", stype="csr")
    w = mx.sym.Variable("w_weight", shape=(FEATURES, 1), stype="row_sparse")
    v = mx.sym.Variable("v_weight", shape=(FEATURES, FACTORS), stype="row_sparse", lr_mult=0.5)
    linear = mx.sym.broadcast_add(mx.sym.sparse.dot(x, w), mx.sym.Variable("w0_bias", shape=(1,)))
    square_of_sum = mx.sym.sum(mx.sym.square(mx.sym.dot(x, v)), axis=1, keepdims=True)
    sum_of_squares = mx.sym.dot(mx.sym.square(x), mx.sym._internal._square_sum(v, axis=1, keepdims=True))
    logit = linear + 0.5 * (square_of_sum - sum_of_squares)
    return mx.sym.LogisticRegressionOutput(logit, mx.sym.Variable("click"), name="out")


def log_loss(label, probability):
    return -np.log(np.where(label.ravel() > 0, probability.ravel(), 1 - probability.ravel())).mean()


def train_machine(clicks, initial):
    module = mx.mod.Module(factorisation_machine(), data_names=["data"], label_names=["click"])
    module.bind(data_shapes=clicks.provide_data, label_shapes=clicks.provide_label)
    module.init_params(arg_params=initial, aux_params={})
    module.init_optimizer(mx.kv.create("local"), "adam", {"learning_rate": 0.05, "wd": 0.01})
    metric, losses = mx.metric.np(log_loss), []
    for _ in range(3):
        clicks.reset()
        for batch in clicks:
            module.prepare(batch, lambda b: dict.fromkeys(["w_weight", "v_weight"], b.data[0].indices))
            module.forward_backward(batch)
            module.update()
            metric.reset()
            module.update_metric(metric, batch.label)
            losses.append(metric.get()[1])
    module.prepare(None, lambda _: dict.fromkeys(["w_weight", "v_weight"], nd.arange(FEATURES, dtype="int64")))
    return module.get_params()[0], losses


def train_linear(clicks, weight):
    """Logistic regression with lazy momentum: rows outside the batch neither decay nor coast."""
    weight.attach_grad(stype="row_sparse")
    update = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.8, momentum=0.9, wd=0.05, lazy_update=True))
    losses = []
    for _ in range(2):
        clicks.reset()
        for batch in clicks:
            with autograd.record():
                logit = nd.sparse.dot(batch.data[0], weight).reshape((-1,))
                loss = nd.mean(nd.Activation(logit, "softrelu") - batch.label[0] * logit)
            loss.backward()
            update(0, weight.grad, weight)
            losses.append(loss.asscalar())
    return losses


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main():
    rng = np.random.RandomState(11)
    shapes = {"v_weight": (FEATURES, FACTORS), "w0_bias": (1,), "w_weight": (FEATURES, 1)}
    initial = {name: nd.array(rng.normal(0, 0.2, shape)) for name, shape in sorted(shapes.items())}
    initial.update({name: initial[name].tostype("row_sparse") for name in ("v_weight", "w_weight")})
    weight = nd.array(rng.normal(0, 0.2, (FEATURES, 1)))
    start = weight.copy()

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "clicks.libsvm")
        matrix = write_clicks(path, rng)
        clicks = mx.io.LibSVMIter(data_libsvm=path, data_shape=(FEATURES,), batch_size=BATCH, label_name="click")
        params, machine_losses = train_machine(clicks, initial)
        linear_losses = train_linear(clicks, weight)
        nd.save(os.path.join(folder, "machine.params"), params)
        params = nd.load(os.path.join(folder, "machine.params"))

    head = nd.sparse.csr_matrix(matrix)[:3]
    kept = nd.sparse.retain(params["v_weight"], nd.array([2, 17, FEATURES - 1]))
    return {
        "machine_losses": listed(machine_losses),
        "storage": {name: array.stype for name, array in sorted(params.items())},
        "kept_rows": kept.indices.asnumpy().tolist(),
        "kept_factors": listed(kept.data),
        "bias": listed(params["w0_bias"]),
        "linear_losses": listed(linear_losses),
        "linear_weight": listed(weight[:10, 0]),
        "gradient": [weight.grad.stype, weight.grad.indices.asnumpy().tolist()],
        "untouched_rows": np.flatnonzero((weight == start).asnumpy()).tolist(),
        "head": [head.stype, head.shape, head.indptr.asnumpy().tolist(), head.indices.asnumpy().tolist()],
        "head_scores": listed(nd.dot(head, weight)),
        "scipy_scores": listed(head.asscipy() @ weight.asnumpy()),
    }


if __name__ == "__main__":
    print(json.dumps(main()))
