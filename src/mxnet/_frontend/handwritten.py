"""The hand-written functions that ``nd`` and ``sym`` both have, written once for either kind of result."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, MutableMapping, Sequence
from types import ModuleType
from typing import Any, Generic

import numpy as np

from mxnet._frontend.functions import call_operator
from mxnet._frontend.methods import NUMBERS, A, Methods, binary
from mxnet._frontend.types import DType, Scalar, Shape
from reglue.core.devices import Context
from reglue.core.dtypes import BY_NAME
from reglue.core.errors import Invalid, MXNetValueError, entry_point
from reglue.core.modes import state
from reglue.core.report import operator_error
from reglue.ops.registry import lookup


class Namespace(Generic[A]):
    """Each public method becomes a function of a module, whose results are of the type ``A``."""

    def __init__(self, cls: type[A]) -> None:
        self._cls: Any = cls

    def _call(self, op: str, *args: Any, **kwargs: Any) -> Any:
        return call_operator(self._cls, lookup(op), op.lower(), args, kwargs)

    def install(self, namespace: MutableMapping[str, Any]) -> None:
        for name in dir(self):
            if not name.startswith("_") and name != "install" and name not in namespace:
                function = namespace[name] = entry_point(getattr(self, name))
                function.__module__, function.__qualname__ = namespace["__name__"], name  # for pickle and help()
                namespace.setdefault("__all__", []).append(name)


def share(namespace: MutableMapping[str, Any], module: ModuleType, *names: str) -> None:
    """Put a package's functions, by default all so far, in the submodule where MXNet defined them."""
    for name in names or namespace["__all__"]:
        if callable(namespace[name]):
            vars(module).setdefault(name, namespace[name])


_FUNCTION_NAMES = {"sub": "subtract", "mul": "multiply", "div": "divide", "mod": "modulo"}


def _of_two(key: str, on_numbers: Callable[[Any, Any], Any]) -> Any:
    def function(self: Any, lhs: A | Scalar | None = None, rhs: A | Scalar | None = None, **named: A | Scalar) -> A:
        for first, second in (("left", "right"), ("base", "exp")):
            lhs, rhs = named.pop(first, lhs), named.pop(second, rhs)
        if named:
            raise TypeError(f"{key}() has no argument {next(iter(named))!r}")
        if (
            key == "power" and isinstance(lhs, NUMBERS) and isinstance(rhs, Methods)
        ):  # MXNet names this node unlike ``**``
            return rhs._apply("_RPowerScalar", scalar=lhs)
        return on_numbers(lhs, rhs) if isinstance(lhs, NUMBERS) and isinstance(rhs, NUMBERS) else binary(key, lhs, rhs)

    function.__name__ = key
    function.__doc__ = f"""Compute ``{key}`` for each pair of elements. Two numbers give a number.

Args:
    lhs: An array or a number.
    rhs: Likewise. Arrays are broadcast. Symbols outside a hybridized block must have the same shape.

Example:
    >>> nd.{_FUNCTION_NAMES.get(key, key)}(nd.array([0, 1.5]), 2).asnumpy().tolist()
    {[float(on_numbers(each, 2)) for each in (0, 1.5)]}"""
    return function


class Common(Namespace[A]):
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

    def _create(self, op: str, ctx: Any, dtype: Any, stype: str | None = None, **kwargs: Any) -> Any:
        # Where nd's functions take ctx by position, sym's take a dtype, and sym.arange and sym.linspace a name.
        if isinstance(ctx, str) and "(" not in ctx and ctx not in BY_NAME and op in ("_arange", "_linspace"):
            ctx, kwargs["name"] = None, ctx
        elif ctx is not None and not (isinstance(ctx, Context) or (isinstance(ctx, str) and "(" in ctx)):
            ctx, dtype = None, ctx
        if dtype is None and kwargs.get("out") is None:
            dtype = np.float32
        result = self._call(op, ctx=ctx, dtype=dtype, **kwargs)
        return result if stype in (None, "default") else self._call("cast_storage", result, stype=stype)

    def zeros(
        self,
        shape: Shape,
        ctx: Context | None = None,
        dtype: DType | None = None,
        stype: str | None = None,
        **kwargs: Any,
    ) -> A:
        """Return an array of zeros, float32 by default.

        Args:
            shape: The size of each axis, or one number for a vector.
            ctx: Where to put it, by default on the current context.
            dtype: The type of the elements, by default float32.
            stype: "csr" or "row_sparse" for a sparse array.

        Example:
            >>> nd.zeros((1, 2)).asnumpy().tolist()
            [[0.0, 0.0]]
        """
        return self._create("_zeros", ctx, dtype, stype, shape=shape, **kwargs)

    def ones(self, shape: Shape, ctx: Context | None = None, dtype: DType | None = None, **kwargs: Any) -> A:
        """Return an array of ones, float32 by default.

        Args:
            shape: The size of each axis, or one number for a vector.
            ctx: Where to put it, by default on the current context.
            dtype: The type of the elements, by default float32.

        Example:
            >>> nd.ones(2, dtype="int32").asnumpy().tolist()
            [1, 1]
        """
        return self._create("_ones", ctx, dtype, shape=shape, **kwargs)

    def full(
        self,
        shape: Shape,
        val: Scalar,
        ctx: Context | None = None,
        dtype: DType | None = None,
        out: A | None = None,
        **kwargs: Any,
    ) -> A:
        """Return an array in which every element is ``val``.

        Args:
            shape: The size of each axis, or one number for a vector.
            val: The number to fill it with.
            ctx: Where to put it, by default on the current context.
            dtype: The type of the elements, by default float32.
            out: An array to write the result to.

        Example:
            >>> nd.full((1, 2), 7).asnumpy().tolist()
            [[7.0, 7.0]]
        """
        return self._create("_full", ctx, dtype, shape=shape, value=val, out=out, **kwargs)

    def eye(
        self, N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: DType | None = None, **kwargs: Any
    ) -> A:
        """Return ``N`` rows and ``M`` (or ``N``) columns, with ones on the diagonal ``k``.

        Args:
            N: The number of rows.
            M: The number of columns, or 0 for a square.
            k: 0 for the main diagonal, and more for one above it.
            ctx: Where to put it, by default on the current context.
            dtype: The type of the elements, by default float32.

        Example:
            >>> nd.eye(2, 3, k=1).asnumpy().tolist()
            [[0.0, 1.0, 0.0], [0.0, 0.0, 1.0]]
        """
        return self._create("_eye", ctx, dtype, N=N, M=M, k=k, **kwargs)

    def arange(
        self,
        start: Scalar,
        stop: Scalar | None = None,
        step: Scalar = 1.0,
        repeat: int = 1,
        infer_range: bool | None = False,
        ctx: Context | None = None,
        dtype: DType | None = None,
        **kwargs: Any,
    ) -> A:
        """Count from ``start`` up to ``stop``, giving each value ``repeat`` times.

        Args:
            start: The first value. Without ``stop``, this is the end, and the count starts at 0.
            stop: The end, which is left out.
            step: The distance between values.
            repeat: How often each value comes.
            infer_range: For a symbol without ``stop``, take the length from how the result is used.
            ctx: Where to put it, by default on the current context.
            dtype: The type of the elements, by default float32.

        Example:
            >>> nd.arange(3).asnumpy().tolist(), nd.arange(2, 6, 2, repeat=2).asnumpy().tolist()
            ([0.0, 1.0, 2.0], [2.0, 2.0, 4.0, 4.0])
        """
        attrs: dict[str, Any] = {
            "start": start,
            "stop": stop,
            "step": step,
            "repeat": repeat,
            "infer_range": bool(infer_range),
        }
        return self._create("_arange", ctx, dtype, **attrs, **kwargs)

    def linspace(
        self,
        start: Scalar,
        stop: Scalar,
        num: int,
        endpoint: bool = True,
        ctx: Context | None = None,
        dtype: DType | None = None,
        **kwargs: Any,
    ) -> A:
        """Return ``num`` evenly spaced values from ``start`` to ``stop``.

        Args:
            start: The first value.
            stop: The end.
            num: The number of values.
            endpoint: Whether ``stop`` is the last of them.
            ctx: Where to put it, by default on the current context.
            dtype: The type of the elements, by default float32.

        Example:
            >>> nd.linspace(0, 1, 3).asnumpy().tolist()
            [0.0, 0.5, 1.0]
        """
        return self._create("_linspace", ctx, dtype, start=start, stop=stop, num=num, endpoint=endpoint, **kwargs)

    def split_v2(self, ary: A, indices_or_sections: Shape, axis: int = 0, squeeze_axis: bool = False) -> Any:
        """Cut ``axis`` into a number of equal parts, or at each of a tuple of positions."""
        return ary.split_v2(indices_or_sections, axis, squeeze_axis)

    def histogram(self, a: A, bins: int | A = 10, range: Sequence[Scalar] | None = None, **kwargs: Any) -> Any:
        """Return the counts and the edges of bins, which are given by their edges or by their number.

        That many equal bins span ``range``, by default from the smallest element to the largest.
        """
        if isinstance(bins, Methods):
            return self._call("_histogram", a, bins, **kwargs)
        if range is None:
            if not hasattr(a, "shape"):
                raise MXNetValueError("A Symbol has no values to take a range from. Give range=(low, high).")
            range = a.min().asscalar(), a.max().asscalar()  # type: ignore[attr-defined]
        return self._call("_histogram", a, bin_cnt=bins, range=range, **kwargs)

    def concatenate(self, arrays: Sequence[A], axis: int = 0, always_copy: bool = True) -> A:
        """Join a list of arrays along ``axis``. Without ``always_copy``, a single one is returned itself."""
        return arrays[0] if len(arrays) == 1 and not always_copy else self._call("concat", *arrays, dim=axis)

    def moveaxis(self, tensor: A, source: Shape, destination: Shape) -> A:
        """Move one axis, or several, to new places. The others keep their order."""
        # NumPy checks the arguments and works out the order, on a stand-in whose sizes number the axes.
        order = np.moveaxis(np.empty(range(tensor.ndim)), source, destination).shape
        return self._call("transpose", tensor, axes=order)


class OnArrays(Common[A]):
    def _create(self, op: str, ctx: Any, dtype: Any, stype: str | None = None, **kwargs: Any) -> Any:
        if op == "_zeros" and stype not in (None, "default"):
            return self._cls._sparse_zeros(stype, ctx=ctx, dtype=dtype, **kwargs)
        result = super()._create(op, ctx, dtype, stype, **kwargs)
        if op in ("_zeros", "_ones") and not state.np_shape and not min(result._data.shape, default=0):
            problem = Invalid(
                f"shape {kwargs['shape']} is not fully known: a size of 0, and the shape (), stand for unknown ones.",
                fix="Give every size, or allow empty arrays and scalars with mx.np_shape().",
            )
            raise operator_error(op, problem)
        return result

    def onehot_encode(self, indices: A, out: A) -> A:
        """Fill the matrix ``out`` with 1 in column ``indices[i]`` of row ``i``, and 0 elsewhere."""
        return self._call("_onehot_encode", indices, out, out=out)


class Contrib(Namespace[A]):
    def isnan(self, data: A) -> A:
        """Return 1 for each NaN, and 0 elsewhere."""
        return data != data

    def isinf(self, data: A) -> A:
        """Return 1 for each infinite element, and 0 elsewhere."""
        return (data * 0 != 0) * (data == data)  # type: ignore[comparison-overlap]

    def isfinite(self, data: A) -> A:
        """Return 1 for each element that is neither infinite nor NaN, and 0 elsewhere."""
        return data * 0 == 0  # type: ignore[comparison-overlap]

    def rand_zipfian(
        self, true_classes: A, num_sampled: int, range_max: int, ctx: Context | None = None
    ) -> tuple[A, A, A]:
        """Draw int64 classes below ``range_max``, log-uniformly and with replacement.

        Also return how often each of ``true_classes``, and each drawn class, is expected among them.
        """
        span = math.log(range_max + 1)

        def expected_count(classes: Any) -> Any:
            return (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / span)

        points = self._call("_random_uniform", high=span, shape=num_sampled, dtype="float64", ctx=ctx)
        drawn = points.expm1().astype("int64") % range_max
        return (
            drawn,
            expected_count(true_classes if ctx is None else true_classes.as_in_context(ctx)),
            expected_count(drawn),
        )

    def adamw_update(
        self,
        weight: A,
        grad: A,
        mean: A,
        var: A,
        rescale_grad: A | Scalar,
        lr: float,
        eta: float,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        wd: float = 0,
        clip_gradient: float = -1,
        out: A | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> A:
        """Take an Adam step with decoupled weight decay. ``rescale_grad`` is a number or an array of one."""
        if not isinstance(rescale_grad, Methods):
            rescale_grad = self._call("_full", shape=1, value=rescale_grad, ctx=getattr(weight, "context", None))
        master = [kwargs.pop("weight32")] if "weight32" in kwargs else []
        arguments = weight, grad, mean, var, *master, rescale_grad, lr, beta1, beta2, epsilon, wd, eta, clip_gradient
        return self._call("_mp_adamw_update" if master else "_adamw_update", *arguments, out=out, name=name, **kwargs)

    def mp_adamw_update(self, weight: A, grad: A, mean: A, var: A, weight32: A, *args: Any, **kwargs: Any) -> A:
        """``adamw_update`` on a float32 copy of the weight."""
        return self.adamw_update(weight, grad, mean, var, *args, weight32=weight32, **kwargs)
