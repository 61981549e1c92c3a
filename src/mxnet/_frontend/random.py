"""The samplers of ``nd.random`` and ``sym.random``, written once for either kind of result."""

from typing import Any

from mxnet._frontend.handwritten import Namespace
from mxnet._frontend.methods import Methods
from reglue.core.errors import MXNetTypeError, MXNetValueError
from reglue.core.modes import state
from reglue.ops.attributes import NULL


class Samplers(Namespace):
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
        low: Any = 0,
        high: Any = 1,
        shape: Any = NULL,
        dtype: Any = NULL,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draw evenly from ``low`` up to, but without, ``high``."""
        return self._draw("uniform", {"low": low, "high": high}, shape, dtype, ctx, out=out, **kwargs)

    def normal(
        self,
        loc: Any = 0,
        scale: Any = 1,
        shape: Any = NULL,
        dtype: Any = NULL,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draw from the normal distribution with mean ``loc`` and standard deviation ``scale``."""
        return self._draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out=out, **kwargs)

    def randn(self, *shape: int, data: Any = None, **kwargs: Any) -> Any:
        """As ``normal``, with the shape as separate arguments, or else that of ``data``."""
        if data is not None and not shape:
            return self._call("_random_normal_like", data.astype(kwargs.pop("dtype", None) or "float32"), **kwargs)
        return self.normal(shape=shape or NULL, **kwargs)

    def gamma(
        self,
        alpha: Any = 1,
        beta: Any = 1,
        shape: Any = NULL,
        dtype: Any = NULL,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draw from the gamma distribution with shape parameter ``alpha`` and scale ``beta``."""
        return self._draw("gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out=out, **kwargs)

    def exponential(
        self, scale: Any = 1, shape: Any = NULL, dtype: Any = NULL, ctx: Any = None, out: Any = None, **kwargs: Any
    ) -> Any:
        """Draw from the exponential distribution with mean ``scale``."""
        if not isinstance(scale, Methods) and scale <= 0:
            raise MXNetValueError(f"scale must be above 0, but it is {scale}.")
        return self._draw("exponential", {"lam": 1.0 / scale}, shape, dtype, ctx, out=out, **kwargs)

    def poisson(
        self, lam: Any = 1, shape: Any = NULL, dtype: Any = NULL, ctx: Any = None, out: Any = None, **kwargs: Any
    ) -> Any:
        """Draw counts, as floats, from the Poisson distribution with mean ``lam``."""
        return self._draw("poisson", {"lam": lam}, shape, dtype, ctx, out=out, **kwargs)

    def negative_binomial(
        self,
        k: Any = 1,
        p: Any = 1,
        shape: Any = NULL,
        dtype: Any = NULL,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draw the number of failures before ``k`` successes, each of probability ``p``."""
        return self._draw("negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out=out, **kwargs)

    def generalized_negative_binomial(
        self,
        mu: Any = 1,
        alpha: Any = 1,
        shape: Any = NULL,
        dtype: Any = NULL,
        ctx: Any = None,
        out: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Draw counts with mean ``mu`` and variance ``mu + alpha * mu**2``."""
        parameters = {"mu": mu, "alpha": alpha}
        return self._draw("generalized_negative_binomial", parameters, shape, dtype, ctx, out=out, **kwargs)

    def randint(
        self, low: int, high: int, shape: Any = NULL, dtype: Any = NULL, ctx: Any = None, out: Any = None, **kwargs: Any
    ) -> Any:
        """Draw integers from ``low`` up to, but without, ``high``. They are int32 by default."""
        return self._call("_random_randint", low=low, high=high, shape=shape, dtype=dtype, ctx=ctx, out=out, **kwargs)

    def multinomial(
        self, data: Any, shape: Any = NULL, get_prob: bool = False, out: Any = None, dtype: Any = "int32", **kwargs: Any
    ) -> Any:
        """Draw positions on the last axis, by its probabilities. ``get_prob`` adds the log-probability of each."""
        return self._call("_sample_multinomial", data, shape=shape, get_prob=get_prob, dtype=dtype, out=out, **kwargs)

    def shuffle(self, data: Any, **kwargs: Any) -> Any:
        """Return the slices along the first axis in a random order."""
        return self._call("_shuffle", data, **kwargs)
