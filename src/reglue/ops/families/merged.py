"""Arithmetic of several steps in one kernel. Only rewrites make these."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.core import torch_private
from reglue.ops import rules
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, Spec


def _declare(name: str, function: Kernel, keyword: str, formula: str, **facts: Any) -> None:
    def kernel(base: Tensor, *operands: Tensor, scale: float) -> Tensor:
        return function(base, *operands, **{keyword: scale})  # type: ignore[no-any-return]

    def lean(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel:
        return function if attrs.scale == 1 else functools.partial(function, **{keyword: attrs.scale})

    doc = f"``base + scale * {formula}``."
    op(name, doc=doc, internal=True, fresh=True, specializer=lean, into=lean, **facts)(kernel)


_declare("_add_scaled", torch.add, "alpha", "a", shape=rules.broadcast_shape, elementwise=True)
_declare("_add_product", torch.addcmul, "value", "a * b", shape=rules.shape_of_first, elementwise=True)
_declare("_add_quotient", torch.addcdiv, "value", "a / b", shape=rules.shape_of_first, elementwise=True)
_declare("_add_dot", torch.addmm, "alpha", "a @ b", shape=rules.shape_of_first)


@op("_squared_error", shape=rules.same_shape, saves=["inputs"], elementwise=True, fresh=True, internal=True)
def squared_error(lhs: Tensor, rhs: Tensor) -> Tensor:
    """``(lhs - rhs) ** 2``."""
    return torch_private.squared_error(lhs, rhs, 0)  # type: ignore[no-any-return]


@squared_error.gradient
def _(graph: Builder, node: Node, grad: Entry) -> tuple[Entry, Entry]:
    twice, (lhs, rhs) = graph.scaled(grad, 2), node.inputs  # usually only one of the two is wanted
    return graph.times(twice, graph.add("broadcast_sub", lhs, rhs)), graph.times(
        twice, graph.add("broadcast_sub", rhs, lhs)
    )
