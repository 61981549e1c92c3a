"""Fused CPU inference in OpenVINO, which is an extra."""

import functools
import importlib
import importlib.util
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reglue.backends import cpu, onnxruntime
from reglue.backends.registry import Backend, Built, Unsupported, register
from reglue.core import dtypes
from reglue.core.errors import MXNetError
from reglue.core.forking import new_lock
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import INT8, Node
from reglue.passes.rewrite import PassConfig

_STATIC_SHAPES = 3  # compiled for their own sizes, which is faster; any more share one model
# It would give zeros for an index that is out of range, where the others refuse.
_UNCHECKED = ("_contrib_ROIAlign", "gather_nd", "SequenceLast", "SequenceReverse")
_EXACT = ("Cast", "Reshape", "_contrib_quantize_v2", "expand_dims", "slice", "slice_axis", "transpose")
# The ONNX operators that it computes less exactly than ONNX Runtime does.
_INEXACT = {
    "Erf": "its erf loses small values",
    "LRN": "its LRN gives other values for some settings",
    "Mod": "its remainders are inexact",
    "Softplus": "its softrelu loses small values",
    "TopK": "it does not keep ties in order",
}
# Those in which it turns NaN into a number.
_LOSING_NAN = {
    "Cast", "Clip", "Elu", "Equal", "Exp", "Greater", "GreaterOrEqual", "GRU", "HardSigmoid", "Less", "LessOrEqual",
    "LogSoftmax", "LSTM", "Max", "Min", "Relu", "RNN", "Selu", "Sigmoid", "Softmax", "Tanh",
}  # fmt: skip


@functools.cache
def is_installed() -> bool:
    return importlib.util.find_spec("openvino") is not None


def _converter_on_demand(name: str) -> Any:
    """A program that uses OpenVINO itself still finds the converter, and only then is it loaded."""
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return importlib.import_module("openvino.tools.ovc").convert_model


@functools.cache
def runtime() -> tuple[Any, Any, int]:
    """Return the module, its core, and the process that owns their threads."""
    # Its model converter reports each import to a server. Without the converter, no telemetry is even loaded.
    blocked = [name for name in ("openvino.tools.ovc", "openvino_telemetry") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(blocked))  # type: ignore[arg-type]
    try:
        module = importlib.import_module("openvino")
    finally:
        for name in blocked:
            del sys.modules[name]
    if not hasattr(module, "convert_model"):
        vars(module).setdefault("__getattr__", _converter_on_demand)
    return module, module.Core(), os.getpid()


def _require_own_threads() -> None:
    """Compiling needs them, though running does not."""
    if runtime()[2] != os.getpid():
        raise Unsupported("its threads do not survive a fork")


def require_installed(graph: Graph, config: PassConfig) -> Graph:
    if not is_installed():
        raise MXNetError("The openvino backend needs OpenVINO. Install it with: pip install 'reglue[openvino]'")
    return graph


class _Runner:
    """One model, compiled for the first few sets of input shapes and then for all."""

    def __init__(self, model: Any, types: Sequence[Any], settings: Mapping[str, Any]) -> None:
        self._module, self._core, _ = runtime()
        self._model, self._types = self._core.read_model(model.SerializeToString()), types
        self._settings = settings
        self._requests: dict[Any, Any] = {}
        self._lock = new_lock()
        cpu.leak_after_fork(self)

    def request(self, shapes: Any) -> Any:
        if shapes not in self._requests and len(self._requests) >= _STATIC_SHAPES:
            shapes = None
        if shapes not in self._requests:
            _require_own_threads()
            model = self._model.clone()
            if shapes:
                model.reshape({index: self._module.PartialShape(list(shape)) for index, shape in enumerate(shapes)})
            compiled = self._core.compile_model(model, "CPU", self._settings)
            sizes = [tuple(each.shape) if each.partial_shape.is_static else None for each in compiled.outputs]
            self._requests[shapes] = compiled.create_infer_request(), sizes
        return self._requests[shapes]

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        arrays, wrap = [tensor.contiguous().numpy() for tensor in tensors], self._module.Tensor
        with self._lock:
            request, sizes = self.request(tuple([array.shape for array in arrays]))
            for index, array in enumerate(arrays):
                request.set_input_tensor(index, wrap(array, shared_memory=True))
            # It writes straight into new arrays, where their sizes are known.
            results = [None if size is None else np.empty(size, dtype) for size, dtype in zip(sizes, self._types)]
            for index, result in enumerate(results):
                if result is not None:
                    request.set_output_tensor(index, wrap(result, shared_memory=True))
            request.infer(share_outputs=True)
            return [
                torch.from_numpy(request.get_output_tensor(index).data.copy() if result is None else result)
                for index, result in enumerate(results)
            ]


def _settings(graph: Graph) -> dict[str, Any]:
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # its default is bfloat16 or float16 where a CPU has them
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
        "PERFORMANCE_HINT": "LATENCY",
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,  # or it would not use all the threads that it is given
        "DYNAMIC_QUANTIZATION_GROUP_SIZE": 0,
    }
    if any(node.op == "Convolution" and INT8 in node.attrs for node in graph.operators):
        settings["SNIPPETS_MODE"] = "DISABLE"  # its generated loops would take sums away from the convolutions
    return settings


def _refusal(graph: Graph, specs: Inference) -> str | None:
    for node in graph.operators:
        dtype = specs[node.outputs[0]].dtype or torch.float32
        if dtype is torch.int64 or not (dtype.is_floating_point or node.op in _EXACT or "quantized_" in node.op):
            return "it computes with integers in fewer bits"
        if node.op.removeprefix("_npi_") in ("log1p", "expm1"):
            return f"it computes {node.op} in float32, which loses small values"
        if node.op in _UNCHECKED and len(node.inputs) > 1:
            return f"it does not check the indices of {node.op}"
        if node.op == "_contrib_quantize_v2" and node.values.min_calib_range is None:
            return "its integer kernels need calibrated ranges"
    return None


def build(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    """What OpenVINO cannot do goes to ONNX Runtime."""
    try:
        return build_or_refuse(graph, specs, constants)
    except Unsupported as reason:
        return onnxruntime.build(graph, specs, constants)._replace(note=f"runs in ONNX Runtime, not OpenVINO: {reason}")


def build_or_refuse(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    if reason := _refusal(graph, specs):
        raise Unsupported(reason)
    _require_own_threads()
    model, any_size, exposed = cpu.lowered(
        graph, specs, constants, fuses_sums=True, has_exact_sigmoid=True, has_exact_exp=False
    )
    gelu_alone = not any(node.op == "erf" for node in graph.operators)  # adding 1 loses small values anyway
    for node in model.graph.node:
        if node.op_type in _INEXACT and not (node.op_type == "Erf" and gelu_alone):
            raise Unsupported(_INEXACT[node.op_type])
    if losing := sorted(_LOSING_NAN.intersection(exposed)):
        raise Unsupported(f"NaN may reach {exposed[losing[0]].name}, where it would become a number")
    shapes = tuple(specs[node.outputs[0]].shape for node in graph.variables if node not in constants)
    used = {name for node in model.graph.node for name in node.input}
    kept = [index for index, each in enumerate(model.graph.input) if each.name in used]
    for index in reversed(range(len(shapes))):
        if index not in kept:  # such as a label
            del model.graph.input[index]
    try:
        types = [dtypes.TO_NUMPY[specs[head].dtype or torch.float32] for head in graph.heads]
        runner = _Runner(model, types, _settings(graph))
        runner.request(tuple(shapes[index] for index in kept))
    except RuntimeError as error:
        raise Unsupported(f"it was refused ({str(error).strip().splitlines()[-1]})") from error
    run = cpu.on_finite_inputs(lambda given: runner([given[i] for i in kept]), graph, constants)
    return Built(run, any_size, survives_fork=True)


register(Backend("openvino", [require_installed], cpu.objection, build, cpu.worthwhile))
