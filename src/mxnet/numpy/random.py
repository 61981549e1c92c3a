"""Random ``mx.np`` arrays. Parameters are numbers or arrays, which broadcast to each other and to ``size``."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mxnet._frontend.dispatch import write
from mxnet._frontend.methods import NUMBERS, Methods
from mxnet._frontend.types import ArrayLike, DType, Shape
from mxnet.numpy._calls import call, only, operand, plain, publish
from mxnet.numpy._sampling import draw
from mxnet.random import seed
from reglue.core.devices import Context
from reglue.core.errors import MXNetValueError

if TYPE_CHECKING:
    from mxnet.numpy._types import ndarray


def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw evenly from ``low`` up to, but without, ``high``."""
    return draw("uniform", {"low": low, "high": high}, size, dtype=dtype, ctx=ctx, out=out)


def normal(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw from the normal distribution with mean ``loc`` and standard deviation ``scale``."""
    return draw("normal", {"loc": loc, "scale": scale}, size, dtype=dtype, ctx=ctx, out=out)


def rand(*size: int, **kwargs: Any) -> ndarray:
    """As ``uniform``, with the shape as separate arguments."""
    return uniform(size=size, **kwargs)


def randn(*size: int, **kwargs: Any) -> ndarray:
    """As ``normal``, with the shape as separate arguments."""
    return normal(size=size, **kwargs)


def lognormal(
    mean: ArrayLike = 0.0,
    sigma: ArrayLike = 1.0,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw values whose logarithm is normal."""
    return call("_npi_exp", normal(mean, sigma, size, dtype, ctx, out), out=out)


def randint(
    low: int,
    high: int | None = None,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw integers, by default int64, from ``low`` up to, but without, ``high``. One bound alone is ``high``."""
    low, high = (0, low) if high is None else (low, high)
    shape = getattr(out, "shape", ()) if size is None else size
    return call("_npi_random_randint", low=low, high=high, shape=shape, dtype=dtype or "int64", ctx=ctx, out=out)


def logistic(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Shape | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw from the logistic distribution."""
    return draw("logistic", {"loc": loc, "scale": scale}, size, ctx=ctx, out=out)


def gumbel(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Shape | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw from the Gumbel distribution."""
    return draw("gumbel", {"loc": loc, "scale": scale}, size, ctx=ctx, out=out)


def exponential(
    scale: ArrayLike = 1.0, size: Shape | None = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Draw from the exponential distribution with mean ``scale``."""
    return draw("exponential", {"scale": scale}, size, ctx=ctx, out=out)


def rayleigh(
    scale: ArrayLike = 1.0, size: Shape | None = None, ctx: Context | None = None, out: ndarray | None = None
) -> ndarray:
    """Draw from the Rayleigh distribution with mode ``scale``."""
    return draw("rayleigh", {"scale": scale}, size, ctx=ctx, out=out)


def weibull(a: ArrayLike, size: Shape | None = None, ctx: Context | None = None, out: ndarray | None = None) -> ndarray:
    """Draw from the Weibull distribution with shape ``a``."""
    return draw("weibull", {"a": a}, size, ctx=ctx, out=out)


def pareto(a: ArrayLike, size: Shape | None = None, ctx: Context | None = None, out: ndarray | None = None) -> ndarray:
    """Draw from the Lomax distribution with shape ``a``, which is Pareto's less 1."""
    return draw("pareto", {"a": a}, size, ctx=ctx, out=out)


def power(a: ArrayLike, size: Shape | None = None) -> ndarray:
    """Draw values from 0 to 1 with the density ``a * x ** (a - 1)``."""
    return draw("powerd", {"a": a}, size)


def gamma(
    shape: ArrayLike,
    scale: ArrayLike = 1.0,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw from the gamma distribution with mean ``shape * scale``."""
    return draw("gamma", {"shape": shape, "scale": scale}, size, dtype=dtype, ctx=ctx, out=out)


def beta(
    a: ndarray | float,
    b: ndarray | float,
    size: Shape | None = None,
    dtype: DType | None = None,
    ctx: Context | None = None,
) -> ndarray:
    """Draw from the beta distribution with mean ``a / (a + b)``."""
    # Each of the two draws needs the shape of both parameters.
    first, second = (gamma(own + 0 * other, 1, size, "float64", ctx) for own, other in ((a, b), (b, a)))
    return (first / (first + second)).astype(dtype or "float32")


def chisquare(
    df: ndarray | float, size: Shape | None = None, dtype: DType | None = None, ctx: Context | None = None
) -> ndarray:
    """Draw from the chi-square distribution with ``df`` degrees of freedom."""
    return gamma(df / 2, 2, size, dtype, ctx)


def multivariate_normal(
    mean: ArrayLike, cov: ArrayLike, size: Shape | None = None, check_valid: Any = None, tol: Any = None
) -> ndarray:
    """Draw vectors with a positive definite covariance. ``size`` comes before the leading axes of the parameters."""
    only(check_valid=(check_valid, None), tol=(tol, None))
    factor = call("_npi_cholesky", cov)
    centre = operand(mean) + call("_npi_full_like", factor.sum(-1), fill_value=0)
    noise = draw(
        "normal_n",
        {"loc": call("_npi_full_like", centre, fill_value=0), "scale": 1},
        size,
        dtype=getattr(centre, "dtype", None),
    )
    return centre + call("_npi_matmul", factor, call("_npi_expand_dims", noise, axis=-1)).squeeze(-1)


def multinomial(n: int, pvals: ArrayLike, size: Shape | None = None, out: ndarray | None = None) -> ndarray:
    """Count the outcomes of ``n`` trials. The last outcome has whatever chance the others leave."""
    if isinstance(pvals, Methods):
        return call("_npi_multinomial", pvals, n=n, size=size, out=out)
    if any(isinstance(each, tuple) for each in plain(pvals)):
        raise MXNetValueError("pvals must be a flat list of chances.")
    return call("_npi_multinomial", n=n, pvals=pvals, size=size, out=out)


def choice(
    a: ArrayLike,
    size: Shape | None = None,
    replace: bool = True,
    p: ArrayLike | None = None,
    ctx: Context | None = None,
    out: ndarray | None = None,
) -> ndarray:
    """Draw rows of ``a``, or integers below it, evenly or with the chances ``p``."""
    chances = [] if p is None else [p]
    settings = {"size": size, "replace": replace, "weighted": p is not None, "ctx": ctx}
    if isinstance(a, NUMBERS):
        return call("_npi_choice", *chances, a=a, out=out, **settings)
    a = operand(a)
    return call("_npi_take", a, call("_npi_choice", a, *chances, a=None, **settings), out=out)


def shuffle(x: ndarray) -> None:
    """Put the rows of ``x`` in a random order, in place."""
    write(x, call("_npi_shuffle", x))


publish(globals())
globals()["__all__"] += [seed.__name__]
