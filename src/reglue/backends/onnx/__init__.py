"""Lowering graphs to ONNX. Each module registers the operators of one family."""

from reglue.backends.onnx import arithmetic, detection, gathering, integers, layers, moves, numpy, sequences

__all__ = ["arithmetic", "detection", "gathering", "integers", "layers", "moves", "numpy", "sequences"]
