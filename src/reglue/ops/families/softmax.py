"""Softmax and its relatives."""

import functools
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core import torch_private
from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.families.gathering import positions
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes


def _shape(shapes: Shapes, attrs: Attrs) -> Shape:
    if attrs.use_length and "length" not in shapes:
        raise Invalid("use_length must be False: only softmax takes lengths.")
    shapes.same("data")
    data = shapes.ranked("data")
    axis = rules.axis_in(attrs.axis, len(data) or 1)
    if "length" in shapes:
        shapes.unify("length", data[:axis] + data[axis + 1 :] or (1,))
    return data


def _dtype(types: DTypes, attrs: Attrs) -> torch.dtype | None:
    dtype: torch.dtype | None = attrs.dtype or types.same("data")
    if dtype is not None and not dtype.is_floating_point:
        raise Invalid(f"it needs floating-point values, not {types.show(dtype)}.", fix="Use astype('float32') first.")
    return dtype


_SOFTMAX: dict[str, Any] = {"shape": _shape, "dtype": _dtype, "rule_holds": lambda attrs, inputs: len(inputs) == 1}


def _logits(data: Tensor, temperature: float | None, dtype: torch.dtype | None) -> Tensor:
    if dtype is not None:
        data = data.to(torch.promote_types(data.dtype, dtype))
    return data if temperature is None or temperature == 1 else data / temperature


@op(
    "softmax",
    aliases=["_npx_softmax"],
    present={"length": lambda attrs: bool(attrs.use_length)},
    no_gradient=["length"],
    **_SOFTMAX,
)
def softmax(
    data: Tensor,
    length: Tensor | None = None,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: torch.dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """Turn ``data / temperature`` into probabilities along ``axis``.

    Args:
        data: The scores, whose shape the result keeps.
        length: With ``use_length``, how many entries of each row take part. The others become 0. It has the shape of
            ``data`` without ``axis``.
        axis: The axis along which the result adds up to 1.
        temperature: A divisor for the scores, by default 1.
        dtype: The type of the result, by default that of ``data``.
        use_length: Whether ``length`` is given.

    Example:
        >>> nd.softmax(nd.ones((1, 4))).asnumpy().tolist()
        [[0.25, 0.25, 0.25, 0.25]]
        >>> nd.softmax(nd.ones((1, 4)), nd.array([2], dtype="int32"), use_length=True).asnumpy().tolist()
        [[0.5, 0.5, 0.0, 0.0]]
    """
    logits = _logits(data, temperature, dtype)
    if length is None:
        result = torch.softmax(logits, axis)
    else:
        rows = logits.movedim(axis, -1)
        beyond = torch.arange(rows.shape[-1], device=data.device) >= length.long().reshape(*rows.shape[:-1], 1)
        result = torch.softmax(rows.masked_fill(beyond, torch.finfo(rows.dtype).min), -1)
        result = result.masked_fill(beyond, 0).movedim(-1, axis)
    return result if dtype is None else result.to(dtype)


@op("log_softmax", aliases=["_npx_log_softmax"], **_SOFTMAX)
def log_softmax(
    data: Tensor,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: torch.dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """Compute the logarithm of ``softmax`` without losing small probabilities.

    Args:
        data: The scores, whose shape the result keeps.
        axis: The axis of the classes.
        temperature: A divisor for the scores, by default 1.
        dtype: The type of the result, by default that of ``data``.
        use_length: Must be False, as only ``softmax`` takes lengths.

    Example:
        >>> nd.log_softmax(nd.array([0, 1000])).asnumpy().tolist()
        [-1000.0, 0.0]
    """
    result = torch.log_softmax(_logits(data, temperature, dtype), axis)
    return result if dtype is None else result.to(dtype)


@op("_softmax_gradient", shape=rules.same_shape, fresh=True, internal=True)
def softmax_gradient(grad: Tensor, output: Tensor, *, axis: int, of_log: bool) -> Tensor:
    """Send ``grad`` through the softmax, or its logarithm, that gave ``output``."""
    kernel = torch_private.log_softmax_gradient if of_log else torch_private.softmax_gradient
    return kernel(grad, output, axis, output.dtype)  # type: ignore[no-any-return]


@op("_cross_entropy_gradient", shape=rules.shape_of_first, dtype=rules.dtype_of("output"), fresh=True, internal=True)
def cross_entropy_gradient(output: Tensor, grad: Tensor, index: Tensor, *, axis: int, mode: str) -> Tensor:
    """Send the gradient of what was picked at ``index`` through the ``log_softmax`` that gave ``output``."""
    places = positions(index, output.shape[axis], mode).reshape(grad.shape)
    return output.exp().mul_(-grad).scatter_add_(axis, places, grad)


def _gradient(of_log: bool, graph: Builder, node: Node, grad: Entry) -> Entry:
    found = graph.add("_softmax_gradient", grad, *node.outputs, axis=node.values.axis, of_log=of_log)
    temperature = node.values.temperature
    return found if temperature in (None, 1) else graph.add("_div_scalar", found, scalar=temperature)


softmax.gradient(functools.partial(_gradient, False))
log_softmax.gradient(functools.partial(_gradient, True))


@op("softmin", **_SOFTMAX)
def softmin(
    data: Tensor,
    *,
    axis: int = -1,
    temperature: float | None = None,
    dtype: torch.dtype | None = None,
    use_length: bool | None = False,
) -> Tensor:
    """Compute ``softmax(-data)``."""
    return torch.softmax(-_logits(data, temperature, dtype), axis).to(dtype or data.dtype)


@op("SoftmaxActivation", shape=rules.same_shape)
def softmax_activation(data: Tensor, *, mode: Literal["instance", "channel"] = "instance") -> Tensor:
    """Apply softmax along the last axis, or across the channels at each position."""
    return torch.softmax(data, -1 if mode == "instance" else 1)
