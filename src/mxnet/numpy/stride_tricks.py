"""Where MXNet kept ``broadcast_arrays``."""

from mxnet.numpy._shapes import broadcast_arrays

__all__ = ["broadcast_arrays"]
