"""Finds attention, as programs write it with ``batch_dot`` or with the interleaved products, and makes it one node."""

from typing import NamedTuple

import torch

from reglue.graph.node import Entry, Node
from reglue.ops.families import fused_attention
from reglue.passes.patterns import P
from reglue.passes.rewrite import Decline, Replacement, Site, rewrite_pass, rule

LARGE = 2**23  # multiplications, for the scores
_SELF, _CROSS = "_contrib_interleaved_matmul_selfatt_", "_contrib_interleaved_matmul_encdec_"
_WEIGHTS = P.softmax(dtype=None).used_once().named("weights")


class _Scores(NamedTuple):
    product: Node
    scale: float
    bias: Entry | None


def _scores(site: Site, entry: Entry, takes_bias: bool = True) -> _Scores | None:
    """Follow the input of a softmax back to the product of queries and keys."""
    node = entry.node
    if site.graph.uses[entry] != 1:
        return None
    if node.op == "broadcast_add" and takes_bias:
        for own, bias in (node.inputs, node.inputs[::-1]):
            if site.spec(own) == site.spec(entry) and (found := _scores(site, own, takes_bias=False)):
                return found._replace(bias=bias)
    if node.op in ("_mul_scalar", "_div_scalar") and 1e-6 < node.values.scalar < 1e6:
        found, number = _scores(site, node.inputs[0], takes_bias=False), node.values.scalar
        return found and found._replace(scale=found.scale * (number if node.op == "_mul_scalar" else 1 / number))
    if node.op == "batch_dot" and not node.values.transpose_a:
        return _Scores(node, 1.0, None)
    return _Scores(node, 1.0, None) if node.op in (f"{_SELF}qk", f"{_CROSS}qk") else None


def _parts(site: Site, packed: Entry, heads: int, count: int) -> list[Entry]:
    """Take apart interleaved projections. Each is (batch * heads, length, size)."""
    length, batch, _ = site.spec(packed).shape or ()
    stacked = site.add(
        "transpose", site.add("Reshape", packed, shape=(length, batch * heads, count, -1)), axes=(2, 1, 0, 3)
    )
    return site.add("SliceChannel", stacked, num_outputs=count, axis=0, squeeze_axis=True).node.outputs


def _fused(site: Site, weights: Node, scores: _Scores, operands: list[Entry], width: int) -> Entry | Decline:
    (shape, dtype), config, settings = site.spec(Entry(weights)), site.config, weights.values
    if dtype is not torch.float32 or shape is None or len(shape) != 3 or min(shape) < 1 or settings.axis % 3 != 2:
        return Decline("it is not over the last of three axes, in float32")
    if settings.temperature not in (None, 1) or config.ctx.device_type == "gpu":
        return Decline("it has a temperature, or is on a GPU")
    batch, queries, keys = shape
    if batch * queries * keys * width < LARGE or not fused_attention.is_faster_at_once(
        batch, queries, keys, width, config.recording
    ):
        return Decline("it is faster in parts")
    masks = [*[scores.bias] * (scores.bias is not None), *weights.inputs[1:]]
    flags = {"use_bias": scores.bias is not None, "use_length": len(weights.inputs) > 1}
    return site.add("_attention", *operands, *filter(None, masks), scale=scores.scale, **flags)


@rule(P.batch_dot(_WEIGHTS, transpose_a=False, transpose_b=False).named("mix"))
def fuse_attention(site: Site, weights: Node, mix: Node) -> Replacement:
    scores = _scores(site, weights.inputs[0])
    if scores is None or scores.product.op != "batch_dot" or len(shape := site.spec(mix.inputs[1]).shape or ()) != 3:
        return None
    queries, keys = scores.product.inputs
    keys = keys if scores.product.values.transpose_b else site.add("transpose", keys, axes=(0, 2, 1))
    return _fused(site, weights, scores, [queries, keys, mix.inputs[1]], shape[2])


@rule(P(f"{_SELF}valatt", f"{_CROSS}valatt")(None, _WEIGHTS).named("mix"))
def fuse_interleaved_attention(site: Site, weights: Node, mix: Node) -> Replacement:
    scores, heads, (shape, _) = _scores(site, weights.inputs[0]), mix.values.heads, site.spec(Entry(mix))
    if scores is None or scores.product.op != mix.op.replace("valatt", "qk") or not shape or min(shape) < 1:
        return None
    *queries, packed = scores.product.inputs
    if packed != mix.inputs[0] or scores.product.values.heads != heads:
        return None
    operands = [
        *(_parts(site, queries[0], heads, 1) if queries else ()),
        *_parts(site, packed, heads, 3 - len(queries)),
    ]
    width = shape[2] // heads
    mixed = _fused(site, weights, scores._replace(scale=scores.scale * width**-0.5), operands, width)
    if isinstance(mixed, Decline):
        return mixed
    return site.add("Reshape", site.add("transpose", mixed, axes=(1, 0, 2)), shape=shape)


attend_at_once = rewrite_pass("attention", fuse_attention, fuse_interleaved_attention)
