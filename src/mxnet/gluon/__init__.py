"""Gluon: models as Python classes."""

from mxnet.gluon import block, contrib, data, loss, model_zoo, nn, parameter, rnn, trainer, utils
from mxnet.gluon.block import Block, HybridBlock, SymbolBlock
from mxnet.gluon.parameter import Constant, DeferredInitializationError, Parameter, ParameterDict, tensor_types
from mxnet.gluon.trainer import Trainer
