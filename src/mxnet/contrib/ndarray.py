"""Another path to ``mx.ndarray.contrib``."""

from mxnet.ndarray.contrib import *  # noqa: F403
