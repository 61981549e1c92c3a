"""Generated, fused loops for training and inference, from torch's Inductor. It keeps what it builds on disk."""

import shutil
import types
from collections.abc import Callable
from typing import Any

import torch

from reglue.backends.registry import Backend, register
from reglue.core.errors import MXNetError
from reglue.core.installation import compiler_names
from reglue.core.torch_private import compile_with_inductor
from reglue.graph.effects import effects_of
from reglue.graph.graph import Graph
from reglue.graph.node import Node
from reglue.passes.rewrite import PassConfig


def require_compiler(graph: Graph, config: PassConfig) -> Graph:
    candidates = compiler_names()
    if not any(map(shutil.which, candidates)):
        raise MXNetError(
            f"The inductor backend needs a C++ compiler, and {' or '.join(candidates)} is not on the PATH. "
            "Install one, name it in CXX, or call hybridize() without a backend."
        )
    return graph


def _compile(function: Any, kernels: dict[str, Node]) -> Callable[..., Any]:
    for name, node in kernels.items():
        if effects_of(node, training=True):  # Inductor cannot look into these
            function.__globals__[name] = torch.compiler.disable(_plain_function(function.__globals__[name]))
    # Plans share code objects, and torch keeps its compiled versions, few of them, per code object.
    own = types.FunctionType(function.__code__.replace(), function.__globals__)
    return torch.compile(own, dynamic=False, backend=compile_with_inductor)


def _plain_function(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *tensors: kernel(*tensors)


register(Backend("inductor", passes=[require_compiler], compile=_compile))
