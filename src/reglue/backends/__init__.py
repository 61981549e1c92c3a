"""The ways to run a graph: torch operators in a straight line, and regions handed to other runtimes."""

from reglue.backends import inductor, onnxruntime, regions

__all__ = ["inductor", "onnxruntime", "regions"]
