"""The first pass of every plan. It gives arithmetic one spelling, so that other passes need know only that."""

import torch

from reglue.graph.node import Entry, Node
from reglue.ops.families.arithmetic import FORMS
from reglue.ops.families.np.elementwise import CLASSIC
from reglue.ops.registry import lookup
from reglue.passes.patterns import P
from reglue.passes.rewrite import Replacement, Site, rewrite_pass, rule

_BROADCASTING = {
    lookup(name).name: forms.broadcast for forms in FORMS.values() for name in (forms.elementwise, forms.neutral)
}


@rule(P(*_BROADCASTING)().named("node"))
def use_broadcasting_form(site: Site, node: Node) -> Replacement:
    """Where a shape depends on values, the strict form still has its check to make."""
    is_checked = all(site.spec(entry).is_known for entry in node.inputs)
    return site.add(_BROADCASTING[node.op], *node.inputs) if is_checked else None


@rule(P.Activation().named("node"))
def use_named_function(site: Site, node: Node) -> Replacement:
    function, dtype = node.values.act_type, site.spec(Entry(node)).dtype
    types = (torch.float32, torch.float64, *(torch.bfloat16, torch.float16) * (function == "relu"))
    return site.add(function, *node.inputs) if function in ("relu", "sigmoid", "tanh") and dtype in types else None


@rule(P.SwapAxis().named("node"))
def use_transpose(site: Site, node: Node) -> Replacement:
    if not (shape := site.spec(Entry(node)).shape):
        return None
    first, second = node.values.dim1 % len(shape), node.values.dim2 % len(shape)
    axes = tuple({first: second, second: first}.get(axis, axis) for axis in range(len(shape)))
    return site.add("transpose", *node.inputs, axes=axes)


@rule(P("Flatten", "expand_dims", "squeeze", "reshape_like")().named("node"))
def use_reshape(site: Site, node: Node) -> Replacement:
    shape = site.spec(Entry(node)).shape
    return site.add("Reshape", node.inputs[0], shape=shape) if shape and min(shape) > 0 else None


# The operators of ``nd`` stand in for those of ``mx.np`` where the two agree.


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


canonical = rewrite_pass(
    "canonical",
    use_broadcasting_form,
    use_named_function,
    use_transpose,
    use_reshape,
    use_classic_function,
    use_classic_reduction,
    use_classic_reshape,
    use_classic_move,
)
