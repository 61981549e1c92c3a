"""The experimental parts of MXNet."""

from mxnet.contrib import amp, autograd, io, ndarray, onnx, quantization, svrg_optimization, symbol, tensorboard, text
from mxnet.contrib import ndarray as nd
from mxnet.contrib import quantization as quant
from mxnet.contrib import symbol as sym
