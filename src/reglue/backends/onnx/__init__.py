"""Lowering graphs to ONNX. Each module registers the operators of one family."""

from reglue.backends.onnx import layers, tensors

__all__ = ["layers", "tensors"]
