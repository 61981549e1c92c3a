"""MXNet 1.9's API, provided by reglue."""

from mxnet import (
    attribute,
    autograd,
    base,
    context,
    executor,
    gluon,
    initializer,
    kvstore,
    lr_scheduler,
    metric,
    name,
    ndarray,
    operator,
    optimizer,
    random,
    registry,
    symbol,
    util,
)
from mxnet import initializer as init
from mxnet import kvstore as kv
from mxnet import ndarray as nd
from mxnet import random as rnd
from mxnet import symbol as sym
from mxnet.attribute import AttrScope
from mxnet.base import MXNetError
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu
from mxnet.util import is_np_array, is_np_shape, np_array, np_shape, set_np_shape, use_np, use_np_array, use_np_shape
from reglue.core.forking import make_fork_safe

__version__ = "1.9.1"  # the level of the API, which clients check; reglue.__version__ is ours

make_fork_safe()
