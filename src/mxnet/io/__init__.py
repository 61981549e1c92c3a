"""Iterators that feed a Module with batches."""

from mxnet.io import io, utils
from mxnet.io.io import *

__all__ = io.__all__
