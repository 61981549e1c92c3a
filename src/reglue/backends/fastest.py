"""MXNet's names for its fused CPU inference, which stand for the fastest runtime that is installed."""

from collections.abc import Mapping

from torch import Tensor

from reglue.backends import cpu, onnxruntime, openvino
from reglue.backends.registry import Backend, Built, Choice, register
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import INT8, Node


def _build(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    return (openvino.build if openvino.is_installed() else onnxruntime.build)(graph, specs, constants)


register(
    Backend("MKLDNN", objection=cpu.objection, build=_build, worthwhile=cpu.worthwhile),
    *(name + suffix for name in ("MKLDNN", "ONEDNN", "DNNL") for suffix in ("", "_QUANTIZE")),
)


def default_for(graph: Graph) -> Choice | None:
    """An int8 graph gets a backend unasked, because torch would only imitate its integers in float."""
    return Choice("MKLDNN", {}) if any(INT8 in node.attrs for node in graph.operators) else None
