"""Operators on padded batches of sequences. ``axis`` is time, 0 or 1, and the other of the two is the batch."""

from typing import Any

import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetIndexError
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes

_SEQUENCES: dict[str, Any] = {
    "present": {"sequence_length": lambda attrs: attrs.use_sequence_length},
    "no_gradient": ["sequence_length"],
    "dtype": rules.dtype_with_labels("data"),
}


def _checked(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data")
    if attrs.axis not in (0, 1):
        raise Invalid(f"axis must be 0 or 1, but it is {attrs.axis}.")
    if len(data) < 2:
        raise Invalid(f"data must have a time axis and a batch axis, but its shape is {show_shape(data)}.")
    if "sequence_length" in shapes:
        shapes.unify("sequence_length", (data[1 - attrs.axis],))
    return data


def _same_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same("data")
    return _checked(shapes, attrs)


def _last_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    data = _checked(shapes, attrs)
    return (data[1 - attrs.axis], *data[2:])


def checked_lengths(lengths: Tensor, steps: int, name: str = "sequence_length") -> Tensor:
    """Return ``lengths`` as integers, and refuse any beyond ``steps``."""
    lengths = lengths.long()
    wrong = lengths[(lengths < 0) | (lengths > steps)]
    if len(wrong):
        raise Invalid(f"{name} holds {int(wrong[0])}, but each must be from 0 to {steps}.", kind=MXNetIndexError)
    return lengths


def reverse_within(data: Tensor, lengths: Tensor) -> Tensor:
    """Reverse the first ``lengths`` steps of each sequence in time-major ``data``."""
    steps = torch.arange(len(data), device=data.device)[:, None]
    source = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return data[source, torch.arange(len(lengths), device=data.device)]


@op("SequenceMask", aliases=["_npx_sequence_mask"], shape=_same_shape, **_SEQUENCES)
def sequence_mask(
    data: Tensor,
    sequence_length: Tensor | None = None,
    *,
    use_sequence_length: bool = False,
    value: float = 0.0,
    axis: int = 0,
) -> Tensor:
    """Set the steps beyond each sequence's length to ``value``.

    Args:
        data: Of shape (steps, batch, ...), which the result keeps.
        sequence_length: The steps of each example, of shape (batch,).
        use_sequence_length: Whether ``sequence_length`` is given. If not, the result is ``data``.
        value: What to put in the other steps.
        axis: The axis of the steps: 0, or 1 for (batch, steps, ...).

    Example:
        >>> nd.SequenceMask(nd.ones((2, 3)), nd.array([1, 2]), use_sequence_length=True, axis=1).asnumpy().tolist()
        [[1.0, 0.0, 0.0], [1.0, 1.0, 0.0]]
    """
    if sequence_length is None:
        return data
    beyond = torch.arange(data.shape[axis], device=data.device)[:, None] >= sequence_length.long()
    beyond = (beyond.T if axis else beyond).reshape(data.shape[:2] + (1,) * (data.dim() - 2))
    # Through a tensor, a value too large for the dtype becomes infinite, where masked_fill would refuse it.
    return torch.where(beyond, torch.tensor(value, dtype=torch.float64).to(data.dtype), data)


@op("SequenceLast", shape=_last_shape, **_SEQUENCES)
def sequence_last(
    data: Tensor, sequence_length: Tensor | None = None, *, use_sequence_length: bool = False, axis: int = 0
) -> Tensor:
    """Take the last step of each sequence.

    Args:
        data: Of shape (steps, batch, ...). The result is (batch, ...).
        sequence_length: The steps of each example, of shape (batch,).
        use_sequence_length: Whether ``sequence_length`` is given. If not, every sequence has all the steps.
        axis: The axis of the steps: 0, or 1 for (batch, steps, ...).

    Example:
        >>> x = nd.array([[1, 2, 3], [4, 5, 6]])
        >>> nd.SequenceLast(x, nd.array([1, 3]), use_sequence_length=True, axis=1).asnumpy().tolist()
        [1.0, 6.0]
    """
    if sequence_length is None:
        return data.select(axis, -1)
    last = (checked_lengths(sequence_length, data.shape[axis]) - 1).clamp_min(0)
    return data.transpose(0, axis)[last, torch.arange(len(last), device=data.device)]


@op("SequenceReverse", shape=_same_shape, **_SEQUENCES)
def sequence_reverse(
    data: Tensor, sequence_length: Tensor | None = None, *, use_sequence_length: bool = False, axis: int = 0
) -> Tensor:
    """Reverse each sequence, and leave its padding where it is."""
    if sequence_length is None:
        return data.flip(axis)
    lengths = checked_lengths(sequence_length, data.shape[axis])
    return reverse_within(data.transpose(0, axis), lengths).transpose(0, axis)
