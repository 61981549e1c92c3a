"""Several threads call one block."""

import threading

import numpy as np

import mxnet as mx
from hybridize import twins
from isolation import isolated
from mxnet import nd
from mxnet.gluon import nn
from refusals import cases
from small_models import HYBRID_FLAGS, close, sample, small_cnn


def in_threads(work, count=4):
    results, start = {}, threading.Barrier(count)

    def run(index):
        start.wait()
        try:
            results[index] = work(index)
        except Exception as error:
            results[index] = error

    threads = [threading.Thread(target=run, args=(index,)) for index in range(count)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for result in results.values():
        if isinstance(result, Exception):
            raise result
    return [results[index] for index in range(count)]


@cases(HYBRID_FLAGS)
@isolated
def test_one_block_called_from_four_threads(case):
    net = small_cnn(**HYBRID_FLAGS[case])
    inputs = [sample(1 + index, 3, 8 + index, 8, seed=index) for index in range(4)]
    want = [net(nd.array(x)).asnumpy() for x in inputs]
    got = in_threads(lambda index: [net(nd.array(inputs[index])).asnumpy() for _ in range(200)])
    for runs, expected in zip(got, want):
        np.testing.assert_allclose(runs, [expected] * 200, atol=1e-4)


@isolated
def test_first_call_of_a_block_comes_from_four_threads():
    x = sample(2, 3, 8, 8)
    for _ in range(20):
        net = small_cnn()
        for got in in_threads(lambda index, net=net: net(nd.array(x)).asnumpy()):
            close(net(nd.array(x)), got)


def in_loader_threads(function, count):
    """Return [function(0), ..., function(count - 1)], each call on its own thread."""
    work = mx.gluon.data.SimpleDataset(list(range(count))).transform(function)
    return list(
        mx.gluon.data.DataLoader(
            work, batch_size=1, num_workers=count, thread_pool=True, batchify_fn=lambda items: items[0], timeout=10
        )
    )


def let_other_threads_run(steps=2_000_000):
    for _ in range(steps):
        pass


def test_first_calls_from_several_threads_share_one_initialisation():
    class Slow(mx.init.Initializer):
        def _init_weight(self, name, array):
            let_other_threads_run()
            array[:] = 0.5

    def call(i):
        let_other_threads_run(i * 500_000)
        return net(mx.nd.array(x[i])).asnumpy()

    x, net = twins.sample(3, 2, 4), nn.Dense(1)
    net.initialize(Slow())
    np.testing.assert_allclose(in_loader_threads(call, 3), x.sum(axis=2, keepdims=True) / 2, atol=1e-5)
