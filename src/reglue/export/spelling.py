"""Spells settings that ONNX lacks with operators that it has."""

from reglue.graph.node import Entry, Node
from reglue.ops.windows import is_channels_last
from reglue.passes.patterns import P
from reglue.passes.rewrite import Replacement, Site, rewrite_pass, rule


@rule(P("Convolution", "Convolution_v1", "Deconvolution", "Pooling")().named("node"))
def put_channels_first(site: Site, node: Node) -> Replacement:
    if not is_channels_last(layout := node.values.layout):
        return None
    last = len(layout) - 1
    moved = [site.add("transpose", each, axes=(0, last, *range(1, last))) for each in node.inputs[:2]]
    usual = node.replace([*moved, *node.inputs[2:]], layout=f"NC{layout[1:-1]}")
    return site.add("transpose", Entry(usual), axes=(0, *range(2, last + 1), 1))


@rule(P.Deconvolution().named("node"))
def cut_to_target(site: Site, node: Node) -> Replacement:
    """The middle of the whole output, with the odd pixel cut from the start. So it is the centre of the flipped one."""
    target = node.values.target_shape
    if len(target) != 2 or not any(target):
        return None
    whole = Entry(node.replace(target_shape=(), pad=(), adj=()))
    cut = site.add("Crop", site.add("reverse", whole, axis=(2, 3)), h_w=target, center_crop=True)
    return site.add("reverse", cut, axis=(2, 3))


@rule(P.take(mode="raise").named("node"))
def take_or_fail(site: Site, node: Node) -> Replacement:
    """A runtime refuses an index beyond the end, though it counts a negative one from there."""
    data, indices = node.inputs
    if node.values.axis != 0:
        return None
    return site.add("gather_nd", data, site.add("expand_dims", indices, axis=0))


for_onnx = rewrite_pass("for_onnx", put_channels_first, cut_to_target, take_or_fail)
