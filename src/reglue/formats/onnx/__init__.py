"""Reading ONNX models into graphs. Writing them is the work of the lowering in ``backends``."""

from reglue.formats.onnx import moves, operators
from reglue.formats.onnx.reader import described, load, read

__all__ = ["described", "load", "moves", "operators", "read"]
