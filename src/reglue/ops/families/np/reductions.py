"""Operators that combine the elements along some axes. ``axis=None`` is all of them, and ``axis=()`` is none."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Scalar, Shape
from reglue.ops.families.creation import constant
from reglue.ops.families.np.elementwise import GIVES_BOOL
from reglue.ops.families.reductions import Reducer, extreme, product, reduced_axes, sum_type, total
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes


def axes_of(rank: int, axis: int | Shape | None) -> Shape:
    if axis == () or (not rank and axis in (0, -1, (0,), (-1,))):
        return ()
    return reduced_axes(rank, (axis,) if isinstance(axis, int) else axis)


def without(shape: Sequence[int], axes: Shape, keepdims: bool) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keepdims or axis not in axes)


def reduce(reducer: Reducer, data: Tensor, axis: Shape | None, keepdims: bool) -> Tensor:
    axes = axes_of(data.dim(), axis)
    return reducer(data, axes, keepdims) if axes else reducer(data.unsqueeze(-1), (data.dim(),), False)


def reduction_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked(0)
    return without(data, axes_of(len(data), attrs.axis), getattr(attrs, "keepdims", False))


def _needs_an_element(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked(0)
    if getattr(attrs, "initial", None) is None and any(data[axis] == 0 for axis in axes_of(len(data), attrs.axis)):
        raise Invalid(f"it needs at least one element, but reduces an empty axis of {data}.", kind=MXNetValueError)
    return reduction_shape(shapes, attrs)


def _mean_type(given: torch.dtype | None, data: torch.dtype) -> torch.dtype:
    return given or (data if data.is_floating_point else torch.float32)


def _precise(data: Tensor, result: torch.dtype) -> Tensor:
    """``data`` in a float type that loses nothing on the way to ``result``."""
    narrow = (torch.float16, torch.bfloat16, torch.float32)
    return data.float() if data.dtype in narrow and result in narrow else data.double()


def _declare_accumulation(name: str, reducer: Reducer, start: Any, result: str, *aliases: str) -> None:
    def kernel(
        a: Tensor,
        *,
        axis: Shape | None = None,
        dtype: torch.dtype | None = None,
        keepdims: bool = False,
        initial: Scalar | None = None,
    ) -> Tensor:
        dtype = sum_type(dtype, a.dtype)
        whole = not (dtype.is_floating_point or a.is_floating_point())
        found = reduce(reducer, a.long() if whole else _precise(a, dtype), axis, keepdims)
        return (found if initial is None else start(found, initial)).to(dtype)

    def rule(types: DTypes, attrs: Attrs) -> torch.dtype:
        return sum_type(attrs.dtype, types.known(0))

    op(name, aliases=aliases, shape=reduction_shape, dtype=rule, doc=f"Return {result} over ``axis``.")(kernel)


_declare_accumulation("_np_sum", total, torch.add, "the sum")
_declare_accumulation("_np_prod", product, torch.mul, "the product", "_np_product")


def _declare_extreme(name: str, find: Reducer, pick: Any, which: str) -> None:
    reducer = extreme(find)

    def kernel(
        a: Tensor, *, axis: Shape | None = None, keepdims: bool = False, initial: Scalar | None = None
    ) -> Tensor:
        if initial is None:
            return reduce(reducer, a, axis, keepdims)
        start = constant(initial, a.dtype, a.device)
        if not a.numel():
            return start.expand(without(a.shape, axes_of(a.dim(), axis), keepdims))
        return pick(reduce(reducer, a, axis, keepdims), start)  # type: ignore[no-any-return]

    def position(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        found: Tensor = getattr(torch, f"arg{name}")(data.byte() if data.dtype is torch.bool else data, axis, keepdims)
        return found

    doc = f"Return the {which} element over ``axis``."
    op(f"_np_{name}", aliases=[f"_np_a{name}"], shape=_needs_an_element, doc=doc)(kernel)
    doc = f"Return the position of the first {which} element along ``axis``, or in the flattened array."
    op(f"_npi_arg{name}", shape=_needs_an_element, dtype=lambda *_: torch.int64, differentiable=False, doc=doc)(
        position
    )


_declare_extreme("max", torch.amax, torch.maximum, "largest")
_declare_extreme("min", torch.amin, torch.minimum, "smallest")


@op("_np_all", shape=reduction_shape, **GIVES_BOOL)
def every(data: Tensor, *, axis: Shape | None = None, keepdims: bool = False) -> Tensor:
    """Tell whether every element over ``axis`` is other than 0."""
    return reduce(torch.all, data.bool(), axis, keepdims)


@op("_np_any", aliases=["_np_sometrue"], shape=reduction_shape, **GIVES_BOOL)
def some(data: Tensor, *, axis: Shape | None = None, keepdims: bool = False) -> Tensor:
    """Tell whether any element over ``axis`` is other than 0."""
    return reduce(torch.any, data.bool(), axis, keepdims)


@op("_npi_mean", shape=reduction_shape, dtype=lambda types, attrs: _mean_type(attrs.dtype, types.known(0)))
def mean(a: Tensor, *, axis: Shape | None = None, dtype: torch.dtype | None = None, keepdims: bool = False) -> Tensor:
    """Return the mean over ``axis``. That of integers is float32."""
    dtype = _mean_type(dtype, a.dtype)
    if not dtype.is_floating_point:  # then the sum is of that type too, as in NumPy
        summed = reduce(total, a.double(), axis, keepdims).long().to(dtype)
        return (summed.double() / (a.numel() / max(summed.numel(), 1))).to(dtype)
    return reduce(torch.mean, _precise(a, dtype), axis, keepdims).to(dtype)


def _declare_spread(name: str, result: str) -> None:
    def kernel(
        a: Tensor, *, axis: Shape | None = None, dtype: torch.dtype | None = None, ddof: int = 0, keepdims: bool = False
    ) -> Tensor:
        def reducer(data: Tensor, axes: Shape, keep: bool) -> Tensor:
            count = math.prod(data.shape[each] for each in axes)
            return (data - data.mean(axes, True)).square().sum(axes, keep) / max(count - ddof, 0)

        variance = reduce(reducer, _precise(a, dtype or a.dtype), axis, keepdims)
        return (variance.sqrt() if name == "std" else variance).to(dtype or a.dtype)

    doc = f"Return {result} over ``axis``, dividing by the number of elements less ``ddof``."
    op(f"_npi_{name}", shape=reduction_shape, dtype=rules.dtype_attribute, output_names=[name], doc=doc)(kernel)


_declare_spread("var", "the variance")
_declare_spread("std", "the standard deviation")


@op(
    "_npi_average",
    outputs=lambda attrs: 1 + attrs.returned,
    present={"weights": lambda attrs: attrs.weighted},
    output_names=["output0"],
)
def average(
    a: Tensor,
    weights: Tensor | None = None,
    *,
    axis: Shape | None = None,
    returned: bool = False,
    weighted: bool = True,
) -> Tensor | list[Tensor]:
    """Return the weighted mean over ``axis``, and with ``returned`` the sum of the weights too."""
    dtype, values = _mean_type(None, a.dtype), _precise(a, a.dtype)
    if weights is not None and weights.shape != a.shape:
        (along,) = axes_of(a.dim(), axis)
        weights = weights.reshape(-1, *[1] * (a.dim() - along - 1))
    shares = (values.new_ones(()) if weights is None else weights.to(values.dtype)).expand(a.shape)
    scale = reduce(total, shares, axis, False)
    result = (reduce(total, values * shares, axis, False) / scale).to(dtype)
    return [result, scale.to(dtype)] if returned else result


@average.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    if "weights" in shapes and (data := shapes.known("a")) != (weights := shapes.known("weights")):  # noqa: SIM102
        if attrs.axis is None or weights != tuple(data[axis] for axis in axes_of(len(data), attrs.axis)) or weights[1:]:
            raise Invalid(f"weights is {weights}, but must be {data}, or a vector as long as the one axis given.")
    return [reduction_shape(shapes, attrs)] * len(shapes.outputs)


@average.dtypes
def _(types: DTypes, attrs: Attrs) -> list[torch.dtype]:
    types.unify(-1, types[-1] or types[0])
    return [_mean_type(None, types.known(0))] * len(types.outputs)


@op(
    "_npi_percentile",
    dtype=lambda types, attrs: _mean_type(None, types.known(0)),
    present={"q": lambda attrs: attrs.q_scalar is None},
    differentiable=False,
)
def percentile(
    a: Tensor,
    q: Tensor | None = None,
    *,
    axis: Shape | None = None,
    interpolation: Literal["higher", "linear", "lower", "midpoint", "nearest"] = "linear",
    keepdims: bool = False,
    q_scalar: float | None = None,
) -> Tensor:
    """Return the values below which ``q`` percent of the elements over ``axis`` lie. The axes of ``q`` come first."""
    wanted = torch.as_tensor(q_scalar if q is None else q, dtype=torch.float64, device=a.device)
    if not ((wanted >= 0) & (wanted <= 100)).all():
        raise Invalid("percentiles must be from 0 to 100, and quantiles from 0 to 1.", kind=MXNetValueError)
    axes = axes_of(a.dim(), axis)
    count, rest = math.prod(a.shape[each] for each in axes), without(a.shape, axes, keepdims)
    ordered = a.movedim(axes, tuple(range(len(axes)))).reshape(count, math.prod(rest)).double().sort(0).values
    place = wanted.reshape(-1) * (count - 1) / 100
    rounded = {"lower": place.floor(), "higher": place.ceil(), "nearest": place.round()}
    place = (place.floor() + place.ceil()) / 2 if interpolation == "midpoint" else rounded.get(interpolation, place)
    low, high = ordered[place.floor().long()], ordered[place.ceil().long()]
    found = torch.where(low == high, low, low + (high - low) * place.frac()[:, None])
    return (
        found.masked_fill(ordered[-1].isnan(), math.nan).reshape((*wanted.shape, *rest)).to(_mean_type(None, a.dtype))
    )


@percentile.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return (shapes.ranked("q") if "q" in shapes else ()) + _needs_an_element(shapes, attrs)
