"""Puts the operators of ``nd`` in place of those of ``mx.np`` where they agree, so other passes need know only one."""

import torch

from reglue.graph.node import Entry, Node
from reglue.ops.families.np.elementwise import CLASSIC
from reglue.passes.patterns import P
from reglue.passes.rewrite import Replacement, Site, rewrite_pass, rule


def _is_plain(site: Site, node: Node) -> bool:
    """The two families differ in how they mix types, and over scalars and empty arrays."""
    shape, dtype = output = site.spec(Entry(node))
    same_type = all(site.spec(entry).dtype is dtype for entry in node.inputs)
    return output.is_known and min(shape or (0,)) > 0 and dtype in (torch.float32, torch.float64) and same_type


@rule(P(*CLASSIC)().named("node"))
def use_classic_function(site: Site, node: Node) -> Replacement:
    return site.add(CLASSIC[node.op], *node.inputs, **vars(node.values)) if _is_plain(site, node) else None


@rule(P("_np_sum", "_npi_mean")().named("node"))
def use_classic_reduction(site: Site, node: Node) -> Replacement:
    values = node.values
    if not _is_plain(site, node) or values.axis == () or getattr(values, "initial", None) is not None:
        return None
    return site.add(node.op.rpartition("_")[2], *node.inputs, axis=values.axis, keepdims=values.keepdims)


@rule(P("_np_reshape", "_npx_reshape", "_np_squeeze")().named("node"))
def use_classic_reshape(site: Site, node: Node) -> Replacement:
    return site.add("Reshape", *node.inputs, shape=site.spec(Entry(node)).shape) if _is_plain(site, node) else None


@rule(P("_np_transpose", "_npi_concatenate", "_npi_stack")().named("node"))
def use_classic_move(site: Site, node: Node) -> Replacement:
    if not _is_plain(site, node):
        return None
    if node.op == "_np_transpose":
        return site.add("transpose", *node.inputs, axes=node.values.axes or ())
    if node.op == "_npi_stack":
        return site.add("stack", *node.inputs, axis=node.values.axis)
    return None if node.values.axis is None else site.add("Concat", *node.inputs, dim=node.values.axis)


use_classic_operators = rewrite_pass(
    "classic", use_classic_function, use_classic_reduction, use_classic_reshape, use_classic_move
)
