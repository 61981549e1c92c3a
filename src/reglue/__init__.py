"""The engine behind the ``mxnet`` package."""

__version__ = "0.2.0"
