"""Helpers for testing operators, blocks and optimizers."""

import importlib
from collections import OrderedDict
from contextlib import contextmanager
from typing import Any

from mxnet.context import Context, current_context
from mxnet.ndarray import array
from mxnet.runtime import Features
from mxnet.symbol import Symbol
from mxnet.test_utils._comparison import *
from mxnet.test_utils._downloads import *
from mxnet.test_utils._inputs import *
from mxnet.test_utils._settings import *
from mxnet.test_utils._sparse import *
from mxnet.test_utils._statistics import *
from mxnet.test_utils._symbolic import *
from mxnet.test_utils._training import *
from mxnet.util import get_cuda_compute_capability, getenv, setenv, use_np

# Existing tests count on ``from mxnet.test_utils import *`` for these modules. They are imported on first use.
_MODULES = {"mx": "mxnet", "np": "numpy", "npt": "numpy.testing", "rnd": "numpy.random", "ss": "scipy.stats"} | {
    name: name
    for name in ("errno", "json", "logging", "numbers", "os", "platform", "struct", "sys", "time", "traceback")
}

__all__ = sorted({*(name for name in globals() if not name.startswith("_")), *_MODULES} - {"Any", "importlib"})


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return importlib.import_module(_MODULES[name])
