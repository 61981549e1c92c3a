"""Sums of products."""

from functools import partial

import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.core.gpus import product
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, axis_in


def _pair(shapes: Shapes, a_axes: Shape, b_axes: Shape) -> tuple[Shape, Shape]:
    """Make the summed axes agree, and return the others of each input."""
    a, b = list(shapes.ranked("a")), list(shapes.ranked("b"))
    left, right = [axis_in(axis, len(a)) for axis in a_axes], [axis_in(axis, len(b)) for axis in b_axes]
    try:
        summed = Shapes.merge(tuple(a[axis] for axis in left), tuple(b[axis] for axis in right)) or ()
    except ValueError:
        problem = f"axes {left} of {show_shape(a)} and axes {right} of {show_shape(b)} must have the same sizes."
        raise Invalid(problem, kind=MXNetValueError) from None
    for i, j, size in zip(left, right, summed):
        a[i] = b[j] = size
    shapes.unify("a", tuple(a))
    shapes.unify("b", tuple(b))
    return tuple(s for i, s in enumerate(a) if i not in left), tuple(s for j, s in enumerate(b) if j not in right)


def _tensordot_shape(shapes: Shapes, a_axes: Shape, b_axes: Shape) -> Shape:
    a, b = shapes.ranked("a"), shapes.ranked("b")
    return sum(_pair(shapes, a_axes, b_axes), ()) if a and b else a + b


def _tensordot(a: Tensor, b: Tensor, axes: int | tuple[Shape, Shape]) -> Tensor:
    return product(partial(torch.tensordot, dims=axes), a, b) if a.dim() and b.dim() else a * b


@op("_np_dot", widen="half", multiplies=True)
def dot(a: Tensor, b: Tensor) -> Tensor:
    """Sum the products over the last axis of ``a`` and the last but one of ``b``, or the only one."""
    return product(torch.matmul, a, b) if a.dim() and b.dim() in (1, 2) else _tensordot(a, b, ((-1,), (-2,)))


@dot.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return _tensordot_shape(shapes, (-1,), (-min(len(shapes.ranked("b")), 2),))


@op("_npi_matmul", widen="half", multiplies=True, output_names=["out"])
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices on the last two axes, and broadcast the others. A vector is a row or a column."""
    return product(torch.matmul, a, b)


@matmul.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    a, b = shapes.ranked("a"), shapes.ranked("b")
    if not (a and b):
        raise Invalid("it takes no scalars.", fix="Use * for those.", kind=MXNetValueError)
    _pair(shapes, (-1,), (-min(len(b), 2),))
    return rules.broadcast(a[:-2], b[:-2]) + a[-2:-1] + b[1:][-1:]


@op(
    "_npi_tensordot", shape=lambda s, attrs: _tensordot_shape(s, attrs.a_axes_summed, attrs.b_axes_summed), widen="half"
)
def tensordot(a: Tensor, b: Tensor, *, a_axes_summed: Shape, b_axes_summed: Shape) -> Tensor:
    """Sum the products over pairs of axes."""
    return _tensordot(a, b, (a_axes_summed, b_axes_summed))


@op("_npi_tensordot_int_axes", widen="half")
def tensordot_adjacent(a: Tensor, b: Tensor, *, axes: Count) -> Tensor:
    """Sum the products over the last ``axes`` axes of ``a`` and as many first ones of ``b``."""
    return _tensordot(a, b, axes)


@tensordot_adjacent.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    rank = min(len(shapes.ranked("a")), len(shapes.ranked("b")))
    if rank == 0:
        return shapes.ranked("a") + shapes.ranked("b")
    if attrs.axes > rank:
        raise Invalid(f"axes is {attrs.axes}, but an operand has only {rank}.", kind=MXNetValueError)
    return _tensordot_shape(shapes, tuple(range(-attrs.axes, 0)), tuple(range(attrs.axes)))


@op("_npi_einsum", widen="half")
def einsum(*data: Tensor, num_args: Positive, subscripts: str = "", optimize: int = 0) -> Tensor:
    """Sum products as Einstein's notation says. Operands are always joined in pairs, which ``optimize`` asks for."""
    return product(partial(torch.einsum, subscripts), *data).to(data[0].dtype)
