"""The samplers that NumPy lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from mxnet._frontend.types import ArrayLike, DType, Shape
from mxnet.numpy._calls import publish
from mxnet.numpy._sampling import draw
from mxnet.random import seed as _seed
from reglue.core.devices import Context
from reglue.core.errors import MXNetValueError

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray


def seed(seed: int, ctx: Context | str = "all") -> None:
    """Seed the random stream of one context, or of all."""
    _seed(seed, ctx)


def bernoulli(
    prob: ArrayLike | None = None,
    logit: ArrayLike | None = None,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw 1 with the probability ``prob``, or with the sigmoid of ``logit``, and otherwise 0."""
    if (prob is None) == (logit is None):
        raise MXNetValueError("bernoulli takes either prob or logit.")
    return draw("bernoulli", {"prob": prob, "logit": logit}, size, is_logit=prob is None, dtype=dtype, ctx=ctx, out=out)


def uniform_n(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    batch_shape: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
) -> ndarray:
    """As ``np.random.uniform``, with the axes of ``batch_shape`` before those of the parameters."""
    return draw("uniform_n", {"low": low, "high": high}, batch_shape, dtype=dtype, ctx=ctx)


def normal_n(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    batch_shape: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
) -> ndarray:
    """As ``np.random.normal``, with the axes of ``batch_shape`` before those of the parameters."""
    return draw("normal_n", {"loc": loc, "scale": scale}, batch_shape, dtype=dtype, ctx=ctx)


publish(globals())
