"""Matrix-factorisation recommender: train on two devices, stop, resume and recommend."""

import argparse
import json
import os
import tempfile

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn

USERS, ITEMS, RANK = 24, 18, 4
DEVICES = [mx.cpu(0), mx.cpu(1)]


class MatrixFactorisation(gluon.HybridBlock):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.user = nn.Embedding(USERS, RANK)
            self.item = nn.Embedding(ITEMS, RANK)
            self.user_bias = self.params.get("user_bias", shape=(USERS,), init="zeros")
            self.item_bias = self.params.get("item_bias", shape=(ITEMS,), init="zeros")
            self.offset = self.params.get("offset", shape=(1,), lr_mult=2.0)

    def hybrid_forward(self, F, users, items, user_bias, item_bias, offset):
        affinity = F.sum(self.user(users) * self.item(items), axis=1)
        return F.broadcast_add(affinity + F.take(user_bias, users) + F.take(item_bias, items), offset)


def make_ratings(rng, count):
    taste, traits = rng.normal(size=(USERS, 2)), rng.normal(size=(ITEMS, 2))
    users, items = rng.randint(USERS, size=count), rng.randint(ITEMS, size=count)
    stars = np.clip(np.rint(3 + (taste[users] * traits[items]).sum(axis=1)), 1, 5)
    return [column.astype("float32") for column in (users, items, stars)]


def make_trainer(net):
    net.collect_params(".*bias|.*offset").setattr("wd_mult", 0.0)
    schedule = mx.lr_scheduler.FactorScheduler(step=6, factor=0.7)
    return gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.15, "wd": 0.02, "lr_scheduler": schedule})


def train_epoch(net, trainer, loader):
    squared_error = gluon.loss.L2Loss()
    history = []
    for batch in loader:
        users, items, stars = (gluon.utils.split_and_load(column, DEVICES, even_split=False) for column in batch)
        with autograd.record():
            losses = [squared_error(net(u, i), s) for u, i, s in zip(users, items, stars)]
        for loss in losses:
            loss.backward()
        trainer.step(len(batch[0]))
        history.append(sum(loss.sum().asscalar() for loss in losses) / len(batch[0]))
    return history


def evaluate(net, loader):
    metric = mx.metric.create(["rmse", "mae"])
    for users, items, stars in loader:
        metric.update([stars], [net(users, items)])
    return {name: round(float(value), 6) for name, value in metric.get_name_value()}


def listed(values):
    values = values.asnumpy() if isinstance(values, nd.NDArray) else values
    return np.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = np.random.RandomState(1)
    ratings = make_ratings(rng, 215)
    train = gluon.data.DataLoader(gluon.data.ArrayDataset(*(c[:175] for c in ratings)), batch_size=40)
    test = gluon.data.DataLoader(gluon.data.ArrayDataset(*(c[175:] for c in ratings)), batch_size=16)

    net = MatrixFactorisation(prefix="mf_")
    net.initialize(ctx=DEVICES)
    for _, param in sorted(net.collect_params().items()):
        param.set_data(nd.array(rng.normal(0, 0.3, param.shape)))
    if not eager:
        net.hybridize()
    trainer = make_trainer(net)
    losses = [train_epoch(net, trainer, train) for _ in range(2)]

    with tempfile.TemporaryDirectory() as folder:
        weights, states = os.path.join(folder, "mf.params"), os.path.join(folder, "mf.states")
        net.save_parameters(weights)
        trainer.save_states(states)
        saved_names = sorted(nd.load(weights))

        net = MatrixFactorisation(prefix="mf_")
        net.load_parameters(weights, ctx=DEVICES)
        if not eager:
            net.hybridize()
        trainer = make_trainer(net)
        trainer.load_states(states)
    losses += [train_epoch(net, trainer, train) for _ in range(2)]

    scores = net(nd.full((ITEMS,), 7), nd.arange(ITEMS))
    top_scores, top_items = nd.topk(scores, k=4, ret_typ="both")
    return {
        "parameters": {name: param.shape for name, param in net.collect_params().items()},
        "saved_names": saved_names,
        "losses": listed(losses),
        "learning_rate": round(trainer.learning_rate, 6),
        "test": evaluate(net, test),
        "top_items": listed(top_items),
        "top_items_dtype": np.dtype(top_items.dtype).name,
        "top_scores": listed(top_scores),
        "user_factors": listed(net.user.weight.data(DEVICES[1])[:3]),
        "item_bias": listed(net.item_bias.data(DEVICES[0])[:6]),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
