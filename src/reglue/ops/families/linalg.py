"""Linear algebra on batches of matrices, which lie on the last two axes."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops.attributes import Shape
from reglue.ops.families.products import product_shape
from reglue.ops.registry import Kernel, Op, op
from reglue.ops.rules import Attrs, Shapes, axis_in


def _linalg(name: str, *aliases: str, **facts: Any) -> Callable[[Kernel], Op]:
    return op(f"_linalg_{name}", aliases=[f"linalg_{name}", *aliases], widen="half", **facts)


def _matrices(shapes: Shapes, name: str = "A") -> Shape:
    shape = shapes.ranked(name)
    if len(shape) < 2:
        raise Invalid(f"{name} must have at least 2 axes, but its shape is {show_shape(shape)}.")
    return shape


def _squares(shapes: Shapes) -> Shape:
    *batch, rows, columns = _matrices(shapes)
    if rows != columns and -1 not in (rows, columns):
        raise Invalid(f"the matrices in A must be square, but they are {rows} by {columns}.")
    return (*batch, *[max(rows, columns)] * 2)


def _same_squares(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same()
    return _squares(shapes)


def _number_each(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    return [_squares(shapes)[:-2] or (1,)] * len(shapes.outputs)


def _scaled(values: Tensor, factor: float) -> Tensor:
    return values if factor == 1 else values * factor


def _gemm_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    def swapped(shape: Shape) -> Shape:
        sizes, axis = list(shape), axis_in(attrs.axis, len(shape))
        if axis == len(shape) - 1:
            raise Invalid(f"axis is {attrs.axis}, but the rows cannot be on the last axis, which has the columns.")
        sizes[axis], sizes[-2] = sizes[-2], sizes[axis]
        return tuple(sizes)

    a, b = swapped(_matrices(shapes)), swapped(_matrices(shapes, "B"))
    result = swapped(product_shape(a, b, attrs.transpose_a, attrs.transpose_b, ("A", "B")))
    return shapes.unify("C", result) if "C" in shapes else result


@_linalg("gemm2", shape=_gemm_shape)
def gemm2(
    A: Tensor, B: Tensor, *, transpose_a: bool = False, transpose_b: bool = False, alpha: float = 1.0, axis: int = -2
) -> Tensor:
    """Return ``alpha * A @ B``, where either may be transposed first. ``axis`` is that of the rows."""
    a, b = A.transpose(axis, -2), B.transpose(axis, -2)
    return _scaled((a.mT if transpose_a else a) @ (b.mT if transpose_b else b), alpha).transpose(axis, -2)


@_linalg("gemm", shape=_gemm_shape)
def gemm(
    A: Tensor,
    B: Tensor,
    C: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1.0,
    beta: float = 1.0,
    axis: int = -2,
) -> Tensor:
    """Return what ``gemm2`` does, plus ``beta * C``."""
    product: Tensor = gemm2(A, B, transpose_a=transpose_a, transpose_b=transpose_b, alpha=alpha, axis=axis)
    return product + _scaled(C, beta)


@_linalg("syrk")
def syrk(A: Tensor, *, transpose: bool = False, alpha: float = 1.0) -> Tensor:
    """Return ``alpha * A @ A.T``, or with ``transpose`` ``alpha * A.T @ A``."""
    return _scaled(A.mT @ A if transpose else A @ A.mT, alpha)


@syrk.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    a = _matrices(shapes)
    return (*a[:-2], *[a[-1 if attrs.transpose else -2]] * 2)


def _triangular_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same("B")
    b = _matrices(shapes, "B")
    shapes.unify("A", (*b[:-2], *[b[-1 if attrs.rightside else -2]] * 2))
    return b


@_linalg("trmm", shape=_triangular_shape)
def trmm(
    A: Tensor, B: Tensor, *, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> Tensor:
    """Return ``alpha * A @ B`` for a triangular ``A``, which may be transposed or on the right."""
    a = A.tril() if lower else A.triu()
    a = a.mT if transpose else a
    return _scaled(B @ a if rightside else a @ B, alpha)


@_linalg("trsm", shape=_triangular_shape)
def trsm(
    A: Tensor, B: Tensor, *, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: float = 1.0
) -> Tensor:
    """Solve ``A @ X = alpha * B`` for a triangular ``A``, which may be transposed or on the right."""
    a = A.mT if transpose else A
    return _scaled(torch.linalg.solve_triangular(a, B, upper=lower == transpose, left=not rightside), alpha)


@_linalg("potrf", shape=_same_squares)
def potrf(A: Tensor, *, lower: bool = True) -> Tensor:
    """Return the Cholesky factor of a symmetric positive definite matrix."""
    factor: Tensor
    factor, failures = torch.linalg.cholesky_ex(A, upper=not lower)
    if failures.any():
        raise Invalid("A is not positive definite.", fix="If it is nearly so, add a small number to its diagonal.")
    return factor


@_linalg("potri", shape=_same_squares)
def potri(A: Tensor, *, lower: bool = True) -> Tensor:
    """Return the inverse of the matrix whose Cholesky factor is ``A``."""
    return torch.cholesky_inverse(A.tril() if lower else A.triu(), upper=not lower)


@_linalg("inverse", "_npi_inv", shape=_same_squares)
def inverse(A: Tensor) -> Tensor:
    """Return the inverse of each matrix."""
    result: Tensor
    result, failures = torch.linalg.inv_ex(A)
    if failures.any():
        raise Invalid("A is singular.")
    return result


@_linalg("det", "_npi_det", shape=_number_each, output_names=["output0"])
def det(A: Tensor) -> Tensor:
    """Return the determinant of each matrix."""
    return A.det().reshape(A.shape[:-2] or (1,))


@_linalg("slogdet", "_npi_slogdet", shape=_number_each, outputs=2)
def slogdet(A: Tensor) -> list[Tensor]:
    """Return the sign of each determinant, and the logarithm of its magnitude."""
    return [each.reshape(A.shape[:-2] or (1,)) for each in torch.linalg.slogdet(A)]


@_linalg("sumlogdiag", shape=_number_each)
def sumlogdiag(A: Tensor) -> Tensor:
    """Return the sum of the logarithms of each diagonal."""
    return A.diagonal(0, -2, -1).log().sum(-1).reshape(A.shape[:-2] or (1,))


@_linalg("gelqf", outputs=2)
def gelqf(A: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``Q`` with orthonormal rows and the lower triangular ``L`` for which ``A = L @ Q``."""
    q, r = torch.linalg.qr(A.mT)
    return q.mT, r.mT


@gelqf.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    a = _matrices(shapes)
    if a[-2] > a[-1] != -1:
        raise Invalid(f"A must not have more rows than columns, but its matrices are {a[-2]} by {a[-1]}.")
    return [a, (*a[:-1], a[-2])]


@op("_linalg_syevd", outputs=2, widen="half", shape=lambda shapes, attrs: [_squares(shapes), _squares(shapes)[:-1]])
def syevd(A: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvectors of a symmetric matrix as rows, and its rising eigenvalues.

    The largest element of each eigenvector is positive.
    """
    values, columns = torch.linalg.eigh(A)
    largest = columns.detach().gather(-2, columns.abs().argmax(-2, keepdim=True))
    return (columns * largest.sign()).mT, values


def _inner_side(shapes: Shapes, offset: int) -> tuple[Shape, int]:
    """The batch axes, and the length of the diagonal ``offset``."""
    shapes.known("A")
    a = _squares(shapes)
    if abs(offset) > a[-1]:
        raise Invalid(f"offset is {offset}, but the matrices have only {a[-1]} rows.")
    return a[:-2], a[-1] - abs(offset)


@_linalg("extractdiag")
def extractdiag(A: Tensor, *, offset: int = 0) -> Tensor:
    """Return the diagonal ``offset`` of each matrix."""
    return A.diagonal(offset, -2, -1)


@extractdiag.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    batch, side = _inner_side(shapes, attrs.offset)
    return (*batch, side)


@_linalg("makediag")
def makediag(A: Tensor, *, offset: int = 0) -> Tensor:
    """Put each vector on the diagonal ``offset`` of a square matrix of zeros."""
    return A.diag_embed(offset)


@makediag.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    a = shapes.known("A")
    return (*a[:-1], *[a[-1] + abs(attrs.offset)] * 2)


def _triangle(side: int, offset: int, lower: bool, device: torch.device) -> Tensor:
    """The places of a triangle in a flattened matrix: a lower one row by row, an upper one column by column."""
    outer, inner = torch.tril_indices(side, side, -abs(offset), device=device)
    places: Tensor = outer * side + inner if offset < 0 or (offset == 0 and lower) else inner * side + outer
    return places


@_linalg("extracttrian")
def extracttrian(A: Tensor, *, offset: int = 0, lower: bool = True) -> Tensor:
    """Return each triangle beyond the diagonal ``offset`` as a vector. At offset 0, ``lower`` picks the side."""
    return A.flatten(-2).index_select(-1, _triangle(A.shape[-1], offset, lower, A.device))


@extracttrian.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    batch, side = _inner_side(shapes, attrs.offset)
    return (*batch, side * (side + 1) // 2)


def _outer_side(count: int, offset: int) -> int:
    side = math.isqrt(2 * count)
    if side * (side + 1) != 2 * count:
        raise Invalid(f"{count} elements do not make a triangle.")
    return side + abs(offset)


@_linalg("maketrian")
def maketrian(A: Tensor, *, offset: int = 0, lower: bool = True) -> Tensor:
    """Undo ``extracttrian``, with zeros outside the triangle."""
    side = _outer_side(A.shape[-1], offset)
    flat: Tensor = A.new_zeros(*A.shape[:-1], side * side).index_copy(-1, _triangle(side, offset, lower, A.device), A)
    return flat.reshape((*A.shape[:-1], side, side))


@maketrian.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    a = shapes.known("A")
    return (*a[:-1], *[_outer_side(a[-1], attrs.offset)] * 2)
