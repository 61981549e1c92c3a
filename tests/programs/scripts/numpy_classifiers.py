"""Image classification with ``mx.np``, textbook style: softmax regression from scratch, then a residual network."""

import argparse
import json
import os
import tempfile

import numpy as onp

from mxnet import autograd, gluon, init, np, npx
from mxnet.gluon import nn

npx.set_np()

CLASSES, SIDE, BATCH = 4, 8, 16


def load_array(arrays, batch_size):
    return gluon.data.DataLoader(gluon.data.ArrayDataset(*arrays), batch_size, shuffle=False)


def make_data(rng, count):
    labels = rng.randint(CLASSES, size=count)
    images = rng.normal(0, 0.8, (count, 1, SIDE, SIDE))
    images[onp.arange(count), 0, :, 2 * labels] += 1 + 0.5 * labels[:, None]
    return np.array(images, dtype="float32"), np.array(labels, dtype="int32")


def softmax(X):
    powers = np.exp(X - X.max(axis=1, keepdims=True))
    return powers / powers.sum(1, keepdims=True)


def correct(y_hat, y):
    hits = y_hat.argmax(axis=1).astype(y.dtype) == y
    return float(hits.astype(y.dtype).sum())


def train_from_scratch(rng, batches):
    W, b = np.array(rng.normal(0, 0.05, (SIDE * SIDE, CLASSES)), dtype="float32"), np.zeros(CLASSES)
    for param in (W, b):
        param.attach_grad()
    losses = []
    for _ in range(2):
        for X, y in batches:
            with autograd.record():
                y_hat = softmax(np.dot(X.reshape((-1, W.shape[0])), W) + b)
                loss = -np.log(y_hat[range(len(y_hat)), y]) + 0.01 * (W**2).sum() / 2
            loss.backward()
            for param in (W, b):
                param[:] = param - 0.2 * param.grad / len(X)
            losses.append(float(loss.mean()))
    return W, b, losses


class Residual(nn.HybridBlock):
    def __init__(self, channels, strides, **kwargs):
        super().__init__(**kwargs)
        self.conv1 = nn.Conv2D(channels, kernel_size=3, padding=1, strides=strides, use_bias=False)
        self.conv2 = nn.Conv2D(channels, kernel_size=3, padding=1, use_bias=False)
        self.shortcut = nn.Conv2D(channels, kernel_size=1, strides=strides)
        self.bn1, self.bn2 = nn.BatchNorm(), nn.BatchNorm()

    def hybrid_forward(self, F, X):
        Y = F.npx.relu(self.bn1(self.conv1(X)))
        return F.np.maximum(self.bn2(self.conv2(Y)) + self.shortcut(X), 0)


def make_network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, kernel_size=3, padding=1, activation="sigmoid"), Residual(6, strides=2))
    net.add(nn.AvgPool2D(pool_size=2, strides=2), nn.Dense(12, activation="relu"), nn.Dropout(0), nn.Dense(CLASSES))
    return net


def seed_parameters(params, rng):
    """Draw every parameter from ``rng``, in name order."""
    for name, param in sorted(params.items()):
        centre = 1.0 if name.endswith(("gamma", "running_var")) else 0.0
        scale = onp.prod(param.shape[1:]) ** -0.5 if len(param.shape) > 1 else 0.1
        param.data()[:] = np.array(rng.normal(centre, scale, param.shape), dtype="float32")


def listed(values):
    values = values.asnumpy() if isinstance(values, np.ndarray) else values
    return onp.asarray(values, dtype="float64").round(6).tolist()


def main(eager):
    rng = onp.random.RandomState(10)
    batches = load_array(make_data(rng, 56), BATCH)
    X_test, y_test = make_data(rng, 20)
    W, b, scratch_losses = train_from_scratch(rng, batches)
    scratch_scores = X_test.reshape(len(X_test), -1) @ W + b

    net = make_network()
    net.initialize(init.Xavier(), ctx=npx.cpu())
    X, layer_shapes = X_test[:1], []
    for layer in net:
        X = layer(X)
        layer_shapes.append([layer.name, X.shape])
    seed_parameters(net.collect_params(), rng)
    if not eager:
        net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.8})
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    losses = []
    for _ in range(2):
        for X, y in batches:
            with autograd.record():
                loss = cross_entropy(net(X), y)
            loss.backward()
            trainer.step(X.shape[0])
            losses.append(loss.mean().item())

    with tempfile.TemporaryDirectory() as folder:
        path = os.path.join(folder, "net.params")
        net.save_parameters(path)
        saved_names = sorted(npx.load(path))
        clone = make_network()
        clone.load_parameters(path)

    probabilities = npx.softmax(clone(X_test))
    guesses = probabilities.argmax(axis=1)
    wrong = guesses != y_test.astype(guesses.dtype)
    confusion = np.dot(npx.one_hot(y_test, CLASSES).T, np.eye(CLASSES)[guesses])
    return {
        "scratch_losses": listed(scratch_losses),
        "scratch_bias": listed(b),
        "scratch_correct": correct(scratch_scores, y_test),
        "layer_shapes": layer_shapes,
        "saved_names": saved_names,
        "losses": listed(losses),
        "probabilities": listed(probabilities[:3]),
        "confusion": listed(confusion),
        "confidence_when_wrong": listed(probabilities.max(axis=1)[wrong]),
        "spread": listed(np.stack([probabilities.mean(axis=0), probabilities.std(axis=0)])),
        "dtypes": [str(array.dtype) for array in (probabilities, guesses, wrong, y_test / 2, np.arange(3))],
        "scalar_shape": loss.sum().shape,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--eager", action="store_true", help="do not hybridize")
    print(json.dumps(main(parser.parse_args().eager)))
