"""The ways to run a graph: torch operators in a straight line, and regions handed to other runtimes."""

from reglue.backends import onnxruntime, regions

__all__ = ["onnxruntime", "regions"]
