"""The ways to run a graph: torch operators in a straight line, and regions handed to other runtimes."""

from reglue.backends import fastest, inductor, onnxruntime, openvino, regions

__all__ = ["fastest", "inductor", "onnxruntime", "openvino", "regions"]
