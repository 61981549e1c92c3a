"""What the client scenarios share. This runs on reglue and on the real MXNet alike.

A scenario takes ``hybridize`` and returns a dict of results. Weights and inputs come from NumPy, so both sides have
the same ones, and nothing is downloaded.
"""

import contextlib
import functools
import random
import zlib
from typing import NamedTuple

import numpy as np

import mxnet as mx

SCENARIOS = {}
_KEPT = 16  # elements of each result


class Draws(NamedTuple):
    """Random samples, along the first axis. Their streams differ from MXNet's, so their quartiles are compared."""

    samples: np.ndarray


def scenario(*variants):
    def register(function):
        for variant in variants or [None]:
            name = f"{function.__module__}.{function.__name__}"
            SCENARIOS[f"{name}:{variant}" if variant else name] = (
                functools.partial(function, variant) if variant else function
            )
        return function

    return register


def stream(name):
    return np.random.RandomState(zlib.crc32(name.encode()))


def noise(*shape):
    return mx.nd.array(stream(str(shape)).uniform(-1, 1, shape))


def tokens(count, *shape):
    return mx.nd.array(stream(str(shape)).randint(count, size=shape))


def _values(name, shape):
    """Of a size that neither dies out nor blows up in a deep network. None leaves a constant as it is."""
    if name.endswith(("gamma", "_var")):
        return stream(name).uniform(0.5, 1, shape)
    if name.endswith(("bias", "beta", "_mean")):
        return stream(name).uniform(-0.1, 0.1, shape)
    if name.endswith(("weight", "embedding")):
        return stream(name).uniform(-1, 1, shape) * np.sqrt(4 / np.prod(shape[1:] or shape))
    return None


@contextlib.contextmanager
def _weights_by_name():
    original = mx.init.Initializer.__call__

    def initialize(self, name, array):
        original(self, name, array)
        if (values := _values(name, array.shape)) is not None:
            array[:] = (mx.np if isinstance(array, mx.np.ndarray) else mx.nd).array(values)

    mx.init.Initializer.__call__ = initialize
    try:
        yield
    finally:
        mx.init.Initializer.__call__ = original


def run(name, hybridize):
    for seed in (random.seed, np.random.seed, mx.random.seed):
        seed(0)
    try:
        with mx.name.NameManager(), _weights_by_name():
            return dict(flattened(SCENARIOS[name](hybridize)))
    finally:
        mx.npx.reset_np()


def flattened(result, path=""):
    if isinstance(result, Draws):
        yield path, result
    elif isinstance(result, dict | list | tuple):
        for key, each in result.items() if isinstance(result, dict) else enumerate(result):
            yield from flattened(each, f"{path} {key}".strip())
    elif result is not None:
        yield path, np.asarray(result.asnumpy() if hasattr(result, "asnumpy") else result, np.float64)


def summary(result):
    """A few elements, and a random projection, in which every element counts."""
    if isinstance(result, Draws):
        quartiles = np.quantile(result.samples.reshape(len(result.samples), -1)[:, :_KEPT], [0.25, 0.5, 0.75], axis=0)
        return {"shape": list(result.samples.shape), "quartiles": quartiles.tolist()}
    flat = result.ravel()
    picked = flat[stream("places").permutation(flat.size)[:_KEPT]]
    projection = flat @ stream("projection").choice([-1, 1], flat.size) / np.sqrt(max(flat.size, 1))
    size = np.sqrt(np.mean(flat**2)) if flat.size else 0.0
    return {"shape": list(result.shape), "values": [float(f"{x:.6g}") for x in (size, projection, *picked)]}


def ready(net, hybridize):
    net.initialize()
    net.hybridize(hybridize)
    return net


def twice(function, *args):
    """The first call of a hybridized block traces it, and the second runs the plan."""
    function(*args)
    return function(*args)


def gradients(net):
    """The norm of each parameter's gradient."""
    learned = [each for each in net.collect_params().values() if each.grad_req != "null"]
    return np.array([np.linalg.norm(each.grad().asnumpy().astype(np.float64)) for each in learned])


def differentiated(net, *inputs, loss=None, train_mode=True, call=None):
    """Return the outputs and the gradients of a loss on them."""

    def step():
        with mx.autograd.record(train_mode):
            outputs = (call or net)(*inputs)
            total = loss(outputs) if loss else sum((each * each).mean() for each in _arrays(outputs))
        total.backward(train_mode=train_mode)
        return outputs, total

    outputs, total = twice(step)
    return {"outputs": outputs, "loss": total, "gradients": gradients(net)}


def _arrays(outputs):
    if isinstance(outputs, list | tuple):
        return [array for each in outputs for array in _arrays(each)]
    return [] if outputs is None else [outputs]
