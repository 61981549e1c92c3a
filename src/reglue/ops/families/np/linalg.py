"""Linear algebra on the last two axes. All results are real."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Positive, Shape
from reglue.ops.families import linalg
from reglue.ops.families.np.reductions import axes_of, reduction_shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of

# What the ``flag`` of a norm says. Any other value leaves it to ``ord``.
FLATTENED, FROBENIUS, NUCLEAR = -2, 1, 2


@op("_npi_norm", shape=reduction_shape, output_names=["output0"], widen="integers")
def norm(data: Tensor, *, ord: float = 2.0, axis: Shape | None = None, keepdims: bool = False, flag: int = -1) -> Any:
    """Return the norm of the vectors along one axis, or of the matrices on two."""
    axes = axes_of(data.dim(), axis)
    if not axes:
        return data.abs()
    if flag in (FLATTENED, FROBENIUS) or (len(axes) == 1 and flag != NUCLEAR):
        return torch.linalg.vector_norm(data, 2 if flag in (FLATTENED, FROBENIUS) else ord, axes, keepdims)
    if len(axes) != 2 or abs(ord) not in (1, 2, math.inf):
        raise Invalid(f"there is no such norm over {len(axes)} axes.", kind=MXNetValueError)
    return torch.linalg.matrix_norm(data, "nuc" if flag == NUCLEAR else ord, axis or axes, keepdims)


def _matrices(shapes: Shapes) -> Shape:
    shape = shapes.known(0)
    if len(shape) < 2:
        raise Invalid(f"it needs at least two axes, but the shape is {shape}.", kind=MXNetValueError)
    return shape


def _squares(shapes: Shapes, attrs: Attrs = None) -> Shape:
    shape = _matrices(shapes)
    if shape[-1] != shape[-2]:
        raise Invalid(f"it needs square matrices, but the shape is {shape}.", kind=MXNetValueError)
    return shape


def _values_shape(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    return [_squares(shapes)[:-1], _squares(shapes)][: len(shapes.outputs)]


def _signed(rows: Tensor) -> Tensor:
    """The sign that makes the largest element of each row positive, as a column."""
    return rows.gather(-1, rows.abs().argmax(-1, True)).detach().sign() if rows.numel() else rows.new_ones(())


@op("_npi_svd", outputs=3)
def svd(A: Tensor) -> list[Tensor]:
    """Factor matrices with no more rows than columns as ``ut @ diag(s) @ v``, with orthonormal rows in ``v``."""
    left, values, right = torch.linalg.svd(A, full_matrices=False)
    sign = _signed(right)
    return [(left.mT * sign).mT, values, right * sign]


@svd.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    shape = _matrices(shapes)
    if shape[-2] > shape[-1]:
        raise Invalid(f"A may have no more rows than columns, but its shape is {shape}.", fix="Transpose it.")
    return [(*shape[:-1], shape[-2]), shape[:-1], shape]


@op("_npi_cholesky", shape=_squares, widen="half")
def cholesky(A: Tensor) -> Any:
    """Return the lower triangular ``L`` for which ``L @ L.T`` is the positive definite ``A``."""
    return linalg.potrf(A)


def _eigen_types(types: rules.DTypes, attrs: Attrs) -> list[torch.dtype]:
    return [types.known(0) if types.known(0).is_floating_point else torch.float64] * len(types.outputs)


_EIGEN: dict[str, Any] = {"shape": _values_shape, "dtype": _eigen_types, "widen": "integers", "differentiable": False}


@op("_npi_eig", outputs=2, **_EIGEN)
def eig(A: Tensor) -> list[Tensor]:
    """Return the real parts of the eigenvalues, and of the eigenvectors as columns."""
    return [each.real for each in torch.linalg.eig(A)]


@op("_npi_eigvals", **_EIGEN)
def eigvals(A: Tensor) -> Any:
    """Return the real parts of the eigenvalues."""
    return torch.linalg.eigvals(A).real


@op("_npi_eigh", outputs=2, **_EIGEN)
def eigh(A: Tensor, *, UPLO: Literal["L", "U"] = "L") -> list[Tensor]:
    """Return the rising eigenvalues, and the eigenvectors as columns, of the symmetric matrix in one triangle."""
    return list(torch.linalg.eigh(A, UPLO))


@op("_npi_eigvalsh", **_EIGEN)
def eigvalsh(A: Tensor, *, UPLO: Literal["L", "U"] = "L") -> Any:
    """Return the rising eigenvalues of the symmetric matrix in the lower or the upper triangle."""
    return torch.linalg.eigvalsh(A, UPLO)


def _transposed(shapes: Shapes, attrs: Attrs) -> Shape:
    *batch, rows, columns = _matrices(shapes)
    return (*batch, columns, rows)


@op("_npi_pinv", shape=_transposed, dtype=rules.dtype_of("A"), differentiable=False)
def pinv(A: Tensor, rcond: Tensor, *, hermitian: bool = False) -> Any:
    """Return the pseudo-inverse, without the singular values below ``rcond`` times the largest."""
    return torch.linalg.pinv(A, rtol=rcond.to(A.dtype), hermitian=hermitian)


@op("_npi_pinv_scalar_rcond", shape=_transposed, differentiable=False)
def pinv_by_scalar(A: Tensor, *, rcond: float = 1e-15, hermitian: bool = False) -> Any:
    """Return the pseudo-inverse, without the singular values below ``rcond`` times the largest."""
    return torch.linalg.pinv(A, rtol=rcond, hermitian=hermitian)


@op("_npi_solve")
def solve(A: Tensor, B: Tensor) -> Any:
    """Solve ``A @ X = B``. ``B`` holds vectors if it has one axis less than ``A``, and otherwise matrices."""
    vectors = B.dim() == A.dim() - 1
    result, failures = torch.linalg.solve_ex(A, B.unsqueeze(-1) if vectors else B)
    if failures.any():
        raise Invalid("A is singular.")
    return result.squeeze(-1) if vectors else result


@solve.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    a = _squares(shapes)
    return shapes.unify("B", a[:-1] if len(shapes.ranked("B")) == len(a) - 1 else (*a[:-1], -1))


@op("_npi_tensorinv")
def tensorinv(a: Tensor, *, ind: Positive = 2) -> Any:
    """Invert ``a`` as the matrix whose rows are its first ``ind`` axes."""
    size = size_of(a.shape[:ind])
    return linalg.inverse(a.reshape(size, size)).reshape(a.shape[ind:] + a.shape[:ind])


@tensorinv.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    a = shapes.known("a")
    if size_of(a[: attrs.ind]) != size_of(a[attrs.ind :]):
        raise Invalid(f"{a[: attrs.ind]} and {a[attrs.ind :]} must have the same size.", kind=MXNetValueError)
    return a[attrs.ind :] + a[: attrs.ind]


def _unknowns(a: Shape, b: Shape, axes: Shape | None) -> tuple[list[int], Shape]:
    """The order of the axes of ``a`` in the system, and the shape of its solution."""
    last = [rules.axis_in(axis, len(a)) for axis in axes or ()]
    order = [axis for axis in range(len(a)) if axis not in last] + last
    shape = tuple(a[axis] for axis in order)[len(b) - len(a) :]
    if size_of(shape) != size_of(b) or size_of(shape) ** 2 != size_of(a):
        raise Invalid(f"shapes {a} and {b} do not make a square system.", kind=MXNetValueError)
    return order, shape


@op("_npi_tensorsolve", shape=lambda shapes, attrs: _unknowns(shapes.known(0), shapes.known(1), attrs.a_axes)[1])
def tensorsolve(a: Tensor, b: Tensor, *, a_axes: Shape | None = None) -> Any:
    """Solve ``tensordot(a, x, x.ndim) = b``, after moving ``a_axes`` to the end of ``a``."""
    order, shape = _unknowns(tuple(a.shape), tuple(b.shape), a_axes)
    return solve(a.permute(order).reshape(b.numel(), b.numel()), b.reshape(-1)).reshape(shape)
