"""The hand-written functions that ``nd`` and ``sym`` both have, written once for either kind of result."""

import math
import operator
from collections.abc import Callable, MutableMapping
from typing import Any

import numpy as np

from mxnet._functions import call_operator
from mxnet._methods import NUMBERS, binary
from reglue.core.devices import Context
from reglue.core.errors import entry_point
from reglue.ops.registry import lookup


class Namespace:
    """Each public method becomes a function of a module."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls

    def _call(self, op: str, *args: Any, **kwargs: Any) -> Any:
        return call_operator(self._cls, lookup(op), op.lower(), args, kwargs)

    def install(self, namespace: MutableMapping[str, Any]) -> None:
        for name in dir(self):
            if not name.startswith("_") and name != "install" and name not in namespace:
                namespace[name] = entry_point(getattr(self, name))
                namespace.setdefault("__all__", []).append(name)


def _of_two(key: str, on_numbers: Callable[[Any, Any], Any]) -> Any:
    def function(self: Any, lhs: Any = None, rhs: Any = None, **named: Any) -> Any:
        for first, second in (("left", "right"), ("base", "exp")):
            lhs, rhs = named.pop(first, lhs), named.pop(second, rhs)
        if named:
            raise TypeError(f"{key}() has no argument {next(iter(named))!r}")
        return on_numbers(lhs, rhs) if isinstance(lhs, NUMBERS) and isinstance(rhs, NUMBERS) else binary(key, lhs, rhs)

    function.__name__ = key
    function.__doc__ = f"Compute ``{key}`` for each pair of elements. Either side may be a number."
    return function


class Common(Namespace):
    add = _of_two("add", operator.add)
    subtract = _of_two("sub", operator.sub)
    multiply = _of_two("mul", operator.mul)
    divide = true_divide = _of_two("div", operator.truediv)
    modulo = _of_two("mod", operator.mod)
    power = pow = _of_two("power", operator.pow)
    maximum = _of_two("maximum", max)
    minimum = _of_two("minimum", min)
    hypot = _of_two("hypot", math.hypot)
    equal = _of_two("equal", lambda a, b: int(a == b))
    not_equal = _of_two("not_equal", lambda a, b: int(a != b))
    greater = _of_two("greater", lambda a, b: int(a > b))
    greater_equal = _of_two("greater_equal", lambda a, b: int(a >= b))
    lesser = _of_two("lesser", lambda a, b: int(a < b))
    lesser_equal = _of_two("lesser_equal", lambda a, b: int(a <= b))
    logical_and = _of_two("logical_and", lambda a, b: int(bool(a and b)))
    logical_or = _of_two("logical_or", lambda a, b: int(bool(a or b)))
    logical_xor = _of_two("logical_xor", lambda a, b: int(bool(a) != bool(b)))

    def _create(self, op: str, ctx: Any, dtype: Any, **kwargs: Any) -> Any:
        if ctx is not None and not isinstance(
            ctx, Context | str
        ):  # sym has no ctx, so its dtype comes one place earlier
            ctx, dtype = None, ctx
        if isinstance(ctx, str) and "(" not in ctx:
            ctx, dtype = None, ctx
        if dtype is None and kwargs.get("out") is None:
            dtype = np.float32
        return self._call(op, ctx=ctx, dtype=dtype, **kwargs)

    def zeros(self, shape: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
        """Return an array of zeros, float32 by default."""
        return self._create("_zeros", ctx, dtype, shape=shape, **kwargs)

    def ones(self, shape: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
        """Return an array of ones, float32 by default."""
        return self._create("_ones", ctx, dtype, shape=shape, **kwargs)

    def full(self, shape: Any, val: Any, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
        """Return an array in which every element is ``val``."""
        return self._create("_full", ctx, dtype, shape=shape, value=val, **kwargs)

    def eye(self, N: int, M: int = 0, k: int = 0, ctx: Any = None, dtype: Any = None, **kwargs: Any) -> Any:
        """Return ``N`` rows and ``M`` (or ``N``) columns, with ones on the diagonal ``k``."""
        return self._create("_eye", ctx, dtype, N=N, M=M, k=k, **kwargs)

    def arange(
        self,
        start: float,
        stop: float | None = None,
        step: float = 1.0,
        repeat: int = 1,
        infer_range: bool | None = False,
        ctx: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Count from ``start`` up to ``stop``, giving each value ``repeat`` times."""
        attrs = {"start": start, "stop": stop, "step": step, "repeat": repeat, "infer_range": bool(infer_range)}
        return self._create("_arange", ctx, dtype, **attrs, **kwargs)

    def linspace(
        self,
        start: float,
        stop: float,
        num: int,
        endpoint: bool = True,
        ctx: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> Any:
        """Return ``num`` evenly spaced values from ``start`` to ``stop``."""
        return self._create("_linspace", ctx, dtype, start=start, stop=stop, num=num, endpoint=endpoint, **kwargs)
