"""A training function can be called again and again, as a benchmark does, with a short last batch."""

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, gluon


def rand(*shape, seed=0):
    return np.random.RandomState(seed).uniform(0.5, 1.5, shape).astype("float32")


class MatrixFactorization(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        with self.name_scope():
            self.users = gluon.nn.Embedding(30, 8)
            self.items = gluon.nn.Embedding(40, 8)

    def hybrid_forward(self, F, user, item):
        return (self.users(user) * self.items(item)).sum(axis=1).flatten()


def train(net, loader):
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.05})
    l2 = gluon.loss.L2Loss()
    net.hybridize()
    total = rows = 0
    for user, item, score in loader:
        with autograd.record():
            loss = l2(net(user, item), score)
        loss.backward()
        trainer.step(len(user))
        total, rows = total + loss.sum().asscalar(), rows + len(user)
    return total / rows


@pytest.mark.parametrize("last_batch", ["keep", "rollover"])
def test_training_can_be_benchmarked(benchmark, last_batch):
    rng = np.random.RandomState(0)
    user, item = rng.randint(0, 30, 1000), rng.randint(0, 40, 1000)
    score = (rand(30, 2)[user] * rand(40, 2, seed=1)[item]).sum(1)
    dataset = gluon.data.ArrayDataset(user.astype("float32"), item.astype("float32"), score)
    loader = gluon.data.DataLoader(dataset, batch_size=128, shuffle=True, last_batch=last_batch)
    net = MatrixFactorization()
    net.initialize(mx.init.Xavier())
    first = train(net, loader)
    for _ in range(11):  # not rounds=12: beside other test processes, the benchmark plugin runs only one
        train(net, loader)
    last = benchmark.pedantic(train, (net, loader))
    assert last < first / 10
    assert net.users.weight.shape == net.users.weight.data().shape == (30, 8)
