"""Data-parallel training on the digits, which goes on from its last checkpoint after a failure.

    torchrun --standalone --nproc-per-node 2 --max-restarts 3 examples/distributed.py --checkpoints run

Without torchrun it trains alone, and ends with the same weights.
"""

import argparse
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

import mxnet as mx
from mxnet import autograd, gluon, nd

BATCH = 64  # over all the workers


def latest_checkpoint(folder):
    """A checkpoint is whole once its states are there, since they are written last."""
    return max((int(path.stem) for path in folder.glob("*.states")), default=0)


def train(folder, epochs, after_step=lambda store, epoch: None):
    store = mx.kv.create("dist_sync")
    digits = load_digits()
    images, labels = nd.array(digits.data / 16), nd.array(digits.target)

    mx.random.seed(store.rank)  # the starting weights come from worker 0 all the same
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Dense(64, activation="relu"), gluon.nn.Dense(10))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    schedule = mx.lr_scheduler.FactorScheduler(40, 0.7, base_lr=0.1)
    settings = {"learning_rate": 0.1, "momentum": 0.9, "lr_scheduler": schedule}
    trainer = gluon.Trainer(net.collect_params(), "sgd", settings, kvstore=store)
    if done := latest_checkpoint(folder):
        net.load_parameters(folder / f"{done}.params")
        trainer.load_states(folder / f"{done}.states")  # the momenta, the step count and the schedule

    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    for epoch in range(done + 1, epochs + 1):
        order = np.random.RandomState(epoch).permutation(len(images))
        for batch in order[: len(order) // BATCH * BATCH].reshape(-1, BATCH):
            mine = batch[store.rank :: store.num_workers]
            with autograd.record():
                loss = cross_entropy(net(images[mine]), labels[mine])
            loss.backward()
            trainer.step(BATCH)  # the gradients are summed over the workers
            after_step(store, epoch)
        if store.rank == 0:
            net.save_parameters(folder / f"{epoch}.params")
            trainer.save_states(folder / f"{epoch}.states")
            accuracy = (net(images).argmax(axis=1) == labels).mean().asscalar()
            print(f"epoch {epoch}, {store.num_workers} workers: training accuracy {accuracy:.1%}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--checkpoints", type=Path, required=True, help="a folder that all the workers see")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    args.checkpoints.mkdir(parents=True, exist_ok=True)
    train(args.checkpoints, args.epochs)


if __name__ == "__main__":
    main()
