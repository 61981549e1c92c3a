"""Gluon: models as Python classes."""

from mxnet.gluon import block, loss, nn, parameter, rnn, utils
from mxnet.gluon import block, data, parameter, trainer
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types
from mxnet.gluon.trainer import Trainer
