from typing import assert_type

import mxnet as mx
from mxnet import nd, sym

x = sym.var("x", shape=(2, 3), dtype="float32", init=mx.init.Zero())
net = sym.FullyConnected(data=x, num_hidden=4, name="fc", lr_mult=0.1)
assert_type(net, sym.Symbol)
assert_type(2 * net + x, sym.Symbol)
assert_type(net.sum(axis=1).reshape((-1, 1)), sym.Symbol)
assert_type(sym.split(x, num_outputs=3), sym.Symbol)
assert_type(x.split(num_outputs=3), sym.Symbol)
assert_type(sym.BatchNorm(x, output_mean_var=True)[1], sym.Symbol)
assert_type(sym.zeros((2, 3), "int32"), sym.Symbol)
assert_type(sym.random.uniform(shape=2), sym.Symbol)
assert_type(net.get_internals()["fc_output"], sym.Symbol)
assert_type(net.list_arguments(), list[str])
sym.Custom(data=x, op_type="mine", anything=1)
arguments, outputs, auxiliary = net.infer_shape(x=(2, 3))
rows: int = outputs[0][0]

executor = net.simple_bind(mx.cpu(), x=(2, 3))
assert_type(executor.forward(is_train=True, x=nd.ones((2, 3))), list[nd.NDArray])
executor.backward(nd.ones((2, 4)))

sym.var("x").asnumpy()  # type: ignore[attr-defined]
sym.var(3)  # type: ignore[arg-type]
sym.FullyConected(x, num_hidden=4)  # type: ignore[attr-defined]
sym.FullyConnected(x, num_hiden=4)  # type: ignore[call-arg]
sym.relu(nd.ones(2))  # type: ignore[arg-type]
x + nd.ones(2)  # type: ignore[arg-type]
net.simple_bind("cpu")  # type: ignore[arg-type]
net.infer_shape(x=2)  # type: ignore[arg-type]
