"""Recurrent cells for symbols. Gluon has its own, in ``gluon.rnn``."""

from mxnet.io import DataBatch, DataDesc, DataIter
from mxnet.rnn import io, rnn, rnn_cell
from mxnet.rnn.io import *
from mxnet.rnn.rnn import *
from mxnet.rnn.rnn_cell import *
from mxnet.symbol._checkpoints import load_checkpoint, save_checkpoint

__all__ = [*io.__all__, *rnn.__all__, *rnn_cell.__all__]
