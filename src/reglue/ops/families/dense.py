"""The fully connected layer."""

from collections.abc import Sequence

import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops import multiplying
from reglue.ops.attributes import Positive, Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, Shapes, Spec, size_of


@op(
    "FullyConnected",
    aliases=["_npx_fully_connected", "_sparse_FullyConnected"],
    present={"bias": lambda attrs: not attrs.no_bias},
    widen="half",
    saves=["inputs"],
    fresh=True,
    multiplies=True,
)
def fully_connected(
    data: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    num_hidden: Positive,
    no_bias: bool = False,
    flatten: bool = True,
) -> Tensor:
    """Compute ``data @ weight.T + bias``. With ``flatten``, every axis after the first holds features.

    (batch, ...) becomes (batch, num_hidden). Without ``flatten``, (..., features) becomes (..., num_hidden).

    Args:
        data: The input.
        weight: Of shape (num_hidden, features).
        bias: Of shape (num_hidden,).
        num_hidden: The number of outputs for each example.
        no_bias: Leave ``bias`` out.
        flatten: Whether to merge all axes after the first. If not, only the last axis holds features.

    Example:
        >>> x, weight = nd.array([[1, 2]]), nd.array([[1, 0], [0, 1], [1, 1]])
        >>> nd.FullyConnected(x, weight, nd.ones(3), num_hidden=3).asnumpy().tolist()
        [[2.0, 3.0, 4.0]]
        >>> sym.FullyConnected(sym.var("x"), num_hidden=3, name="fc").list_arguments()
        ['x', 'fc_weight', 'fc_bias']
    """
    if flatten and data.dim() != 2:
        data = data.reshape(len(data), weight.shape[1])
    return F.linear(data, weight, bias if bias is None or bias.dim() == 1 else bias.reshape(-1))


@fully_connected.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    shape, (units, features) = inputs[0].shape or (), inputs[1].shape or (0, 0)
    if not multiplying.is_large(inputs[0], size_of(shape) * units):
        return F.linear if (len(shape) == 2 or not attrs.flatten) and inputs[-1].shape != (units, 1) else None

    def large(data: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        data_rows = data if data.dim() == 2 else data.reshape(-1, features)  # even a needless reshape is a tape node
        rows = multiplying.linear(data_rows, weight, bias if bias is None or bias.dim() == 1 else bias.reshape(-1))
        return rows if attrs.flatten or len(shape) == 2 else rows.view(*data.shape[:-1], units)

    return large


@fully_connected.gradient
def _(graph: Builder, node: Node, grad: Entry) -> list[Entry]:
    data, weight, *bias = node.inputs
    units, features = graph.shape(weight)
    count = size_of(graph.shape(grad)) // units
    rows = graph.reshaped(grad, (count, units))
    for_weight = graph.add("dot", rows, graph.reshaped(data, (count, features)), transpose_a=True)
    for_bias = [graph.reshaped(graph.add("sum", rows, axis=(0,)), graph.shape(each)) for each in bias]
    return [graph.reshaped(graph.add("dot", rows, weight), graph.shape(data)), for_weight, *for_bias]


@fully_connected.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if "bias" in shapes and shapes["bias"] != (attrs.num_hidden, 1):  # a sparse bias is a column
        shapes.unify("bias", (attrs.num_hidden,))
    data = shapes.ranked("data")
    if not data:
        raise Invalid("data must have at least one axis.")
    lead, features = (data[:1], size_of(data[1:])) if attrs.flatten else (data[:-1], data[-1])
    weight = shapes["weight"]
    if weight is not None and len(weight) == 2 and -1 not in (features, weight[1]) and features != weight[1]:
        raise _feature_mismatch(data, lead, features, weight[1])
    shapes.unify("weight", (attrs.num_hidden, features))
    output = shapes.unify_output(0, (*lead, attrs.num_hidden))
    assert output is not None
    shapes.unify("data", output[:-1] + data[len(lead) :])
    return output


def _feature_mismatch(data: Shape, lead: Shape, features: int, expected: int) -> Invalid:
    flattened = len(data) > len(lead) + 1
    fix = f"Give it {expected} features, or omit in_units so that Dense infers it."
    if flattened and data[-1] == expected:
        fix = "Pass flatten=False to apply the layer to the last axis alone."
    elif flattened and data[1] == expected:
        pooled = show_shape(data[:2] + (1,) * (len(data) - 2))
        fix = f"Pool to {pooled} first, or omit in_units so that Dense infers it."
    notes = {"data": f"flattened to {show_shape((*lead, features))}"} if flattened else {}
    return Invalid(f"data has {features} features per row, but weight takes {expected}.", fix=fix, notes=notes)
