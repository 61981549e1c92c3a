"""Matrix products."""

import functools
import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.gpus import product
from reglue.ops import multiplying
from reglue.ops.attributes import Shape
from reglue.ops.derivatives import Builder, Entry, Node
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, NotYet, Shapes, Spec, size_of

StorageType = Literal["csr", "default", "row_sparse"]


def check_inner_sizes(left: int, right: int, names: tuple[str, str] = ("lhs", "rhs")) -> None:
    if left != right and -1 not in (left, right):
        raise Invalid(f"the axes to be summed over differ: {names[0]} has {left} elements, but {names[1]} has {right}.")


def check_batches(*batches: Shape) -> Shape:
    try:
        return functools.reduce(lambda a, b: Shapes.merge(a, b) or (), batches)
    except ValueError:
        raise Invalid(f"the batch axes must be the same, but they are {' and '.join(map(str, batches))}.") from None


def _check_storage(attrs: Attrs) -> None:
    if attrs.forward_stype not in (None, "default"):
        raise Invalid(f"the product of dense arrays is dense, but forward_stype is {attrs.forward_stype!r}.")


def _kernel(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel:
    """For two floating-point matrices, or two stacks of them."""
    lhs, rhs = (spec.shape or () for spec in inputs)
    work = size_of(lhs[-2:]) * rhs[-2 if attrs.transpose_b else -1]
    multiply: Kernel = torch.mm if len(lhs) == 2 else torch.matmul
    multiply = multiplying.multiply if len(lhs) <= 3 and multiplying.is_large(inputs[0], work) else multiply
    if attrs.transpose_a or attrs.transpose_b:
        return lambda a, b, **out: multiply(a.mT if attrs.transpose_a else a, b.mT if attrs.transpose_b else b, **out)
    return multiply


def _gradient(name: str, graph: Builder, node: Node, grad: Entry) -> tuple[Entry, Entry]:
    (a, b), flips_a, flips_b = node.inputs, node.values.transpose_a, node.values.transpose_b

    def multiplied(lhs: Entry, transpose_a: bool, rhs: Entry, transpose_b: bool) -> Entry:
        return graph.add(name, lhs, rhs, transpose_a=transpose_a, transpose_b=transpose_b)

    for_a = multiplied(b, flips_b, grad, True) if flips_a else multiplied(grad, False, b, not flips_b)
    return for_a, multiplied(grad, True, a, flips_a) if flips_b else multiplied(a, not flips_a, grad, False)


def _facts(name: str, most_axes: float) -> dict[str, Any]:
    def holds(attrs: Attrs, inputs: Sequence[Spec]) -> bool:
        return all(2 <= len(shape or ()) <= most_axes and dtype and dtype.is_floating_point for shape, dtype in inputs)

    return {
        "widen": "half",
        "saves": ["inputs"],
        "fresh": True,
        "multiplies": True,
        "specializer": lambda attrs, inputs: _kernel(attrs, inputs) if holds(attrs, inputs) else None,
        "into": _kernel,
        "gradient_rule": functools.partial(_gradient, name),
        "rule_holds": holds,
    }


@op(
    "dot",
    aliases=["_sparse_dot"],
    makes_sparse=lambda attrs: attrs.forward_stype not in (None, "default"),
    **_facts("dot", 2),
)
def dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: StorageType | None = None,
) -> Tensor:
    """Sum over the last axis of ``lhs`` and the first of ``rhs``; a transposed operand gives its other end.

    (n, k) and (k, m) give the matrix product (n, m). Further axes are kept, so (a, b, k) and (k, c, d) give (a, b, c,
    d). Two vectors give the shape (1,).

    Args:
        lhs: The left operand, dense or sparse.
        rhs: The right operand.
        transpose_a: Sum over the first axis of ``lhs`` instead.
        transpose_b: Sum over the last axis of ``rhs`` instead.
        forward_stype: The storage type of the result. By default it follows from those of the operands.

    Example:
        >>> x = nd.array([[1, 2], [3, 4]])
        >>> nd.dot(x, x, transpose_b=True).asnumpy().tolist()
        [[5.0, 11.0], [11.0, 25.0]]
    """
    if lhs.dim() == rhs.dim() == 2:
        return product(torch.mm, lhs.t() if transpose_a else lhs, rhs.t() if transpose_b else rhs)
    axes = [0 if transpose_a else -1], [-1 if transpose_b else 0]
    result = product(functools.partial(torch.tensordot, dims=axes), lhs, rhs)
    return result if result.dim() else result.reshape(1)


@dot.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    lhs, rhs = shapes.ranked("lhs"), shapes.ranked("rhs")
    if not (lhs and rhs):
        raise Invalid("both operands need at least one axis.")
    lhs = lhs[1:] + lhs[:1] if attrs.transpose_a else lhs
    rhs = rhs[-1:] + rhs[:-1] if attrs.transpose_b else rhs
    check_inner_sizes(lhs[-1], rhs[0])
    return lhs[:-1] + rhs[1:] or (1,)


def product_shape(a: Shape, b: Shape, transpose_a: bool, transpose_b: bool, names: tuple[str, str]) -> Shape:
    """The shape of the products of two batches of matrices."""
    if len(a) != len(b) or len(a) < 2:
        raise Invalid(f"{names[0]} and {names[1]} must have the same number of axes, and at least 2.")
    rows, left = a[:-3:-1] if transpose_a else a[-2:]
    right, columns = b[:-3:-1] if transpose_b else b[-2:]
    check_inner_sizes(left, right, names)
    return (*check_batches(a[:-2], b[:-2]), rows, columns)


@op("batch_dot", aliases=["_npx_batch_dot"], **_facts("batch_dot", math.inf))
def batch_dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: StorageType | None = None,
) -> Tensor:
    """Multiply the matrices on the last two axes, pair by pair.

    Args:
        lhs: Of shape (..., n, k).
        rhs: Of shape (..., k, m), with the same leading axes. The result is (..., n, m).
        transpose_a: Swap the last two axes of ``lhs`` first.
        transpose_b: Swap those of ``rhs`` first.
        forward_stype: None or "default", since the result is dense.

    Example:
        >>> nd.batch_dot(nd.ones((8, 2, 3)), nd.ones((8, 5, 3)), transpose_b=True).shape
        (8, 2, 5)
    """
    return product(torch.matmul, lhs.mT if transpose_a else lhs, rhs.mT if transpose_b else rhs)


@batch_dot.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    _check_storage(attrs)
    lhs, rhs = shapes.ranked("lhs"), shapes.ranked("rhs")
    if -1 in lhs[1:] + rhs[1:]:
        raise NotYet
    return product_shape(lhs, rhs, attrs.transpose_a, attrs.transpose_b, ("lhs", "rhs"))


@op("khatri_rao")
def khatri_rao(*args: Tensor, num_args: int) -> Tensor:
    """Return the matrix whose columns are the Kronecker products of the matching columns of the inputs."""
    return functools.reduce(lambda a, b: (a.unsqueeze(1) * b).flatten(0, 1), args)


@khatri_rao.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    matrices = [shapes.ranked(position, 2) for position in range(len(shapes))]
    columns = max(shape[1] for shape in matrices)
    for position in range(len(shapes)):
        shapes.unify(position, (-1, columns), "All matrices must have the same number of columns.")
    return size_of([shape[0] for shape in matrices]), columns
