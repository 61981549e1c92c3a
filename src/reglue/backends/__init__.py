"""The ways to run a graph: torch operators in a straight line, and regions handed to other runtimes."""

from reglue.backends import cuda_graphs, inductor, onnxruntime, openvino, regions

__all__ = ["cuda_graphs", "inductor", "onnxruntime", "openvino", "regions"]
