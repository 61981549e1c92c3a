"""What the tests of hybridize share."""

import inspect
import os

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd


def sample(*shape, seed=0):
    return nd.array(np.random.RandomState(seed).uniform(-1, 1, shape))


def close(got, want):
    got, want = (each.asnumpy() if hasattr(each, "asnumpy") else np.asarray(each) for each in (got, want))
    assert got.shape == want.shape
    np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)


def ready(block, **options):
    block.initialize(mx.init.Uniform(0.5))
    block.hybridize(**options)
    return block


def hybridized(function, **options):
    return ready(gluon.nn.HybridLambda(function), **options)


def line_of(function, marker):
    """`file:line` of the line in `function` that contains `marker`."""
    lines, first = inspect.getsourcelines(function)
    offset = next(i for i, line in enumerate(lines) if marker in line)
    return f"{os.path.basename(inspect.getsourcefile(function))}:{first + offset}"


def with_gradients(block, *inputs):
    """The output, then the gradients of the inputs and of the parameters."""
    inputs = [each.copy() for each in inputs]
    for each in inputs:
        each.attach_grad()
    with autograd.record():
        output = block(*inputs)
    output.backward(sample(*output.shape, seed=9))
    parameters = sorted(block.collect_params().items())
    return [output, *(each.grad for each in inputs), *(p.grad().copy() for _, p in parameters if p.grad_req != "null")]


def traces(block):
    return sum("trace" in line for line in block._compiler.history)


def with_ones(block):
    block.initialize(mx.init.One())
    block.hybridize()
    return block


def values(array):
    return array.asnumpy().ravel().tolist()


def reloaded(block, folder, names="data"):
    graph, weights = block.export(str(folder / "model"))
    return gluon.SymbolBlock.imports(graph, names, weights)
