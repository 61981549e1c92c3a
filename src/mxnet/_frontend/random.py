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
                shape = (1,)  # as in eager code. Only outside a trace is a missing shape left to inference.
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
        """Draw evenly from ``low`` up to, but without, ``high``.

        Args:
            low: The lower bound. Both bounds are numbers, or both are arrays of one shape.
            high: The upper bound.
            shape: The shape of the result, by default (1,). With arrays as parameters, this many values are drawn for
                each of their elements.
            dtype: The type of the elements, by default float32.
            ctx: Where to put it, by default on the current context.
            out: An array to fill, whose shape, dtype and context are then the defaults.

        Example:
            >>> x = nd.random.uniform(-1, 1, shape=(2, 3))
            >>> x.shape, bool(x.abs().max() <= 1)
            ((2, 3), True)
            >>> nd.random.uniform(nd.zeros(4), nd.ones(4), shape=5).shape
            (4, 5)
        """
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
        """Draw from the normal distribution with mean ``loc`` and standard deviation ``scale``.

        Args:
            loc: The mean. It and ``scale`` are numbers, or both are arrays of one shape.
            scale: The standard deviation.
            shape: The shape of the result, by default (1,). With arrays as parameters, this many values are drawn for
                each of their elements.
            dtype: The type of the elements, by default float32.
            ctx: Where to put it, by default on the current context.
            out: An array to fill, whose shape, dtype and context are then the defaults.

        Example:
            >>> x = nd.random.normal(5, 0.1, shape=1000)
            >>> round(float(x.mean()))
            5
        """
        return self._draw("normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out=out, **kwargs)

    def randn(self, *shape: int, data: A | None = None, **kwargs: Any) -> A:
        """As ``normal``, with the shape as separate arguments, or else that of ``data``.

        Args:
            *shape: The size of each axis. The keywords of ``normal`` are taken too.
            data: Without sizes, an array whose shape to take.

        Example:
            >>> nd.random.randn(2, 3, scale=0.1).shape
            (2, 3)
        """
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
        """Draw from the gamma distribution with shape parameter ``alpha`` and scale ``beta``.

        Args:
            alpha: The shape parameter. It and ``beta`` are numbers, or both are arrays of one shape.
            beta: The scale, so that the mean is ``alpha * beta``.
            shape: The shape of the result, by default (1,). With arrays as parameters, this many values are drawn for
                each of their elements.
            dtype: The type of the elements, by default float32.
            ctx: Where to put it, by default on the current context.
            out: An array to fill, whose shape, dtype and context are then the defaults.

        Example:
            >>> round(float(nd.random.gamma(2, 3, shape=10000).mean()))
            6
        """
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
        """Draw from the exponential distribution with mean ``scale``.

        Args:
            scale: The mean: a number, or an array of them.
            shape: The shape of the result, by default (1,). With arrays as parameters, this many values are drawn for
                each of their elements.
            dtype: The type of the elements, by default float32.
            ctx: Where to put it, by default on the current context.
            out: An array to fill, whose shape, dtype and context are then the defaults.

        Example:
            >>> round(float(nd.random.exponential(4, shape=10000).mean()))
            4
        """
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
        """Draw counts, as floats, from the Poisson distribution with mean ``lam``.

        Args:
            lam: The mean: a number, or an array of them.
            shape: The shape of the result, by default (1,). With arrays as parameters, this many values are drawn for
                each of their elements.
            dtype: The type of the elements, by default float32.
            ctx: Where to put it, by default on the current context.
            out: An array to fill, whose shape, dtype and context are then the defaults.

        Example:
            >>> round(float(nd.random.poisson(3, shape=10000).mean()))
            3
        """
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
        """Draw integers from ``low`` up to, but without, ``high``. They are int32 by default.

        Args:
            low: The lowest integer.
            high: One more than the highest.
            shape: The shape of the result, by default (1,).
            dtype: The integer type of the elements.
            ctx: Where to put it, by default on the current context.
            out: An array to fill, whose shape, dtype and context are then the defaults.

        Example:
            >>> sorted(set(nd.random.randint(1, 4, shape=100).asnumpy().tolist()))
            [1, 2, 3]
        """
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
        """Draw positions on the last axis, by its probabilities. ``get_prob`` adds the log-probability of each.

        Args:
            data: Probabilities that add up to 1 along the last axis.
            shape: How many to draw from each distribution. These axes take the place of the last one.
            get_prob: Return a list of the positions and their log-probabilities, which have a gradient.
            out: An array to write the result to.
            dtype: The type of the positions.

        Example:
            >>> nd.random.multinomial(nd.array([[0, 1, 0], [0, 0, 1]]), shape=2).asnumpy().tolist()
            [[1, 1], [2, 2]]
        """
        return self._call("_sample_multinomial", data, shape=shape, get_prob=get_prob, dtype=dtype, out=out, **kwargs)

    def shuffle(self, data: A, **kwargs: Any) -> A:
        """Return the slices along the first axis in a random order.

        Args:
            data: The array, which stays as it is.

        Example:
            >>> sorted(nd.random.shuffle(nd.arange(3)).asnumpy().tolist())
            [0.0, 1.0, 2.0]
        """
        return self._call("_shuffle", data, **kwargs)
