"""Where MXNet kept ``genfromtxt``."""

from mxnet.numpy._creation import genfromtxt

__all__ = ["genfromtxt"]
