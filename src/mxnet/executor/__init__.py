"""A symbol bound to arrays."""

from mxnet.executor._executor import Bound, Executor, bind, simple_bind

__all__ = ["Executor"]
