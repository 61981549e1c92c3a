"""Fused CPU inference in ONNX Runtime."""

import ctypes
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor

from reglue.backends.onnx import lowering
from reglue.backends.registry import Backend, Built, Unsupported, register
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Node

_HEAVY = ("Convolution", "Deconvolution", "FullyConnected")
_sessions: WeakSet[Any] = WeakSet()


@functools.cache
def runtime() -> Any:
    """Import ONNX Runtime, with its telemetry off. It is on by default, and must be refused before the import."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_leak_sessions)
    return onnxruntime


def _leak_sessions() -> None:
    # Destroying a session joins its threads, which a forked child does not have.
    for session in _sessions:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))


def new_session(model: Any) -> Any:
    ort = runtime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its idle threads starve torch's
    session = ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    _sessions.add(session)
    return session


def _build(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    if any(specs[entry].dtype is not torch.float32 for node in graph.nodes for entry in node.outputs):
        raise Unsupported("it is not all float32")
    if any(0 in (specs[entry].shape or (0,)) for node in graph.nodes for entry in node.outputs):
        raise Unsupported("it has an empty array or a scalar")
    builder = lowering.Builder(specs)
    model = builder.model(graph, constants)
    try:
        session = new_session(model)
    except Exception as error:  # its exceptions have no base class of their own
        raise Unsupported(f"ONNX Runtime refused it: {error}") from error
    names = [each.name for each in model.graph.input]

    def run(tensors: Sequence[Tensor]) -> list[Tensor]:
        feed = {name: tensor.contiguous().numpy() for name, tensor in zip(names, tensors)}
        return [torch.from_numpy(result) for result in session.run(None, feed)]

    return Built(run, builder.any_size)


# MXNet's names stand for the fastest CPU inference backend.
ONNXRUNTIME = register(
    Backend(
        "onnxruntime",
        objection=lowering.objection,
        build=_build,
        worthwhile=lambda region: any(node.op in _HEAVY for node in region.operators),
    ),
    *(name + suffix for name in ("MKLDNN", "ONEDNN", "DNNL") for suffix in ("", "_QUANTIZE")),
)
