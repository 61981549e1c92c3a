"""The samplers of ``nd.random`` and ``sym.random``, written once for either kind of result."""

from __future__ import annotations

from typing import Any

from mxnet._frontend.handwritten import Namespace
from mxnet._frontend.methods import A, Methods
from mxnet._frontend.types import DType, Scalar, Shape
from reglue.core.devices import Context
from reglue.core.errors import MXNetTypeError, MXNetValueError
from reglue.core.modes import state
from reglue.ops.attributes import NULL


class Samplers(Namespace[A]):
    """Parameters are all numbers, or all arrays of one shape; then ``shape`` is drawn for each of their elements."""

    def _draw(self, name: str, parameters: dict[str, Any], shape: Any, dtype: Any, ctx: Any, **kwargs: Any) -> Any:
        arrays = [each for each in parameters.values() if isinstance(each, Methods)]
        if not arrays:
            if shape is NULL and state.trace is not None and kwargs.get("out") is None:
                shape = (1,)  # as in eager code; only a plain Symbol takes its shape from its uses
            return self._call(f"_random_{name}", **parameters, shape=shape, dtype=dtype, ctx=ctx, **kwargs)
        if len(arrays) < len(parameters):
            kinds = " and ".join(f"{key} is a {type(value).__name__}" for key, value in parameters.items())
            raise MXNetTypeError(f"The parameters of {name} must be all numbers or all arrays, but {kinds}.")
        return self._call(f"_sample_{name}", *arrays, shape=shape, dtype=dtype, **kwargs)

    def uniform(
        self,
        low: A | Scalar = 0,
        high: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw evenly from ``low`` up to, but without, ``high``."""
        return self._draw("uniform", {"low": low, "high": high}, shape, dtype, ctx, out=out, **kwargs)

    def normal(
        self,
        loc: A | Scalar = 0,
        scale: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw from the normal distribution with mean ``loc`` and standard deviation ``scale``."""
        return self._draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out=out, **kwargs)

    def randn(self, *shape: int, data: A | None = None, **kwargs: Any) -> A:
        """As ``normal``, with the shape as separate arguments, or else that of ``data``."""
        if data is not None and not shape:
            return self._call("_random_normal_like", data.astype(kwargs.pop("dtype", None) or "float32"), **kwargs)
        return self.normal(shape=shape or NULL, **kwargs)

    def gamma(
        self,
        alpha: A | Scalar = 1,
        beta: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw from the gamma distribution with shape parameter ``alpha`` and scale ``beta``."""
        return self._draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out=out, **kwargs)

    def exponential(
        self,
        scale: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw from the exponential distribution with mean ``scale``."""
        if not isinstance(scale, Methods) and scale <= 0:
            raise MXNetValueError(f"scale must be above 0, but it is {scale}.")
        return self._draw("exponential", {"lam": 1.0 / scale}, shape, dtype, ctx, out=out, **kwargs)

    def poisson(
        self,
        lam: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw counts, as floats, from the Poisson distribution with mean ``lam``."""
        return self._draw("poisson", {"lam": lam}, shape, dtype, ctx, out=out, **kwargs)

    def negative_binomial(
        self,
        k: A | Scalar = 1,
        p: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw the number of failures before ``k`` successes, each of probability ``p``."""
        return self._draw("negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out=out, **kwargs)

    def generalized_negative_binomial(
        self,
        mu: A | Scalar = 1,
        alpha: A | Scalar = 1,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw counts with mean ``mu`` and variance ``mu + alpha * mu**2``."""
        parameters = {"mu": mu, "alpha": alpha}
        return self._draw("generalized_negative_binomial", parameters, shape, dtype, ctx, out=out, **kwargs)

    def randint(
        self,
        low: int,
        high: int,
        shape: Shape = NULL,
        dtype: DType = NULL,
        ctx: Context | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Draw integers from ``low`` up to, but without, ``high``. They are int32 by default."""
        return self._call("_random_randint", low=low, high=high, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def multinomial(
        self,
        data: A,
        shape: Shape = NULL,
        get_prob: bool = False,
        out: A | None = None,
        dtype: DType = "int32",
        **kwargs: Any,
    ) -> A:
        """Draw positions on the last axis, by its probabilities. ``get_prob`` adds the log-probability of each."""
        return self._call("_sample_multinomial", data, shape=shape, get_prob=get_prob, dtype=dtype, out=out, **kwargs)

    def shuffle(self, data: A, **kwargs: Any) -> A:
        """Return the slices along the first axis in a random order."""
        return self._call("_shuffle", data, **kwargs)
