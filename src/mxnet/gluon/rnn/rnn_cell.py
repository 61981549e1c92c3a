"""Recurrent cells. Each maps ``(inputs, states)`` to ``(output, new_states)``."""

from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from mxnet.gluon.rnn._composite import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from mxnet.gluon.rnn._gated import GRUCell, LSTMCell, RNNCell
from mxnet.gluon.rnn._modifiers import DropoutCell, ModifierCell, ResidualCell, ZoneoutCell

__all__ = [
    "BidirectionalCell",
    "DropoutCell",
    "GRUCell",
    "HybridRecurrentCell",
    "HybridSequentialRNNCell",
    "LSTMCell",
    "ModifierCell",
    "RNNCell",
    "RecurrentCell",
    "ResidualCell",
    "SequentialRNNCell",
    "ZoneoutCell",
]
