"""Where release 0.1.0 kept the torch module, as its pickles still say."""

from reglue.export.module import GraphModule

__all__ = ["GraphModule"]
