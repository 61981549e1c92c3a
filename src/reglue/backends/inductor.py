"""Generated, fused loops for training and inference, from torch's Inductor. It keeps what it builds on disk."""

import shutil
import types
from collections.abc import Callable
from typing import Any

import torch

from reglue.backends.registry import Backend, register
from reglue.core.errors import MXNetError
from reglue.core.installation import compiler_names
from reglue.graph.graph import Graph
from reglue.graph.node import Node
from reglue.passes.rewrite import Setting


def require_compiler(graph: Graph, setting: Setting) -> Graph:
    candidates = compiler_names()
    if not any(map(shutil.which, candidates)):
        raise MXNetError(
            f"The inductor backend needs a C++ compiler, and {' or '.join(candidates)} is not on the PATH. "
            "Install one, name it in CXX, or call hybridize() without a backend."
        )
    return graph


def _is_opaque(node: Node) -> bool:
    """Our random streams, our count of writes and the user's Python are all beyond Inductor's sight."""
    call = node.call
    return call is not None and bool(
        call.random or call.mutated or node.subgraphs or call.op.dynamic or call.op.open_attributes
    )


def _compile(function: Any, kernels: dict[str, Node]) -> Callable[..., Any]:
    for name, node in kernels.items():
        if _is_opaque(node):
            function.__globals__[name] = torch.compiler.disable(_plain_function(function.__globals__[name]))
    # Plans share code objects, and torch keeps its compiled versions, few of them, per code object.
    own = types.FunctionType(function.__code__.replace(), function.__globals__)
    return torch.compile(own, dynamic=False, backend=_generate)


def _generate(graph: Any, inputs: list[Any]) -> Any:
    from torch import _inductor
    from torch._functorch import config

    config.donated_buffer = False  # or retain_graph would fail. Backward reads it too, so it has to stay off
    return _inductor.compile(graph, inputs, {"size_asserts": False})  # the plan has checked them


def _plain_function(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *tensors: kernel(*tensors)


register(Backend("inductor", passes=[require_compiler], compile=_compile))
