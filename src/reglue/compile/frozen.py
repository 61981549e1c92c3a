"""Runs a region in torch with its weights held fixed: norms folded, weights packed, activations and sums fused."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.backends import cpu
from reglue.backends.registry import Built
from reglue.compile.plan import Plan
from reglue.core.caches import Latest
from reglue.core.devices import has_bfloat16
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference
from reglue.graph.interpreter import specs_of
from reglue.graph.node import Node
from reglue.passes.fusing import Fuser
from reglue.passes.rewrite import PassConfig
from reglue.passes.simplify import constant_node

_PLANS_KEPT = 16


def build(
    graph: Graph, specs: Inference, constants: Mapping[Node, Tensor], dtype: torch.dtype = torch.float32
) -> Built:
    """Products and convolutions are computed in ``dtype``. The plans for all sizes share the packed weights."""
    if dtype is torch.bfloat16 and not has_bfloat16():
        warnings.warn("This CPU has no bfloat16 instructions, so the model stays in float32.", stacklevel=1)
        dtype = torch.float32
    fixed = graph.substitute({node: constant_node(value, node).outputs for node, value in constants.items()})
    fuser = Fuser(dtype)
    plans: Latest[Any, Plan] = Latest(_PLANS_KEPT)

    def run(tensors: Sequence[Tensor]) -> list[Tensor]:
        key = tuple([tensor.shape for tensor in tensors])
        plan = plans.get(key)
        if plan is None:
            config = PassConfig(dict(zip(fixed.variables, specs_of(tensors))))
            plan = plans.keep(key, Plan(fixed, config, more=fuser.passes))
        return plan.run(tensors)

    note = "runs in torch, with packed weights" + " of bfloat16" * (dtype is torch.bfloat16)
    return Built(cpu.on_finite_inputs(run, graph, constants), any_size=True, note=note, survives_fork=True)
