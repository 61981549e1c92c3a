"""No walk over a graph or a tape recurses."""

import mxnet as mx
from isolation import isolated
from mxnet import nd
from small_models import close


def add_ones(x, count=20000):
    for _ in range(count):
        x = x + 1
    return x


@isolated(seconds=120)
def test_chain_of_20000_nodes_saves_loads_runs_and_is_freed():
    add_ones(mx.sym.var("data")).save("chain-symbol.json")
    chain = mx.sym.load("chain-symbol.json")
    assert chain.infer_shape(data=(2,))[1] == [(2,)]
    close(chain.bind(mx.cpu(), {"data": nd.zeros(2)}).forward()[0], [20000, 20000])
    del chain


@isolated(seconds=120)
def test_chain_of_20000_recorded_operations_has_a_gradient():
    x = nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        y = add_ones(x)
    y.backward()
    close(x.grad, [1, 1])
