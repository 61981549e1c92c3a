"""What differs on a GPU. Tests that take ``gpu`` need --device gpu; the others imitate one."""

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

import mxnet as mx
from hybridize.helpers import close, sample
from mxnet import autograd, gluon, nd
from reglue.core import gpus
from reglue.ops.call import bind

PRODUCTS = [
    ("dot", {}),
    ("batch_dot", {}),
    ("_np_dot", {}),
    ("_npi_matmul", {}),
    ("_npi_tensordot", {"a_axes_summed": 2, "b_axes_summed": 1}),
    ("_npi_tensordot_int_axes", {"axes": 1}),
    ("_npi_einsum", {"subscripts": "bij,bjk->bik"}),
]


@pytest.fixture
def gpu(device):
    if device.device_type != "gpu":
        pytest.skip("needs --device gpu")
    return device


def test_waitall_opens_no_gpu_that_is_not_in_use(monkeypatch):
    opened = []
    monkeypatch.setattr(gpus, "in_use", set())
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 8)
    monkeypatch.setattr(torch.cuda, "synchronize", opened.append)
    assert mx.gpu(5).device.index == 5
    nd.waitall()
    assert opened == [5]


@pytest.mark.parametrize(("name", "attrs"), PRODUCTS)
def test_no_product_of_integers_is_asked_of_cuda(name, attrs):
    places = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            if function.overloadpacket.__name__ in ("mm", "bmm"):
                places.append(args[0].device.type)
            return function(*args, **kwargs or {})

    with FakeTensorMode(), Watch():
        operand = torch.empty((2, 2, 2), dtype=torch.int64, device="cuda")
        assert bind(name, attrs, 2).kernel(operand, operand).is_cuda
    assert places == ["cpu"]


def test_a_product_of_integers_keeps_every_digit(device):
    large = nd.array([[2**55 + 1, 2]], dtype="int64")
    product = nd.dot(large, nd.ones((2, 1), dtype="int64"))
    assert (product.context, product.asscalar()) == (device, 2**55 + 3)


def test_the_backward_of_a_function_sees_the_modes_of_its_caller(device):
    class Noting(autograd.Function):
        def forward(self, x):
            return x

        def backward(self, gradient):
            self.seen = autograd.is_training(), mx.is_np_shape(), mx.current_context()
            return gradient

    function, x = Noting(), nd.ones(2)
    x.attach_grad()
    with autograd.record():
        y = function(x)
    with mx.np_shape():
        y.backward()
    assert function.seen == (True, True, device)


def test_a_loader_pins_its_batches(gpu):
    (batch,) = gluon.data.DataLoader(np.ones((4, 2), "float32"), 4, pin_memory=True)
    assert batch.context == mx.cpu_pinned() and batch._data.is_pinned()


def test_each_gpu_replays_its_own_cuda_graph(gpu, monkeypatch):
    if mx.context.num_gpus() < 2:
        pytest.skip("needs two GPUs")
    monkeypatch.setenv("MXNET_ENABLE_CUDA_GRAPHS", "1")
    net = gluon.nn.Dense(2, in_units=3)
    net.initialize(mx.init.One(), [mx.gpu(0), mx.gpu(1)])
    net.hybridize(static_alloc=True, static_shape=True)
    for seed in range(10):
        x = sample(4, 3, seed=seed).as_in_context(mx.gpu(seed % 2))
        close(net(x), x.sum(axis=1, keepdims=True).tile((1, 2)))
