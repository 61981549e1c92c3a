"""Random numbers. A parameter is an attribute or, where that is None, the next input. Parameters broadcast."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from reglue.core import torch_private
from reglue.core.devices import Context
from reglue.core.errors import Invalid, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Count, Shape
from reglue.ops.families.sampling import NOT_NEGATIVE, POSITIVE, ParameterRange
from reglue.ops.registry import REQUIRED, Run, op, with_signature
from reglue.ops.rules import Attrs, DTypes, Shapes

Size = tuple[Count, ...] | None
_INPUTS = ("input1", "input2")
_UNIT = ParameterRange(lambda value: (value >= 0) & (value <= 1), "from 0 to 1")


class _Noise:
    """Standard samples of one shape. A distribution is a function of them, so gradients reach its parameters."""

    def __init__(self, shape: Shape, dtype: torch.dtype, run: Run) -> None:
        self._empty, self._stream = torch.empty(shape, dtype=dtype, device=run.device), run.generator

    def uniform(self) -> Tensor:
        return self._empty.uniform_(generator=self._stream)

    def inner_uniform(self) -> Tensor:
        return self.uniform().clamp_min_(torch.finfo(self._empty.dtype).eps / 4)

    def normal(self) -> Tensor:
        return self._empty.normal_(generator=self._stream)

    def exponential(self) -> Tensor:
        return self.inner_uniform().log_().neg_()

    def gamma(self, shape: Any) -> Tensor:
        return torch_private.standard_gamma(self._empty.zero_().add_(shape), self._stream)


def _drawn_shape(parameters: list[Shape], size: Shape | None, leading: bool) -> Shape:
    common: Shape = functools.reduce(rules.broadcast, parameters, ())
    if size is None or leading:
        return (size or ()) + common
    if rules.broadcast(common, size) != size:
        raise Invalid(f"parameters of shape {common} do not broadcast to size {size}.", kind=MXNetValueError)
    return size


def _checked(name: str, value: Any, domain: ParameterRange | None) -> Any:
    if domain is not None and not torch.as_tensor(domain.holds(value)).all():
        raise Invalid(f"{name} must be {domain.description}.", kind=MXNetValueError)
    return value


def _declare(
    name: str,
    draw: Callable[..., Tensor],
    what: str,
    parameters: Mapping[str, ParameterRange | None],
    typed: bool = False,
    **facts: Any,
) -> None:
    """With ``typed`` it has a ``dtype`` attribute. With a name in _n, ``size`` gives the leading axes."""
    leading = name.endswith("_n")

    def kernel(*inputs: Tensor, run: Run, **attrs: Any) -> Tensor:
        dtype = attrs.get("dtype", torch.float32)
        working = torch.float64 if dtype is torch.float64 else torch.float32
        arrays = (each.to(working) for each in inputs)
        values = [_checked(k, next(arrays) if attrs[k] is None else attrs[k], rule) for k, rule in parameters.items()]
        shape = _drawn_shape([tuple(each.shape) for each in inputs], attrs["size"], leading)
        return draw(_Noise(shape, working, run), *values).to(dtype)

    attributes: dict[str, tuple[Any, Any]] = dict.fromkeys(parameters, (float | None, REQUIRED))
    attributes |= {"size": (Size, None), "ctx": (Context | None, None)}
    attributes |= {"dtype": (torch.dtype, torch.float32)} if typed else {}
    op(
        f"_npi_{name}",
        shape=lambda shapes, attrs: _drawn_shape([shapes.known(i) for i in range(len(shapes))], attrs.size, leading),
        dtype=_drawn_type,
        input_names=lambda attrs: _INPUTS[: sum(getattr(attrs, key) is None for key in parameters)],
        random=True,
        output_names=() if name.startswith(("uniform", "gamma", "power")) else ["output0"],
        doc=f"Draw from {what}.",
        **facts,
    )(with_signature(kernel, (), attributes))


def _drawn_type(types: DTypes, attrs: Attrs) -> torch.dtype:
    dtype: torch.dtype = getattr(attrs, "dtype", torch.float32)
    for position in range(len(types)):
        types.unify(position, types[position] or torch.float32)
    return dtype


_PLACED = {"loc": None, "scale": NOT_NEGATIVE}
for _suffix in ("", "_n"):
    _declare(
        f"uniform{_suffix}",
        lambda noise, low, high: noise.uniform() * (high - low) + low,
        "the even distribution from ``low`` up to ``high``",
        {"low": None, "high": None},
        typed=True,
        differentiable=False,
    )
    _declare(
        f"normal{_suffix}",
        lambda noise, loc, scale: noise.normal() * scale + loc,
        "a normal distribution",
        _PLACED,
        typed=True,
    )
_declare("gumbel", lambda noise, loc, scale: loc - noise.exponential().log() * scale, "a Gumbel distribution", _PLACED)
_declare(
    "logistic",
    lambda noise, loc, scale: noise.inner_uniform().logit() * scale + loc,
    "a logistic distribution",
    _PLACED,
)
_declare(
    "gamma",
    lambda noise, shape, scale: noise.gamma(shape) * scale,
    "a gamma distribution",
    {"shape": POSITIVE, "scale": POSITIVE},
    typed=True,
    differentiable=False,
)
_SCALED, _SHAPED = {"scale": NOT_NEGATIVE}, {"a": POSITIVE}
_declare("exponential", lambda noise, scale: noise.exponential() * scale, "an exponential distribution", _SCALED)
_declare("rayleigh", lambda noise, scale: (2 * noise.exponential()).sqrt() * scale, "a Rayleigh distribution", _SCALED)
_declare("weibull", lambda noise, a: noise.exponential() ** (1 / a), "a Weibull distribution", _SHAPED)
_declare("pareto", lambda noise, a: (noise.exponential() / a).expm1(), "a Lomax distribution", _SHAPED)
_declare("powerd", lambda noise, a: noise.uniform() ** (1 / a), "a power distribution", _SHAPED, differentiable=False)

_DISCRETE: dict[str, Any] = {"random": True, "differentiable": False}


@op(
    "_npi_bernoulli",
    shape=lambda shapes, attrs: _drawn_shape([shapes.known(0)] if len(shapes) else [], attrs.size, False),
    dtype=_drawn_type,
    input_names=lambda attrs: _INPUTS[: attrs.prob is None and attrs.logit is None],
    **_DISCRETE,
)
def bernoulli(
    *inputs: Tensor,
    prob: float | None,
    logit: float | None,
    size: Size = None,
    ctx: Context | None = None,
    dtype: torch.dtype = torch.float32,
    is_logit: bool,
    run: Run,
) -> Tensor:
    """Draw 1 with a probability, or with the sigmoid of a logit, and otherwise 0."""
    given = inputs[0].float() if inputs else torch.tensor(logit if is_logit else prob, device=run.device)
    chance = given.sigmoid() if is_logit else _checked("prob", given, _UNIT)
    noise = _Noise(_drawn_shape([tuple(given.shape)], size, False), torch.float32, run)
    return torch.lt(noise.uniform(), chance).to(dtype)


@op(
    "_npi_choice",
    shape=lambda shapes, attrs: attrs.size or (),
    dtype=lambda types, attrs: torch.int64,
    input_names=lambda attrs: _INPUTS[: (attrs.a is None) + attrs.weighted],
    **_DISCRETE,
)
def choice(
    *inputs: Tensor,
    a: Count | None,
    size: Size,
    ctx: Context | None = None,
    replace: bool = True,
    weighted: bool = False,
    run: Run,
) -> Tensor:
    """Draw positions below ``a``, or along the first input. If ``weighted``, the last input holds their chances."""
    count, draws = len(inputs[0]) if a is None else a, rules.size_of(size or ())
    if draws > count and not (replace and count):
        raise Invalid(f"it cannot draw {draws} different items from {count}.", kind=MXNetValueError)
    if weighted and inputs[-1].shape != (count,):
        raise Invalid(f"p must hold {count} chances, but its shape is {tuple(inputs[-1].shape)}.", kind=MXNetValueError)
    if weighted and draws:
        drawn = torch.multinomial(inputs[-1].double(), draws, replace, generator=run.generator)
    elif replace:
        drawn = torch.randint(max(count, 1), (draws,), generator=run.generator, device=run.device)
    else:
        drawn = torch.randperm(count, generator=run.generator, device=run.device)[:draws]
    return drawn.reshape(size or ())


@op("_npi_multinomial", dtype=lambda *_: torch.int64, present={"a": lambda attrs: attrs.pvals is None}, **_DISCRETE)
def multinomial(
    a: Tensor | None = None, *, n: Count, pvals: tuple[float, ...] | None = None, size: Size = None, run: Run
) -> Tensor:
    """Count the outcomes of ``n`` trials. The last outcome has whatever chance the others leave."""
    chances = torch.as_tensor(pvals if a is None else a, dtype=torch.float64, device=run.device)
    if (chances < 0).any() or chances[:-1].sum() > 1 + 1e-5:
        raise Invalid("the chances must be at least 0, and add up to at most 1.", kind=MXNetValueError)
    # Halve the outcomes again and again, and share each count between its halves.
    width = 1 << max(len(chances) - 1, 0).bit_length()
    leaves = chances.new_zeros(width)
    leaves[: len(chances)] = torch.cat([chances[:-1], (1 - chances[:-1].sum(0, True)).clamp_min(0)])
    counts = chances.new_full((*(size or ()), 1), n)
    while counts.shape[-1] < width:
        halves = leaves.reshape(counts.shape[-1], 2, -1).sum(2)
        share = (halves[:, 0] / halves.sum(1)).nan_to_num(0).expand_as(counts)
        first = torch.binomial(counts, share, run.generator)
        counts = torch.stack([first, counts - first], -1).flatten(-2)
    return counts[..., : len(chances)].long()


@multinomial.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return (*(attrs.size or ()), *(shapes.ranked("a", 1) if "a" in shapes else [len(attrs.pvals)]))
