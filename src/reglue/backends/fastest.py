"""MXNet's names for its fused CPU inference, which stand for the fastest runtime that is installed."""

from collections.abc import Mapping

from torch import Tensor

from reglue.backends import cpu, onnxruntime, openvino
from reglue.backends.registry import Backend, Built, Choice, register
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import INT8, Node


def _build(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    # Without VNNI, ONNX Runtime has the faster int8 convolution, except for the depthwise one.
    groups = [node.values.num_group for node in graph.operators if INT8 in node.attrs and node.op == "Convolution"]
    dense_int8 = set(groups) == {1} and cpu.weight_bits() == 7
    return (openvino.build if openvino.is_installed() and not dense_int8 else onnxruntime.build)(
        graph, specs, constants
    )


register(
    Backend("MKLDNN", objection=cpu.objection, build=_build, worthwhile=cpu.worthwhile),
    *(name + suffix for name in ("MKLDNN", "ONEDNN", "DNNL") for suffix in ("", "_QUANTIZE")),
)


def default_for(graph: Graph) -> Choice | None:
    """An int8 graph gets a backend unasked, because torch would only imitate its integers in float."""
    return Choice("MKLDNN", {}) if graph.is_int8 else None
