"""The probability of samples. The parameters have the leading axes of ``sample``, and hold along the others."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from reglue.ops.attributes import Shape
from reglue.ops.registry import op, with_signature
from reglue.ops.rules import Attrs, Shapes


def _density_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same("sample")
    shapes.same(*range(1, len(shapes)), output=False)
    rank = len(shapes.ranked(1))
    shapes.unify(1, shapes.ranked("sample")[:rank], "The parameters must have the leading axes of sample.")
    return shapes["sample"]


def _declare(name: str, log_density: Callable[..., Tensor], *parameters: str, smooth: bool = True) -> None:
    def kernel(*arrays: Tensor, is_log: bool = False) -> Tensor:
        sample = arrays[0]
        spread = [each.reshape(each.shape + (1,) * (sample.dim() - each.dim())) for each in arrays[1:]]
        result = log_density(sample, *spread)
        return result if is_log else result.exp()

    op(
        f"_random_pdf_{name}",
        aliases=[f"random_pdf_{name}"],
        shape=_density_shape,
        no_gradient=() if smooth else ["sample"],
        widen="half",
        doc=f"Return the {name.replace('_', ' ')} distribution's density at each sample, or its logarithm.",
    )(with_signature(kernel, inputs=("sample", *parameters)))


def _normal(x: Tensor, mu: Tensor, sigma: Tensor) -> Tensor:
    return ((x - mu) / sigma).square() / -2 - (sigma * math.sqrt(2 * math.pi)).log()


def _gamma(x: Tensor, alpha: Tensor, rate: Tensor) -> Tensor:
    """Here ``beta`` is a rate, though the samplers take it as a scale."""
    return alpha * rate.log() + torch.xlogy(alpha - 1, x) - rate * x - alpha.lgamma()


def _negative_binomial(x: Tensor, k: Tensor, p: Tensor) -> Tensor:
    return (x + k).lgamma() - (x + 1).lgamma() - k.lgamma() + k * p.log() + torch.xlogy(x, 1 - p)


# As in MXNet, a sample outside the interval is not noticed.
_declare("uniform", lambda x, low, high: -(high - low).log().expand_as(x), "low", "high", smooth=False)
_declare("normal", _normal, "mu", "sigma")
_declare("gamma", _gamma, "alpha", "beta")
_declare("exponential", lambda x, lam: lam.log() - lam * x, "lam")
_declare("poisson", lambda x, lam: torch.xlogy(x, lam) - (x + 1).lgamma() - lam, "lam", smooth=False)
_declare("negative_binomial", _negative_binomial, "k", "p", smooth=False)
_declare(
    "generalized_negative_binomial",
    lambda x, mu, alpha: _negative_binomial(x, 1 / alpha, 1 / (mu * alpha + 1)),
    "mu",
    "alpha",
    smooth=False,
)


@op("_random_pdf_dirichlet", aliases=["random_pdf_dirichlet"], widen="half")
def dirichlet(sample: Tensor, alpha: Tensor, *, is_log: bool = False) -> Tensor:
    """Return the Dirichlet distribution's density, or its logarithm. The last axis of each input is one vector."""
    alpha = alpha.reshape(*alpha.shape[:-1], *[1] * (sample.dim() - alpha.dim()), -1)
    result = (torch.xlogy(alpha - 1, sample) - alpha.lgamma()).sum(-1) + alpha.sum(-1).lgamma()
    return (result if is_log else result.exp()).reshape(sample.shape[:-1] or (1,))


@dirichlet.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    sample, rank = shapes.ranked("sample"), len(shapes.ranked("alpha"))
    shapes.unify("alpha", sample[:-1][: rank - 1] + sample[-1:])
    return sample[:-1] or (1,)
