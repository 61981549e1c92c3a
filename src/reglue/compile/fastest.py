"""The backends that hand each region to whichever runtime is the fastest on it, on this machine.

One has MXNet's names for its fused CPU inference. The other, ``auto``, is what a graph gets unasked once it is hot.
"""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue import tune
from reglue.backends import cpu, onnxruntime, openvino
from reglue.backends.registry import Backend, BackendChoice, Built, Unsupported, register
from reglue.compile import frozen
from reglue.core import dtypes
from reglue.core.errors import MXNetValueError
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.node import INT8, Entry, Node
from reglue.graph.work import work_of

MOST_WEIGHTS_COPIED = 2**23  # elements. While a runtime builds, it holds several copies, which nobody asked for.
_LEAST_TIMED = 2**27  # multiplications, for a region that was asked for
_TOLERANCE = 1e-3  # of the largest output
_BUILDERS = {"torch": frozen.build, "onnxruntime": onnxruntime.build, "openvino": openvino.build_or_refuse}


def _key(graph: Graph, specs: Inference) -> str:
    numbers = {node: number for number, node in enumerate(graph.nodes)}
    outline = [
        (node.op, node.call and node.call.values, [(numbers[n], i) for n, i in node.inputs], specs[Entry(node)])
        for node in graph.nodes
        if not node.subgraphs
    ]
    return f"runtime for {len(graph.operators)} operators {hashlib.sha256(repr(outline).encode()).hexdigest()[:12]}"


def _samples(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> list[Tensor]:
    """Numbers from 0 to 1 are fit for most inputs, and as indices they are 0."""
    stream, inputs = torch.Generator().manual_seed(0), (specs[Entry(n)] for n in graph.variables if n not in constants)
    return [torch.rand(shape or (), generator=stream, device="cpu").to(dtype) for shape, dtype in inputs]


def _agree(got: Sequence[Tensor], want: Sequence[Tensor]) -> bool:
    def close(a: Tensor, b: Tensor) -> bool:
        scale = float(b.double().nan_to_num(0, 0, 0).abs().max()) if b.numel() else 0
        return a.shape == b.shape and torch.allclose(a.double(), b.double(), 0, _TOLERANCE * scale, equal_nan=True)

    return all(map(close, got, want))


def _fastest(names: Sequence[str], graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    """The first of ``names`` is the default. Another has to build, run, agree with it, and be clearly faster."""
    built: dict[tuple[str, int], Built] = {}  # a runtime keeps the number of threads that it was built with

    def trials() -> tune.Trials:
        inputs, found, want = _samples(graph, specs, constants), {}, None
        for name in names:
            try:
                each = built[name, torch.get_num_threads()] = _BUILDERS[name](graph, specs, constants)
                outputs = each.function(inputs)
            except Exception:  # the samples may be at fault, and a real call says so if they are not
                continue
            want = want or outputs
            if graph.is_int8 or _agree(outputs, want):
                found[name] = functools.partial(each.function, inputs)
        return found if names[0] in found else {}

    winner = tune.fastest(f"{_key(graph, specs)} {names[0]}", names, trials, always=True)
    try:
        result = built.get((winner, torch.get_num_threads())) or _BUILDERS[winner](graph, specs, constants)
    except Unsupported as reason:
        fallback = "onnxruntime" if winner == "openvino" else "torch"
        if graph.is_int8 and fallback == "torch":
            raise
        result = _fastest([fallback], graph, specs, constants)
        return result._replace(note=f"{result.note or 'runs in ONNX Runtime'}, not {winner}: {reason}")
    return result._replace(note=result.note or f"runs in {winner}") if len(names) > 1 else result


def _runtimes(graph: Graph) -> list[str]:
    """In the order in which they mostly finish."""
    # Without VNNI, ONNX Runtime has the faster int8 convolution, except for the depthwise one.
    groups = [node.values.num_group for node in graph.operators if INT8 in node.attrs and node.op == "Convolution"]
    names = ["openvino"] * openvino.is_installed() + ["onnxruntime"]
    return names[::-1] if set(groups) == {1} and cpu.weight_bits() == 7 else names


def _build_as_asked(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    names = _runtimes(graph) + ["torch"] * (not graph.is_int8)
    return _fastest(names if work_of(graph, specs) >= _LEAST_TIMED else names[:1], graph, specs, constants)


def _build_unasked(graph: Graph, specs: Inference, constants: Mapping[Node, Tensor]) -> Built:
    is_small = sum(each.numel() for each in constants.values()) <= MOST_WEIGHTS_COPIED
    return _fastest(["torch", *_runtimes(graph) * is_small], graph, specs, constants)


def _by_dtype(options: Mapping[str, Any]) -> str:
    dtype = dtypes.as_torch(options.get("dtype", "float32"))
    if dtype not in (torch.float32, torch.bfloat16):
        raise MXNetValueError(f"dtype must be 'float32' or 'bfloat16', but it is {options['dtype']!r}.")
    return "MKLDNN" if dtype is torch.float32 else "bfloat16"


def _backend(name: str, build: Callable[..., Built], **more: Any) -> Backend:
    return Backend(name, objection=cpu.objection, build=build, worthwhile=cpu.worthwhile, **more)


register(
    _backend("MKLDNN", _build_as_asked, options=["dtype"], builder=_by_dtype),
    *(name + suffix for name in ("MKLDNN", "ONEDNN", "DNNL") for suffix in ("", "_QUANTIZE")),
)
register(_backend("auto", _build_unasked))
register(_backend("packed", frozen.build))
register(_backend("bfloat16", functools.partial(frozen.build, dtype=torch.bfloat16)))


def default_for(graph: Graph) -> BackendChoice | None:
    """An int8 graph gets a backend unasked, because torch would only imitate its integers in float."""
    return BackendChoice("MKLDNN", {}) if graph.is_int8 else None
