"""Where MXNet kept ``meshgrid``."""

from mxnet.numpy._shapes import meshgrid

__all__ = ["meshgrid"]
