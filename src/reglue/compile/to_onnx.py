"""Where release 0.1.0 kept the export to ONNX."""

from reglue.export.onnx import to_onnx
from reglue.export.sizes import FixedSize

__all__ = ["FixedSize", "to_onnx"]
