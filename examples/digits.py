"""The main job: train a hybridized residual network on handwritten digits, export it, and run it optimized.

The data is scikit-learn's copy of the UCI optical digits (E. Alpaydin and C. Kaynak): 1,797 images of 8 x 8 pixels.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from tqdm import tqdm

import mxnet as mx
from mxnet import autograd, gluon, nd
from mxnet.gluon import nn


class Residual(gluon.HybridBlock):
    def __init__(self, channels):
        super().__init__()
        with self.name_scope():
            self.body = nn.HybridSequential()
            self.body.add(*convolution(channels), nn.Activation("relu"), *convolution(channels))

    def hybrid_forward(self, F, x):
        return F.relu(x + self.body(x))


def convolution(channels, strides=1):
    return nn.Conv2D(channels, 3, strides, padding=1, use_bias=False), nn.BatchNorm()


def build():
    net = nn.HybridSequential()
    with net.name_scope():
        net.add(*convolution(16), nn.Activation("relu"), Residual(16))
        net.add(*convolution(32, strides=2), nn.Activation("relu"), Residual(32))
        net.add(nn.GlobalAvgPool2D(), nn.Dense(10))
    net.initialize(mx.init.Xavier(magnitude=2))
    return net


def split_digits():
    """Return (images, labels) for training, and for a fifth that is held out."""
    digits = load_digits()
    images, labels = (digits.images[:, None] / 16).astype("float32"), digits.target.astype("float32")
    test, train = np.split(np.random.RandomState(0).permutation(len(images)), [len(images) // 5])
    return (images[train], labels[train]), (images[test], labels[test])


def train(net, images, labels, epochs):
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(images, labels), 64, shuffle=True, last_batch="discard")
    schedule = mx.lr_scheduler.CosineScheduler(epochs * len(loader), base_lr=0.01)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.01, "lr_scheduler": schedule})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    with tqdm(total=epochs * len(loader), desc="training", unit="batch") as progress:
        for _ in range(epochs):
            for x, y in loader:
                with autograd.record():
                    loss = cross_entropy(net(x), y)
                loss.backward()
                trainer.step(len(x))
                progress.set_postfix(loss=f"{loss.mean().asscalar():.3f}", refresh=False)
                progress.update()


def milliseconds(net, x, runs=100):
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        net(x).wait_to_read()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--out", type=Path, help="a folder in which to keep the exported model")
    args = parser.parse_args()
    if args.epochs < 1:
        parser.error("--epochs must be at least 1")

    mx.random.seed(0)
    np.random.seed(0)
    training, (images, labels) = split_digits()
    net = build()
    net.hybridize()
    train(net, *training, args.epochs)

    x = nd.array(images)
    scores = net(x).asnumpy()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.out or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        graph, weights = net.export(folder / "digits")
        optimized = gluon.SymbolBlock.imports(graph, "data", weights)
    optimized.optimize_for(x, backend="MKLDNN")
    optimized_scores = optimized(x).asnumpy()
    difference = np.abs(optimized_scores - scores).max() / np.abs(scores).max()

    print(f"test accuracy: {(scores.argmax(1) == labels).mean():.1%} of {len(labels)} images")
    print(f"exported, loaded and optimized: {(optimized_scores.argmax(1) == labels).mean():.1%}, ", end="")
    print(f"with scores that differ by at most {difference:.1e} of the largest")
    print(f"\n{'median ms for':<14}{'1 image':>10}{f'{len(x)} images':>12}")
    for name, model, hybrid in (("eager", net, False), ("hybridized", net, True), ("optimized", optimized, None)):
        if hybrid is not None:
            model.hybridize(hybrid)
        print(f"{name:<14}{milliseconds(model, x[:1]):>10.3f}{milliseconds(model, x, runs=20):>12.3f}")
    if difference > 1e-4:
        raise SystemExit("The optimized model does not agree with the plain one.")


if __name__ == "__main__":
    main()
