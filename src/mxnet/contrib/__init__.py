"""The experimental parts of MXNet."""

from mxnet.contrib import amp, autograd, io, ndarray, symbol, text
from mxnet.contrib import ndarray as nd
from mxnet.contrib import symbol as sym
