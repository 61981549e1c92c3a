"""Random numbers. Each distribution has an operator that takes numbers, one that takes a shape from an array
(``_like``), and one that takes arrays of parameters (``_sample_``)."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.core import dtypes, torch_private
from reglue.core.devices import Context
from reglue.core.errors import Invalid
from reglue.ops import rules
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.families.creation import FROM_ATTRIBUTES
from reglue.ops.families.ordering import as_positions
from reglue.ops.registry import Kernel, Run, op, with_signature
from reglue.ops.rules import Attrs, DTypes, Shapes

# A drawing function turns an empty float tensor into samples. Its parameters are numbers or tensors that broadcast.
Parameter = Any
_RANDOM: dict[str, Any] = {"random": True, "differentiable": False}


def _uniform(out: Tensor, stream: torch.Generator, low: Parameter, high: Parameter) -> Tensor:
    if isinstance(low, Tensor) or low > high:
        return out.uniform_(generator=stream).mul_(high - low).add_(low)
    return out.uniform_(low, high, generator=stream)


def _normal(out: Tensor, stream: torch.Generator, mean: Parameter, deviation: Parameter) -> Tensor:
    if isinstance(mean, Tensor):
        return out.normal_(generator=stream).mul_(deviation).add_(mean)
    return out.normal_(mean, deviation, generator=stream)


def _gamma(out: Tensor, stream: torch.Generator, alpha: Parameter, scale: Parameter) -> Tensor:
    return torch_private.standard_gamma(out.zero_().add_(alpha), stream).mul_(scale)


def _exponential(out: Tensor, stream: torch.Generator, rate: Parameter) -> Tensor:
    return out.exponential_(generator=stream).div_(rate)


def _poisson(out: Tensor, stream: torch.Generator, rate: Parameter) -> Tensor:
    return torch.poisson(out.zero_().add_(rate), stream)


def _negative_binomial(out: Tensor, stream: torch.Generator, k: Parameter, p: Parameter) -> Tensor:
    return torch.poisson(_gamma(out, stream, k, (1 - p) / p), stream)


def _generalized_negative_binomial(out: Tensor, stream: torch.Generator, mu: Parameter, alpha: Parameter) -> Tensor:
    mu, alpha = (torch.as_tensor(each, dtype=out.dtype, device=out.device) for each in (mu, alpha))
    spread = alpha.masked_fill(alpha == 0, 1)  # without dispersion it is a Poisson distribution
    return torch.poisson(torch.where(alpha == 0, mu, _gamma(out, stream, 1 / spread, spread * mu)), stream)


class ParameterRange(NamedTuple):
    holds: Callable[[Parameter], Any]
    description: str


POSITIVE = ParameterRange(lambda value: value > 0, "above 0")
NOT_NEGATIVE = ParameterRange(lambda value: value >= 0, "at least 0")
_PROBABILITY = ParameterRange(lambda value: (value > 0) & (value <= 1), "above 0 and at most 1")


def _float_type(types: DTypes, attrs: Attrs) -> torch.dtype:
    dtype: torch.dtype = attrs.dtype or torch.float32
    if not dtype.is_floating_point:
        raise Invalid(f"dtype must be a floating-point type, but it is {dtypes.name_of(dtype)}.")
    types.same(output=False)
    return dtype


def _batch_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same(output=False)
    return (*shapes.ranked(0), *attrs.shape)


def _declare(
    name: str,
    draw: Callable[..., Tensor],
    defaults: dict[str, float],
    domains: dict[str, ParameterRange],
    inputs: tuple[str, ...] = (),
    aliases: tuple[str, ...] = (),
) -> None:
    def sample(shape: Any, dtype: torch.dtype | None, run: Run, parameters: list[Parameter]) -> Tensor:
        wide = torch.float64 if dtype is torch.float64 else torch.float32
        out = torch.empty(shape, dtype=wide, device=run.device)
        return draw(out, run.generator, *parameters).to(dtype or wide)

    def checked(given: dict[str, float]) -> list[float]:
        for key, domain in domains.items():
            if not domain.holds(given[key]):
                raise Invalid(f"{key} must be {domain.description}, but it is {given[key]}.")
        return [given[key] for key in defaults]

    def from_numbers(
        *,
        shape: Shape | None = None,
        ctx: Context | None = None,
        dtype: torch.dtype | None = None,
        run: Run,
        **given: float,
    ) -> Tensor:
        return sample((1,) if shape is None else shape, dtype, run, checked(given))

    def like(data: Tensor, *, run: Run, **given: float) -> Tensor:
        return sample(data.shape, data.dtype, run, checked(given))

    def from_arrays(
        *arrays: Tensor, shape: tuple[Count, ...] = (), dtype: torch.dtype | None = None, run: Run
    ) -> Tensor:
        spread = [each.reshape(each.shape + (1,) * len(shape)) for each in arrays]
        return sample(arrays[0].shape + shape, dtype, run, [x if x.is_floating_point() else x.float() for x in spread])

    def add(title: str, kernel: Kernel, how: str, **facts: Any) -> None:
        doc = f"Draw from the {name.replace('_', ' ')} distribution, {how}."
        op(title, doc=doc, **_RANDOM, **facts)(kernel)

    attributes = {key: (float, default) for key, default in defaults.items()}
    add(
        f"_random_{name}",
        with_signature(from_numbers, attributes=attributes),
        "into an array of ``shape``",
        aliases=[f"random_{name}", *aliases],
        **{**FROM_ATTRIBUTES, "dtype": _float_type},
    )
    add(f"_random_{name}_like", with_signature(like, attributes=attributes), "like ``data``", shape=rules.same_shape)
    add(
        f"_sample_{name}",
        with_signature(from_arrays, inputs=inputs or tuple(defaults)),
        "an array of ``shape`` for each element of the parameters",
        aliases=[f"sample_{name}"],
        shape=_batch_shape,
        dtype=_float_type,
    )


_declare("uniform", _uniform, {"low": 0.0, "high": 1.0}, {}, aliases=("uniform",))
_declare("normal", _normal, {"loc": 0.0, "scale": 1.0}, {"scale": POSITIVE}, ("mu", "sigma"), ("normal",))
_declare("gamma", _gamma, {"alpha": 1.0, "beta": 1.0}, {"alpha": POSITIVE, "beta": POSITIVE})
_declare("exponential", _exponential, {"lam": 1.0}, {"lam": POSITIVE})
_declare("poisson", _poisson, {"lam": 1.0}, {"lam": NOT_NEGATIVE})
_declare("negative_binomial", _negative_binomial, {"k": 1, "p": 1.0}, {"k": NOT_NEGATIVE, "p": _PROBABILITY})
_declare(
    "generalized_negative_binomial",
    _generalized_negative_binomial,
    {"mu": 1.0, "alpha": 1.0},
    {"mu": NOT_NEGATIVE, "alpha": NOT_NEGATIVE},
)


@op(
    "_random_randint",
    aliases=["random_randint", "_npi_random_randint"],
    **{**FROM_ATTRIBUTES, "dtype": lambda types, attrs: attrs.dtype or torch.int32},
    **_RANDOM,
)
def randint(
    *,
    low: int,
    high: int,
    shape: Shape | None = None,
    ctx: Context | None = None,
    dtype: torch.dtype | None = None,
    run: Run,
) -> Tensor:
    """Draw integers from ``low`` up to, but without, ``high``. They are int32 by default."""
    if low >= high:
        raise Invalid(f"low must be below high, but they are {low} and {high}.")
    size = (1,) if shape is None else shape
    return torch.randint(low, high, size, generator=run.generator, dtype=dtype or torch.int32, device=run.device)


@op(
    "_sample_multinomial",
    aliases=["sample_multinomial"],
    outputs=lambda attrs: 1 + attrs.get_prob,
    dtype=lambda types, attrs: [attrs.dtype, types[0]][: len(types.outputs)],
    differentiable=lambda attrs: attrs.get_prob,
    random=True,
)
def multinomial(
    data: Tensor, *, shape: tuple[Count, ...] = (), get_prob: bool = False, dtype: torch.dtype = torch.int32, run: Run
) -> Tensor | tuple[Tensor, Tensor]:
    """Draw positions on the last axis, whose elements are their probabilities: an array of ``shape`` for each row.

    With ``get_prob``, a second output has the logarithm of the probability of each draw.
    """
    rows = data.reshape(-1, data.shape[-1])
    edges = rows.detach().cumsum(1, dtype=torch.float64)
    points = edges.new_empty(len(rows), math.prod(shape)).uniform_(generator=run.generator) * edges[:, -1:]
    drawn = torch.searchsorted(edges, points, right=True).clamp_max(rows.shape[1] - 1)
    found = as_positions(drawn, rows.shape[1], dtype).reshape(data.shape[:-1] + shape or (1,))
    return (found, rows.gather(1, drawn).log().reshape(found.shape)) if get_prob else found


@multinomial.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    return [shapes.ranked("data")[:-1] + attrs.shape or (1,)] * len(shapes.outputs)


@op("_shuffle", aliases=["shuffle", "_npi_shuffle"], shape=rules.same_shape, **_RANDOM)
def shuffle(data: Tensor, *, run: Run) -> Tensor:
    """Put the slices along the first axis in a random order."""
    return data[torch.randperm(len(data), generator=run.generator, device=data.device)]


@op("_sample_unique_zipfian", outputs=2, dtype=lambda types, attrs: [torch.int64] * 2, **_RANDOM)
def unique_zipfian(*, range_max: Positive, shape: tuple[Count, ...], run: Run) -> tuple[Tensor, Tensor]:
    """Draw rows of different integers below ``range_max``, log-uniformly. Also return each row's number of tries."""
    (rows, count), tries = shape, 2 * shape[1] + 1
    drawn = torch.empty(rows, 0, dtype=torch.int64, device=run.device)
    while True:
        points = torch.rand(rows, tries, generator=run.generator, dtype=torch.float64, device=run.device)
        drawn = torch.cat([drawn, (points * math.log(range_max + 1)).exp().long().clamp_max(range_max) - 1], 1)
        ordered, order = drawn.sort(stable=True, dim=1)
        is_new = torch.empty_like(drawn, dtype=torch.bool).scatter(
            1, order, ordered.diff(prepend=drawn.new_full((rows, 1), -1)) > 0
        )
        found = is_new.cumsum(1)
        if bool((found[:, -1] >= count).all()):
            return drawn[is_new & (found <= count)].reshape(shape), (found < count).sum(1) + (count > 0)
        tries *= 2


@unique_zipfian.shapes
def _(shapes: Shapes, attrs: Attrs) -> list[Shape]:
    if len(attrs.shape) != 2 or attrs.shape[1] > attrs.range_max:
        raise Invalid(
            f"shape must be (rows, count) with a count of at most {attrs.range_max}, but it is {attrs.shape}."
        )
    return [attrs.shape, attrs.shape[:1]]
