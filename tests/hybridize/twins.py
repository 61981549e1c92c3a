"""An eager block and a hybridized one, each held to a result from NumPy."""

import numpy as np

import mxnet as mx
from mxnet.gluon import nn

ERRORS = (mx.MXNetError, ValueError, TypeError)


def sample(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def close(got, want, tol=1e-5):
    got, want = got.asnumpy(), np.asarray(want)
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=tol, atol=tol)


def affine(layer, x):
    return x @ layer.weight.data().asnumpy().T + layer.bias.data().asnumpy()


def ready(net, hybrid=True):
    net.initialize(mx.init.Uniform(0.5))
    if hybrid:
        net.hybridize()
    return net


def both_modes(make):
    """Yield a fresh eager block, then a fresh hybridized one."""
    for hybrid in (False, True):
        yield ready(make(), hybrid)


def both_modes_of(function):
    return both_modes(lambda: nn.HybridLambda(function))


def assert_mentions(error, *facts):
    """Each fact is a name or a shape; case, spaces and brackets are free."""
    text = str(error).lower().replace(" ", "")
    for fact in facts:
        forms = [sep.join(map(str, fact)) for sep in ",x"] if isinstance(fact, tuple) else [fact.lower()]
        assert any(form in text for form in forms), f"{fact!r} is missing from: {error}"
