"""Rewrites of floating-point arithmetic that save trips through memory. They are for graphs off torch's tape."""

import functools
from collections import defaultdict
from typing import Any

import torch

from reglue.graph.node import Entry, Node
from reglue.ops.multiplying import LARGE
from reglue.ops.rules import broadcast, size_of
from reglue.passes.patterns import P
from reglue.passes.rewrite import Replacement, Site, rewrite_pass, rule

_SAFE_SCALES = 1e-6, 1e6  # a product of scales outside these could overflow where the factors did not
_SMALL = 2**15  # elements, up to which a kernel's launch costs more than a copy
_SWEEPS = 6  # each moves a scale or a broadcast by one node. They are only savings, so a long chain may stay as it is.
_MERGING = ("broadcast_mul", "broadcast_div", "_mul_scalar", "dot")
_ARITHMETIC = ("broadcast_add", "broadcast_sub", "broadcast_mul", "broadcast_div", "_mul_scalar")


def _shape(site: Site, entry: Entry) -> tuple[int, ...]:
    return site.spec(entry).shape or ()


def _is_float(site: Site, node: Node) -> bool:
    specs = [site.spec(entry) for entry in (*node.inputs, Entry(node))]
    return all(spec.is_known for spec in specs) and specs[-1].dtype in (torch.float32, torch.float64)


def _unscaled(entry: Entry, scale: float) -> tuple[Entry, float]:
    """Take the scales off ``entry``, and multiply them into ``scale``."""
    while entry.node.op == "_mul_scalar" and _SAFE_SCALES[0] < abs(scale * entry.node.values.scalar) < _SAFE_SCALES[1]:
        entry, scale = entry.node.inputs[0], scale * entry.node.values.scalar
    return entry, scale


@rule(P("_mul_scalar")(P("_mul_scalar")()).named("outer"))
def merge_scales(site: Site, outer: Node) -> Replacement:
    entry, scale = _unscaled(outer.inputs[0], outer.values.scalar)
    if entry == outer.inputs[0]:
        return None
    return entry if scale == 1 else site.add("_mul_scalar", entry, scalar=scale)


@rule(P(*_ARITHMETIC)().named("node"))
def broadcast_late(site: Site, node: Node) -> Replacement:
    """Compute on an operand before it is repeated."""
    narrow = [entry.node.inputs[0] if entry.node.op == "broadcast_to" else entry for entry in node.inputs]
    if tuple(narrow) == node.inputs:
        return None
    result, shape = Entry(node.replace(narrow)), _shape(site, Entry(node))
    is_whole = functools.reduce(broadcast, (_shape(site, entry) for entry in narrow)) == shape
    return result if is_whole else site.add("broadcast_to", result, shape=shape)


@rule(P.sum(P("_mul_scalar")().used_once().named("scale")).named("total"))
def scale_after_sum(site: Site, scale: Node, total: Node) -> Replacement:
    entry, number = _unscaled(Entry(scale), 1.0)
    return None if entry.node is scale else site.add("_mul_scalar", Entry(total.replace([entry])), scalar=number)


def _kind_of_share(site: Site, entry: Entry) -> Any:
    """Terms of one kind can be computed together, from their operands' rows."""
    node = entry.node
    if site.graph.uses[entry] != 1:
        return None
    if node.op == "dot" and (node.values.transpose_a, node.values.transpose_b) == (True, False):
        (rows, units), features = _shape(site, node.inputs[0]), _shape(site, entry)[1]
        return node.call if rows * (units + features) <= 2 * units * features else None
    if node.op == "sum" and (node.values.axis, node.values.exclude) == ((0,), False):
        return node.call if size_of(_shape(site, node.inputs[0])) <= _SMALL else None
    return None


@rule(P.add_n().named("total"))
def join_shares(site: Site, total: Node) -> Replacement:
    """A layer that is used at many steps gets its gradient from one large product, instead of a sum of small ones."""
    kinds: dict[Any, list[Entry]] = defaultdict(list)
    for entry in total.inputs:
        kinds[_kind_of_share(site, entry)].append(entry)
    terms = kinds.pop(None, [])
    for first, *others in kinds.values():
        columns = zip(*(entry.node.inputs for entry in (first, *others)))
        terms.append(
            Entry(first.node.replace([site.add("Concat", *each, dim=0) for each in columns])) if others else first
        )
    terms.sort(key=lambda entry: entry.node.op in _MERGING)  # the first is the only one that has to be computed alone
    result = terms[0]
    for term in terms[1:]:
        result = site.add("broadcast_add", result, term)
    return result


def _merged(site: Site, base: Entry, term: Entry, sign: float) -> tuple[str, tuple[Entry, ...], float] | None:
    """Return the operator that adds ``term`` to ``base`` as it computes it, with its operands and its scale."""
    uses, whole = site.graph.uses, _shape(site, Entry(site.root))
    inner, scale = _unscaled(term, sign)
    if uses[term] != 1:
        return None
    node, shapes = inner.node, [_shape(site, entry) for entry in inner.node.inputs]
    if uses[inner] == 1 and _shape(site, base) == whole:
        if node.op in ("broadcast_mul", "broadcast_div") and whole in shapes:  # or else torch's loop is not vectorized
            lhs, scale = _unscaled(node.inputs[0], scale)
            return "_add_product" if node.op == "broadcast_mul" else "_add_quotient", (lhs, node.inputs[1]), scale
        is_plain = node.op == "dot" and not (node.values.transpose_a or node.values.transpose_b)
        if is_plain and [*map(len, shapes)] == [2, 2] and _shape(site, inner) == whole:  # noqa: SIM102
            if size_of(whole) * shapes[0][1] < LARGE:
                return "_add_dot", node.inputs, scale
    return None if inner == term else ("_add_scaled", (inner,), scale)


@rule(P("broadcast_add", "broadcast_sub")().named("total"))
def merge_term(site: Site, total: Node) -> Replacement:
    if not _is_float(site, total):
        return None
    orders = (total.inputs, total.inputs[::-1]) if total.op == "broadcast_add" else (total.inputs,)
    sign = 1 if total.op == "broadcast_add" else -1
    options = [(base, *found) for base, term in orders if (found := _merged(site, base, term, sign))]
    if not options:
        return None
    base, name, operands, scale = max(options, key=lambda option: (option[3] != sign, len(option[2])))
    return site.add(name, base, *operands, scale=scale)


@rule(P("_softmax_gradient")(P("_pick_gradient")().used_once().named("picked"), of_log=True).named("root"))
def fuse_cross_entropy(site: Site, picked: Node, root: Node) -> Replacement:
    """The gradient that comes in is all zeros but for one number in each row, so it need not be made."""
    rank = len(picked.values.shape)
    if picked.values.axis % rank != root.values.axis % rank:
        return None
    return site.add(
        "_cross_entropy_gradient", root.inputs[1], *picked.inputs, axis=root.values.axis, mode=picked.values.mode
    )


shorten_gradients = rewrite_pass("shorten_gradients", fuse_cross_entropy)
join_gradients = rewrite_pass("join_gradients", join_shares)
put_off_work = rewrite_pass("put_off_work", merge_scales, broadcast_late, scale_after_sum, most_sweeps=_SWEEPS)
merge_terms = rewrite_pass("merge_terms", merge_term)
