"""Lowering graphs to ONNX. Each module registers the operators of one family."""

from reglue.backends.onnx import (
    arithmetic,
    control_flow,
    detection,
    gathering,
    images,
    integers,
    layers,
    moves,
    numpy,
    regions,
    sampling,
    sequences,
    warping,
)

__all__ = [
    "arithmetic",
    "control_flow",
    "detection",
    "gathering",
    "images",
    "integers",
    "layers",
    "moves",
    "numpy",
    "regions",
    "sampling",
    "sequences",
    "warping",
]
