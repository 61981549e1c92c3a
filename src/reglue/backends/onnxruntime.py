"""Fused CPU inference in ONNX Runtime."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.backends import cpu
from reglue.backends.registry import Backend, Built, Unsupported, register
from reglue.core import settings
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import Node


@functools.cache
def runtime() -> Any:
    """Import ONNX Runtime, with its telemetry off. It is on by default, and must be refused before the import."""
    settings.ORT_DISABLE_TELEMETRY.set("1")
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def new_session(model: Any, optimized_path: str = "") -> Any:
    """``model`` may be a path. The graph that the runtime makes of it is written to ``optimized_path``, if any."""
    ort = runtime()
    options = ort.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 4
    options.optimized_model_filepath = optimized_path
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or its idle threads starve torch's
    source = model if isinstance(model, str) else model.SerializeToString()
    session = ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    cpu.leak_after_fork(session)
    return session


def build(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    model, any_size, _ = cpu.lowered(graph, specs, constants)
    try:
        session = new_session(model)
    except Exception as error:  # its exceptions have no base class of their own
        raise Unsupported(f"ONNX Runtime refused it: {error}") from error
    inputs, outputs = ([each.name for each in group] for group in (model.graph.input, model.graph.output))

    def run(tensors: Sequence[Tensor]) -> list[Tensor]:
        # Nothing is copied: the runtime reads our inputs in place, and we keep its outputs.
        feed = {name: tensor.contiguous().numpy() for name, tensor in zip(inputs, tensors)}
        return [torch.from_numpy(result) for result in session.run(outputs, feed)]

    # In a forked child, the calling thread does the work that it offers to the missing ones.
    return Built(cpu.on_finite_inputs(run, graph, constants), any_size, survives_fork=True)


register(Backend("onnxruntime", objection=cpu.objection, build=build, worthwhile=cpu.worthwhile))
