"""The jobs that the tests start in several processes. Each takes a folder, and leaves its weights there."""

import os
import runpy
import signal
import sys
import time
from pathlib import Path

import numpy as np
import torch

import mxnet as mx
from mxnet import autograd, gluon, nd

RANDOM = np.random.RandomState(0)
FEATURES, TOKENS, LABELS = RANDOM.randn(4, 8, 5), RANDOM.randint(50, size=(4, 8, 2)), RANDOM.randint(3, size=(4, 8))


def share(store, batch):
    return nd.array(batch[store.rank :: store.num_workers])


def with_gluon(store, net, data, **options):
    mx.random.seed(store.rank)
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1}, kvstore=store, **options)
    for x, y in zip(data, LABELS):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(share(store, x)), share(store, y))
        loss.backward()
        trainer.step(len(x))
    assert all(each.grad().stype == each._grad_stype for each in net.collect_params().values())
    return {name: each._reduce() for name, each in net._collect_params_with_prefix().items()}


def stacked(*layers, kind=gluon.nn.HybridSequential):
    net = kind()
    net.add(*layers)
    return net


def with_module(store):
    mx.random.seed(store.rank)
    module = mx.mod.Module(
        mx.sym.SoftmaxOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=3, name="fc"), name="softmax")
    )
    module.bind([("data", share(store, FEATURES[0]).shape)], [("softmax_label", share(store, LABELS[0]).shape)])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(store, "sgd", {"learning_rate": 0.5, "momentum": 0.9})
    for x, y in zip(FEATURES, LABELS):
        module.forward_backward(mx.io.DataBatch([share(store, x)], [share(store, y)]))
        module.update()
    return module.get_params()[0]


def save(folder, results):
    arrays = {f"{job} {name}": array for job, weights in results.items() for name, array in weights.items()}
    nd.save(folder / f"{mx.kv.create('nccl').rank}.params", arrays)


def models(folder):
    dense = gluon.nn.Dense
    results = {
        "gluon": with_gluon(mx.kv.create("dist_sync"), stacked(dense(4, "tanh", in_units=5), dense(3)), FEATURES),
        "in the store": with_gluon(mx.kv.create("dist_device_sync"), dense(3), FEATURES, update_on_kvstore=True),
        "horovod": with_gluon(mx.kv.create("horovod"), dense(3), FEATURES),
        "module": with_module(mx.kv.create("dist_sync")),
    }
    save(folder, results)


def with_sparse_module(store):
    mx.random.seed(store.rank)
    table = mx.sym.var("table_weight", stype="row_sparse")
    rows = mx.sym.Embedding(mx.sym.var("data"), table, input_dim=50, output_dim=3, sparse_grad=True)
    module = mx.mod.Module(mx.sym.SoftmaxOutput(rows.sum(axis=1), name="softmax"))
    module.bind([("data", share(store, TOKENS[0]).shape)], [("softmax_label", share(store, LABELS[0]).shape)])
    module.init_params(mx.init.Xavier())
    module.init_optimizer(store, "sgd", {"learning_rate": 0.5, "momentum": 0.9, "wd": 0.1})
    for x, y in zip(TOKENS, LABELS):
        batch = mx.io.DataBatch([share(store, x)], [share(store, y)])
        module.prepare(batch, lambda batch: {"table_weight": batch.data[0]})
        module.forward_backward(batch)
        module.update()
    return module.get_params()[0]


def sparse_models(folder):
    def embedded(**options):
        table = gluon.nn.Embedding(50, 4, sparse_grad=True)
        weights = with_gluon(mx.kv.create("dist_sync"), stacked(table, gluon.nn.Dense(3)), TOKENS, **options)
        if not options:  # the sum has the rows that any worker used, and no others
            assert table.weight.grad().indices.asnumpy().tolist() == np.unique(TOKENS[-1]).tolist()
        return weights

    by_rows = stacked(gluon.contrib.nn.SparseEmbedding(50, 4), gluon.nn.Dense(3), kind=gluon.nn.Sequential)
    results = {
        "gradient": embedded(),
        "in the store": embedded(update_on_kvstore=True),
        "weight": with_gluon(mx.kv.create("dist_sync"), by_rows, TOKENS),
        "module": with_sparse_module(mx.kv.create("dist_sync")),
    }
    save(folder, results)


def train_example(*arguments):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "distributed.py"))["train"](*arguments)


def example(folder):
    def die_once(store, epoch):
        if epoch == 2 and store.rank == 1 and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)

    train_example(folder, 3, die_once)


def interrupted_example(folder):
    """If there is a file ``pause``, the last worker stops in the second epoch, until that is removed."""

    def pause(store, epoch):
        while epoch == 2 and store.rank == store.num_workers - 1 and (folder / "pause").exists():
            (folder / "paused").touch()
            time.sleep(0.05)

    train_example(folder, 3, pause)


def join_with_scheduler():
    """These jobs are so short that they could end before a scheduler on a busy machine has started."""
    store = mx.kv.create("dist_sync")
    torch.distributed.TCPStore("127.0.0.1", int(os.environ["DMLC_PS_ROOT_PORT"])).wait(["scheduler"])
    return store


def one_works_longer(folder):
    if join_with_scheduler().rank == 1:
        time.sleep(3)
        (folder / "done").touch()


def vanish(folder):
    store = join_with_scheduler()
    time.sleep(1)
    if store.rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def stall(folder):
    store = mx.kv.create("dist_sync")
    if store.rank == 1:
        time.sleep(60)
    store.init("key", nd.ones(2))
    store.push("key", nd.ones(2))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
