"""The fully connected layer."""

import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops.attributes import Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of


@op(
    "FullyConnected",
    aliases=["_npx_fully_connected", "_sparse_FullyConnected"],
    present={"bias": lambda attrs: not attrs.no_bias},
    widen="half",
    saves=["inputs"],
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
    """Compute ``data @ weight.T + bias``. With ``flatten``, every axis after the first holds features."""
    if flatten and data.dim() != 2:
        data = data.reshape(len(data), weight.shape[1])
    return F.linear(data, weight, bias if bias is None or bias.dim() == 1 else bias.reshape(-1))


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
