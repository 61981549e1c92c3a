"""Recurrent cells, which take one step at a time, and fused layers, which take a whole sequence."""

from mxnet.gluon.rnn import _custom, rnn_cell, rnn_layer
from mxnet.gluon.rnn.rnn_cell import *
from mxnet.gluon.rnn.rnn_layer import *

__all__: list[str] = []
__all__ += rnn_cell.__all__
__all__ += rnn_layer.__all__
