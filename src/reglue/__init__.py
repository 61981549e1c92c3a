"""The engine behind the ``mxnet`` package."""

__version__ = "0.1.0"
