"""A backend of one's own: a rewrite rule, and regions of elementwise operators that NumPy runs."""

import numpy as np
import torch

import mxnet as mx
from mxnet.gluon import nn
from reglue.backends.registry import Backend, Built, register
from reglue.graph.interpreter import evaluate
from reglue.passes.patterns import P
from reglue.passes.rewrite import Decline, rewrite_pass, rule

FUNCTIONS = {"exp": np.exp, "negative": np.negative, "square": np.square, "tanh": np.tanh}


@rule(P("_power_scalar")().named("power"))
def square_instead_of_power(site, power):
    if power.values.scalar != 2:
        return Decline("the exponent is not 2")
    return site.add("square", *power.inputs)


def objection(node):
    return None if node.op in FUNCTIONS else "NumPy has no function for it here"


def build(graph, specs, constants):
    """Called on a region's first run, with the shapes of its values and with its weights."""
    print(f"building a region of {', '.join(node.op for node in graph.operators)}")

    def run(tensors):
        arrays = [tensor.numpy() for tensor in tensors]
        results = evaluate(graph, arrays, lambda node, inputs: [FUNCTIONS[node.op](*inputs)])
        return [torch.from_numpy(result) for result in results]

    return Built(run)


register(Backend("numpy", [rewrite_pass("squares", square_instead_of_power)], objection, build))


def main():
    net = nn.HybridSequential()
    net.add(nn.Dense(4), nn.HybridLambda(lambda F, x: F.exp(F.negative(x**2))), nn.Dense(2))
    net.initialize(mx.init.Xavier())
    x = mx.nd.random.normal(shape=(3, 5))
    plain = net(x)
    net.optimize_for(x, backend="numpy")
    print(f"largest difference from plain: {(net(x) - plain).abs().max().asscalar():.1e}")


if __name__ == "__main__":
    main()
