"""Connectionist temporal classification."""

from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue.core.errors import Invalid, MXNetIndexError
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.families.sequence import checked_lengths
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes


@op(
    "CTCLoss",
    aliases=["ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"],
    present={
        "data_lengths": lambda attrs: attrs.use_data_lengths,
        "label_lengths": lambda attrs: attrs.use_label_lengths,
    },
    output_names=["output0"],
    no_gradient=["label", "data_lengths", "label_lengths"],
    dtype=rules.dtype_with_labels("data"),
    widen="half",
)
def ctc_loss(
    data: Tensor,
    label: Tensor,
    data_lengths: Tensor | None = None,
    label_lengths: Tensor | None = None,
    *,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Tensor:
    """Compute the negative log-likelihood of each row of ``label``, from scores of shape (steps, batch, classes).

    If the blank is the first class, labels are padded with 0; if it is the last, with -1. A label sequence that does
    not fit into its steps has a loss of 0.
    """
    steps, batch, classes = data.shape
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)
    labels = label.long()
    if label_lengths is None:
        counts = (labels != padding).cumprod(1).sum(1)
    else:
        counts = checked_lengths(label_lengths, labels.shape[1], "label_lengths")
    labels = labels.masked_fill(torch.arange(labels.shape[1], device=data.device) >= counts[:, None], 0)
    if len(wrong := labels[(labels < 0) | (labels >= classes)]):
        raise Invalid(f"label holds {int(wrong[0])}, but data has {classes} classes.", kind=MXNetIndexError)
    if data_lengths is None:
        spans = labels.new_full((batch,), steps)
    else:
        spans = checked_lengths(data_lengths, steps, "data_lengths")
        # The padding may hold anything, even NaN, and must still get a gradient of zero.
        data = data.masked_fill((torch.arange(steps, device=data.device)[:, None] >= spans)[..., None], 0)
    return F.ctc_loss(data.log_softmax(2), labels, spans, counts, blank, reduction="none", zero_infinity=True)


@ctc_loss.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    batch = shapes.ranked("data", 3)[1]
    for name in shapes.names[1:]:
        shapes.unify(name, (batch, -1) if name == "label" else (batch,))
    return (batch,)
