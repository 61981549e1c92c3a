"""The rewrites that every plan gets. Each keeps values and gradients."""

from typing import Any

import torch
from torch import Tensor

from reglue.graph.effects import must_run
from reglue.graph.graph import Graph
from reglue.graph.interpreter import run_on_tensors
from reglue.graph.node import Entry, Node, Operation
from reglue.ops.call import Call
from reglue.ops.families.embedding import has_dense_gradient
from reglue.ops.registry import Run, op
from reglue.ops.rules import size_of
from reglue.passes.patterns import P
from reglue.passes.rewrite import (
    Decline,
    PassConfig,
    Replacement,
    Site,
    drop_dead_nodes,
    rewrite_pass,
    rule,
)

_LARGEST_CONSTANT = 2**18  # elements; every plan keeps its own


@rule(P.Dropout(mode="training").named("dropout"))
def drop_dropout(site: Site, dropout: Node) -> Replacement:
    return None if site.config.trains(dropout) else dropout.inputs[0]


@rule(P("_copy", "BlockGrad", "_detach")().named("node"))
def drop_identity(site: Site, node: Node) -> Replacement:
    return node.inputs[0] if node.op == "_copy" or not site.config.recording else None


@rule(P("_overwritten")().named("node"))
def drop_overwritten(site: Site, node: Node) -> Replacement:
    return None if site.config.recording else node.input("value")


@rule(P.transpose(P.transpose().named("first")).named("second"))
def merge_transposes(site: Site, first: Node, second: Node) -> Replacement:
    shape = site.spec(first.inputs[0]).shape
    if shape is None:
        return None
    inner, outer = (node.values.axes or range(len(shape))[::-1] for node in (first, second))
    axes = tuple(inner[axis] % len(shape) for axis in outer)
    return first.inputs[0] if axes == tuple(range(len(shape))) else site.add("transpose", first.inputs[0], axes=axes)


@rule(P("Reshape", "reshape_like", "Flatten", "broadcast_to", "broadcast_like", "Cast", "sum", "mean")().named("node"))
def drop_what_changes_nothing(site: Site, node: Node) -> Replacement:
    """These keep the values whenever they keep the number of them."""
    before, after = site.spec(node.inputs[0]), site.spec(Entry(node))
    if not (before.is_known and after.is_known) or before.dtype is not after.dtype:
        return None
    if before == after:
        return node.inputs[0]
    if node.op in ("sum", "mean") and after.shape and size_of(before.shape or ()) == size_of(after.shape) > 0:
        return site.add("Reshape", node.inputs[0], shape=after.shape)
    return None


@rule(P.Pooling(P.relu().used_once().named("relu"), pool_type="max", global_pool=False).named("pool"))
def pool_before_relu(site: Site, relu: Node, pool: Node) -> Replacement:
    """The two commute, and after pooling there are fewer elements."""
    if pool.values.pooling_convention != "valid" or any(p >= k for p, k in zip(pool.values.pad, pool.values.kernel)):
        return Decline("a window may hold nothing but padding")
    return site.add("relu", Entry(pool.replace(relu.inputs)))


@rule(P("negative", "_mul_scalar")(P.pick().used_once().named("pick")).named("negation"))
def fuse_negated_pick(site: Site, pick: Node, negation: Node) -> Replacement:
    """The end of a cross-entropy, for which torch has one kernel each way."""
    (shape, dtype), index = site.spec(pick.inputs[0]), pick.inputs[1]
    if getattr(negation.values, "scalar", -1) != -1 or dtype not in (torch.float32, torch.float64):
        return None
    if shape is None or len(shape) != 2 or min(shape) < 1 or pick.values.axis % 2 != 1:
        return None
    index = site.add("Reshape", index, shape=shape[:1])
    picked = site.add("_negated_pick", pick.inputs[0], index, mode=pick.values.mode)
    return site.add("Reshape", picked, shape=site.spec(Entry(negation)).shape)


@rule(P.Reshape(P.Reshape().named("first")).named("second"))
def merge_reshapes(site: Site, first: Node, second: Node) -> Replacement:
    shape = site.spec(Entry(second)).shape
    return site.add("Reshape", first.inputs[0], shape=shape) if shape and min(shape) > 0 else None


@rule(P.Embedding().named("node"))
def split_embedding(site: Site, node: Node) -> Replacement:
    inputs, (shape, _) = [site.spec(entry) for entry in node.inputs], site.spec(Entry(node))
    if not (site.config.recording and shape and min(shape) > 0 and has_dense_gradient(node.values, inputs)):
        return None
    rows = site.add("_rows_named", node.inputs[0], count=node.values.input_dim)
    return site.add("Reshape", site.add("_look_up", node.inputs[1], rows), shape=shape)


@rule(P.square(P.broadcast_sub().used_once().named("difference")))
def fuse_squared_error(site: Site, difference: Node) -> Replacement:
    """For this too, torch has one kernel each way."""
    lhs, rhs = map(site.spec, difference.inputs)
    is_plain = lhs == rhs and lhs.is_known and lhs.dtype in (torch.float32, torch.float64)
    return site.add("_squared_error", *difference.inputs) if is_plain and site.config.recording else None


def merge_common_subexpressions(graph: Graph, config: PassConfig) -> Graph:
    written = {
        node.inputs[i]
        for node in graph.operators
        if node.call and not node.call.differentiable
        for i in node.call.mutated
    }
    if written or not config.merges:  # after a write, two reads of a value may differ
        return graph
    first: dict[Any, Node] = {}
    twin: dict[Node, Node] = {}
    for node in graph.operators:
        if not (must_run(node, config.training) or node.call.mutated):
            key = node.call, node.training, tuple((twin.get(source, source), output) for source, output in node.inputs)
            if (earlier := first.setdefault(key, node)) is not node:
                twin[node] = earlier
    return graph.substitute({node: earlier.outputs for node, earlier in twin.items()})


@op(
    "_constant",
    shape=lambda shapes, attrs: tuple(attrs.value.shape),
    dtype=lambda types, attrs: attrs.value.dtype,
    internal=True,
)
def constant(*, value: Any) -> Tensor:
    """A value that was computed when the plan was built."""
    return value  # type: ignore[no-any-return]


def constant_node(value: Tensor, source: Node) -> Node:
    return Operation(Call(constant, {"value": value}, 0), source.name, origin=source.origin)


def fold_constants(graph: Graph, config: PassConfig) -> Graph:
    """Compute now what depends on no input."""
    specs = config.specs(graph)
    written = {node.inputs[i].node for node in graph.operators if node.call for i in node.call.mutated}
    fixed: dict[Node, None] = {}
    for node in graph.operators:
        if node.call.op is constant:
            fixed[node] = None
        elif all(entry.node in fixed for entry in node.inputs):
            small = all(specs[e].is_known and size_of(specs[e].shape or ()) <= _LARGEST_CONSTANT for e in node.outputs)
            if small and not (must_run(node, config.training) or node in written):
                fixed[node] = None
    if all(node.op == "_constant" for node in fixed):
        return graph
    entries = [entry for node in fixed for entry in node.outputs]
    values = run_on_tensors(Graph(fixed, entries), [], Run(config.ctx, config.training))
    replacements: dict[Node, list[Entry]] = {node: [] for node in fixed}
    for (source, _), value in zip(entries, values):
        replacements[source].append(Entry(constant_node(value, source)))
    return drop_dead_nodes(graph.substitute(replacements), config)


simplify = rewrite_pass(
    "simplify",
    drop_dropout,
    drop_identity,
    drop_overwritten,
    drop_what_changes_nothing,
    merge_transposes,
    merge_reshapes,
    pool_before_relu,
    fuse_negated_pick,
    fuse_squared_error,
    split_embedding,
)
