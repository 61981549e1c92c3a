"""The iterators, at their second import path."""

from mxnet.io._arrays import NDArrayIter
from mxnet.io._batches import DataBatch, DataDesc, DataIter, PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter"]
