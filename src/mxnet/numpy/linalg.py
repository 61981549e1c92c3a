"""Linear algebra on the last two axes of ``mx.np`` arrays. All results are real."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mxnet._frontend.methods import NUMBERS
from mxnet._frontend.types import ArrayLike, Axes, Shape
from mxnet.numpy import fallback_linalg
from mxnet.numpy._calls import call, parts, plain, publish
from reglue.core.errors import MXNetValueError
from reglue.ops.families.np.linalg import FLATTENED, FROBENIUS, NUCLEAR

if TYPE_CHECKING:
    from mxnet._stubs.numpy_linalg import *  # noqa: F403
    from mxnet.numpy._types import ndarray


def norm(x: ArrayLike, ord: float | str | None = None, axis: Axes = None, keepdims: bool = False) -> ndarray:
    """Return the norm of the vectors along one axis, of the matrices on two, or by default of all the elements."""
    axes = plain(axis) if axis is None or isinstance(axis, tuple | list) else (axis,)
    if axes is not None and len(axes) > 2:
        raise MXNetValueError(f"A norm is over one axis or two, but axis is {axis}.")
    if ord in (None, "fro", "f", "nuc"):
        order, flag = 2.0, NUCLEAR if ord == "nuc" else FLATTENED if ord is None and axes is None else FROBENIUS
    else:  # MXNet marks the norms that need singular values with a flag of 0
        order = float(ord)
        flag = 0 if abs(order) == 2 and len(axes or ()) == 2 else -1
    return call("_npi_norm", x, ord=order, axis=axes, keepdims=keepdims, flag=flag)


def svd(a: ArrayLike) -> tuple[ndarray, ...]:
    """Factor matrices with no more rows than columns as ``ut @ diag(s) @ v``, and return the three."""
    return tuple(call("_npi_svd", a))


def cholesky(a: ArrayLike) -> ndarray:
    """Return the lower triangular ``L`` for which ``L @ L.T`` is the positive definite ``a``."""
    return call("_npi_cholesky", a)


def inv(a: ArrayLike) -> ndarray:
    """Return the inverse of each matrix."""
    return call("_npi_inv", a)


def pinv(a: ArrayLike, rcond: ArrayLike = 1e-15, hermitian: bool = False) -> ndarray:
    """Return the pseudo-inverse, without the singular values below ``rcond`` times the largest."""
    if isinstance(rcond, NUMBERS):
        return call("_npi_pinv_scalar_rcond", a, rcond=rcond, hermitian=hermitian)
    return call("_npi_pinv", a, rcond, hermitian=hermitian)


def _for_each_matrix(op: str, a: Any) -> list[Any]:
    """These operators are those of ``nd``, which has no scalars, so they are given one more axis."""
    return [each.squeeze(0) for each in parts(call(op, call("_npi_expand_dims", a, axis=0)))]


def det(a: ArrayLike) -> ndarray:
    """Return the determinant of each matrix."""
    return _for_each_matrix("_npi_det", a)[0]


def slogdet(a: ArrayLike) -> list[ndarray]:
    """Return the sign of each determinant, and the logarithm of its magnitude."""
    return _for_each_matrix("_npi_slogdet", a)


def solve(a: ArrayLike, b: ArrayLike) -> ndarray:
    """Solve ``a @ x = b``. ``b`` holds vectors if it has one axis less than ``a``, and otherwise matrices."""
    return call("_npi_solve", a, b)


def tensorinv(a: ArrayLike, ind: int = 2) -> ndarray:
    """Invert ``a`` as the matrix whose rows are its first ``ind`` axes."""
    return call("_npi_tensorinv", a, ind=ind)


def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Shape | None = None) -> ndarray:
    """Solve ``tensordot(a, x, x.ndim) = b``, after moving ``axes`` to the end of ``a``."""
    return call("_npi_tensorsolve", a, b, a_axes=axes)


def eig(a: ArrayLike) -> tuple[ndarray, ...]:
    """Return the real parts of the eigenvalues, and of the eigenvectors as columns."""
    return tuple(call("_npi_eig", a))


def eigvals(a: ArrayLike) -> ndarray:
    """Return the real parts of the eigenvalues."""
    return call("_npi_eigvals", a)


def eigh(a: ArrayLike, UPLO: str = "L") -> tuple[ndarray, ...]:
    """Return the rising eigenvalues, and the eigenvectors as columns, of the symmetric matrix in one triangle."""
    return tuple(call("_npi_eigh", a, UPLO=UPLO))


def eigvalsh(a: ArrayLike, UPLO: str = "L") -> ndarray:
    """Return the rising eigenvalues of the symmetric matrix in the lower or the upper triangle."""
    return call("_npi_eigvalsh", a, UPLO=UPLO)


publish(globals())
globals().update({name: getattr(fallback_linalg, name) for name in fallback_linalg.__all__})
globals()["__all__"] += fallback_linalg.__all__
