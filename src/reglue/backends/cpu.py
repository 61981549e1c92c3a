"""What the CPU runtimes share: which nodes they take, and the ONNX model of a region."""

import ctypes
import functools
import os
import platform
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor

from reglue.backends.onnx import lowering
from reglue.backends.registry import Unsupported, fixed_axes
from reglue.core.devices import CPU
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, has_open_shape
from reglue.graph.interpreter import run_on_tensors
from reglue.graph.node import Entry, Node
from reglue.ops.registry import Run
from reglue.passes.rewrite import PassConfig
from reglue.passes.strides import stride_early

Function = Callable[[Sequence[Tensor]], Sequence[Tensor]]
_threaded: WeakSet[Any] = WeakSet()


def leak_after_fork(owner: Any) -> None:
    """Destroying a runtime's object joins its threads, which a forked child does not have."""
    _threaded.add(owner)


def _leak() -> None:
    for owner in _threaded:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(owner))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_leak)


@functools.cache
def weight_bits() -> int:
    """Without VNNI, x86 adds pairs of 8-bit products in 16 bits, which only 7-bit weights cannot overflow."""
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return 8
    features = torch.cpu.get_capabilities()
    return 8 if features.get("avx512_vnni") or features.get("avx_vnni") else 7


def objection(node: Node) -> str | None:
    if node.op == "_contrib_box_nms":
        return "its ONNX form rounds the overlaps differently"
    if node.op == "Dropout" and node.values.mode == "always":
        return "it is random in prediction too"
    return "its uses decide its shape" if has_open_shape(node) else lowering.objection(node, in_regions=True)


def worthwhile(region: Graph) -> bool:
    return any(node.call is not None and node.call.op.multiplies for node in region.operators)


class Lowered(NamedTuple):
    model: Any
    any_size: bool
    exposed: Mapping[str, Node]  # the ONNX operators that NaN or an infinity may reach, even from finite inputs


def on_finite_inputs(function: Function, graph: Graph, constants: Mapping[Node, Tensor]) -> Function:
    """Leave a call with NaN or an infinity in it to torch. One look at them costs less than care in each layer."""

    def run(tensors: Sequence[Tensor]) -> Sequence[Tensor]:
        # Not with torch, whose threads would go on spinning on the cores that the runtime needs.
        if all(np.isfinite(each.numpy()).all() for each in tensors if each.is_floating_point()):
            return function(tensors)
        given = iter(tensors)
        values = [constants[node] if node in constants else next(given) for node in graph.variables]
        return run_on_tensors(graph, values, Run(CPU, False))

    return run


def lowered(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor], **abilities: bool) -> Lowered:
    """Return the model of a region, for finite values of the variables that are not constants.

    ``abilities`` are the fields of ``Target`` in which the runtime differs from ONNX Runtime.
    """
    for spec in (specs[entry] for node in graph.nodes for entry in node.outputs):
        if spec.dtype and spec.dtype.is_floating_point and spec.dtype is not torch.float32:
            raise Unsupported("it is not all float32")
        if 0 in (spec.shape or ()):
            raise Unsupported("it has an empty array")
    config = PassConfig({node: specs[Entry(node)] for node in graph.variables})
    if (strided := stride_early(graph, config)) is not graph:
        graph, specs = strided, config.specs(strided)
    builder = lowering.OnnxBuilder(specs, lowering.Target(True, weight_bits(), finite_inputs=True, **abilities))
    builder.lower(graph, constants)
    inputs = {}
    for number, node in enumerate(each for each in graph.variables if each not in constants):
        shape = specs[Entry(node)].shape or ()
        fixed = range(len(shape)) if builder.pinned else fixed_axes(len(shape))
        inputs[node] = f"in{number}", [s if axis in fixed else f"in{number}_{axis}" for axis, s in enumerate(shape)]
    model = builder.model(inputs, [(f"out{i}", None) for i in range(len(graph.heads))])
    return Lowered(model, not builder.pinned, builder.exposed)
