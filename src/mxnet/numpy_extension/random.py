"""The samplers that NumPy lacks."""

from typing import Any

from mxnet.numpy._calls import publish
from mxnet.numpy._sampling import draw
from mxnet.random import seed as _seed
from reglue.core.errors import MXNetValueError


def seed(seed: int, ctx: Any = "all") -> None:
    """Seed the random stream of one context, or of all."""
    _seed(seed, ctx)


def bernoulli(
    prob: Any = None, logit: Any = None, size: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None
) -> Any:
    """Draw 1 with the probability ``prob``, or with the sigmoid of ``logit``, and otherwise 0."""
    if (prob is None) == (logit is None):
        raise MXNetValueError("bernoulli takes either prob or logit.")
    return draw("bernoulli", {"prob": prob, "logit": logit}, size, is_logit=prob is None, dtype=dtype, ctx=ctx, out=out)


def uniform_n(low: Any = 0.0, high: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
    """As ``np.random.uniform``, with the axes of ``batch_shape`` before those of the parameters."""
    return draw("uniform_n", {"low": low, "high": high}, batch_shape, dtype=dtype, ctx=ctx)


def normal_n(loc: Any = 0.0, scale: Any = 1.0, batch_shape: Any = None, dtype: Any = None, ctx: Any = None) -> Any:
    """As ``np.random.normal``, with the axes of ``batch_shape`` before those of the parameters."""
    return draw("normal_n", {"loc": loc, "scale": scale}, batch_shape, dtype=dtype, ctx=ctx)


publish(globals())
