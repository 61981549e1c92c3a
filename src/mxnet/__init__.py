"""MXNet 1.9's API, provided by reglue."""

from typing import TYPE_CHECKING

from mxnet import libinfo  # first, as it checks the installation

# isort: split
from mxnet import (
    attribute,
    autograd,
    base,
    callback,
    context,
    contrib,
    debug,
    engine,
    error,
    executor,
    executor_manager,
    gluon,
    image,
    initializer,
    io,
    kvstore,
    log,
    lr_scheduler,
    metric,
    model,
    module,
    monitor,
    name,
    ndarray,
    numpy,
    numpy_dispatch_protocol,
    numpy_extension,
    numpy_op_fallback,
    numpy_op_signature,
    onnx,
    operator,
    optimizer,
    profiler,
    random,
    recordio,
    registry,
    rnn,
    runtime,
    symbol,
    test_utils,
    util,
    visualization,
)
from mxnet import image as img
from mxnet import initializer as init
from mxnet import kvstore as kv
from mxnet import module as mod
from mxnet import monitor as mon
from mxnet import ndarray as nd
from mxnet import numpy as np
from mxnet import numpy_extension as npx
from mxnet import random as rnd
from mxnet import symbol as sym
from mxnet import visualization as viz
from mxnet._compat import gluoncv as _gluoncv
from mxnet._compat import moved as _moved
from mxnet._compat import other_paths as _other_paths
from mxnet._compat import retired as _retired
from mxnet._compat import star_imports as _star_imports
from mxnet.attribute import AttrScope
from mxnet.base import MXNetError
from mxnet.context import Context, cpu, cpu_pinned, current_context, gpu
from mxnet.libinfo import __version__
from mxnet.numpy_extension import _namespaces
from mxnet.util import is_np_array, is_np_shape, np_array, np_shape, set_np_shape, use_np, use_np_array, use_np_shape
from reglue.core import determinism as _determinism
from reglue.core.forking import make_fork_safe
from reglue.core.workers import play_role

if TYPE_CHECKING:  # without this, type checkers take the short names for private imports
    __all__ = ["AttrScope", "Context", "MXNetError", "__version__", "cpu", "cpu_pinned", "current_context", "gpu"]
    __all__ += ["img", "init", "kv", "mod", "mon", "nd", "np", "npx", "rnd", "sym", "viz"]
    __all__ += ["is_np_array", "is_np_shape", "np_array", "np_shape", "set_np_shape"]
    __all__ += ["use_np", "use_np_array", "use_np_shape"]

_namespaces.install()
_moved.install()
_other_paths.install()
_star_imports.install()
_gluoncv.install()
np_symbol = vars(symbol)["numpy"]._symbol
make_fork_safe()
_determinism.enforce_if_asked()
play_role()

_RETIRED = {
    "library rtc space tvmop": _retired.USE_CUSTOM_OP,
    "th torch": "Exchange arrays with PyTorch through mx.nd.from_dlpack and NDArray.to_dlpack_for_read.",
    "notebook": "Plot from a callback in mx.callback.",
}
_retired.make_importable(__name__, "library notebook notebook.callback rtc torch", _RETIRED)

if not TYPE_CHECKING:  # a type checker would accept any name

    def __getattr__(key: str) -> object:
        return _retired.lookup(__name__, key, _RETIRED)
