from typing import Any, assert_type

import numpy as np

import mxnet as mx
from mxnet import autograd, nd
from mxnet.ndarray import NDArray
from mxnet.ndarray.sparse import CSRNDArray, RowSparseNDArray

x = nd.zeros((2, 3), ctx=mx.cpu(), dtype="float32")
assert_type(x, NDArray)
assert_type(nd.array([[1, 2]], dtype=np.int32), NDArray)
assert_type(nd.array(np.ones(3)), NDArray)
assert_type(nd.arange(np.int64(4)), NDArray)
assert_type(x + 1, NDArray)
assert_type(2.0 * x - x / np.float32(2) ** 2, NDArray)
assert_type(-x > 0, NDArray)
assert_type(x == x, NDArray)
assert_type(x.sum(axis=1, keepdims=True), NDArray)
assert_type(x.reshape((3, -1)).reshape(6).astype("int32"), NDArray)
assert_type(x[0], NDArray)
assert_type(x[:, None, ...][[0, 1]][x], NDArray)
assert_type(x.T, NDArray)
assert_type(x.shape, tuple[int, ...])
assert_type(x.asnumpy(), np.ndarray[Any, Any])
assert_type(x.copyto(mx.gpu()), NDArray)
assert_type(list(x), list[NDArray])
x[:] = 1
x += x

assert_type(nd.dot(x, x, transpose_b=True), NDArray)
assert_type(nd.maximum(x, 0), NDArray)
assert_type(nd.concat(x, x, dim=0), NDArray)
assert_type(nd.Convolution(x, x, kernel=(3, 3), num_filter=8, no_bias=True), NDArray)
assert_type(nd.linalg.gemm2(x, x), NDArray)
assert_type(nd.random.normal(0, 1, shape=(2, 3)), NDArray)
assert_type(mx.random.uniform(shape=3), NDArray)

# The arguments decide how many outputs there are.
assert_type(nd.split(x, num_outputs=3), list[NDArray])
assert_type(x.split(num_outputs=3), list[NDArray])
assert_type(nd.topk(x, k=2), NDArray)
assert_type(nd.topk(x, k=2, ret_typ="both"), list[NDArray])
assert_type(nd.BatchNorm(x, x, x, x, x, output_mean_var=True), list[NDArray])

x.attach_grad()
with autograd.record():
    y = (x * x).mean()
y.backward()
assert_type(x.grad, NDArray | Any)  # it is None before attach_grad
x[:] = x - 0.1 * x.grad
assert_type(autograd.grad(y, [x]), list[NDArray])

csr = x.tostype("csr")
assert_type(csr, CSRNDArray)
assert_type(csr.indptr, NDArray)
assert_type(csr.sum(axis=1), NDArray)
assert_type(nd.sparse.dot(csr, x), NDArray)
assert_type(nd.sparse.row_sparse_array(([[1]], [0]), shape=(2, 1)).retain(x), RowSparseNDArray)

x.asnumpyy()  # type: ignore[attr-defined]
x.grad.asnumpyy()  # type: ignore[union-attr]
x.indptr  # type: ignore[attr-defined]
x + "a"  # type: ignore[arg-type]
x["a"]  # type: ignore[index]
x.sum(axes=1)  # type: ignore[call-arg]
x.shape()  # type: ignore[operator]
nd.zeros("3")  # type: ignore[arg-type]
nd.zeros(3, "float32")  # type: ignore[arg-type]
nd.zeroes(3)  # type: ignore[attr-defined]
nd.random.gaussian(0, 1)  # type: ignore[attr-defined]
nd.dot(x)  # type: ignore[call-arg]
nd.dot(x, np.ones(3))  # type: ignore[arg-type]
nd.Convolution(x, x, kernal=(3, 3), num_filter=8)  # type: ignore[call-arg]
nd.FullyConnected(x, x, num_hidden=2.5)  # type: ignore[arg-type]
autograd.backward(x.asnumpy())  # type: ignore[arg-type]
mx.gpus()  # type: ignore[attr-defined]
