"""Optimizer steps, and checks of gradients, over many parameters at once.

The inputs are each parameter's arrays in turn: weight, gradient, states, and in the ``mp`` forms a float32 copy.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.storage import writable
from reglue.ops import formulas
from reglue.ops.attributes import Positive, Shape
from reglue.ops.families.updates import adamw_stepped, stepped
from reglue.ops.formulas import Hyperparameters, Moments
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes, same_shape

Floats = tuple[float, ...]


def _grouped(*states: str, shared: Sequence[str] = (), count: str = "num_weights") -> dict[str, Any]:
    """The facts of an operator with these states for each parameter, followed by ``shared`` inputs."""

    def names(attrs: Attrs, roles: Sequence[str]) -> list[list[str]]:
        return [[f"{role}_{index}" for role in roles] for index in range(getattr(attrs, count))]

    def flat(attrs: Attrs, roles: Sequence[str]) -> list[str]:
        return [name for group in names(attrs, roles) for name in group]

    def shape(shapes: Shapes, attrs: Attrs) -> list[Shape | None]:
        size = getattr(attrs, count)
        for key, values in vars(attrs).items():
            if isinstance(values, tuple) and len(values) != size:
                raise Invalid(f"{key} has {len(values)} values, but {count} is {size}.")
        for name in shared:
            shapes.unify(name, (1,) if name == "rescale_grad" else (size,))
        return [shapes.same(*group, output=False) for group in names(attrs, ("weight", "grad", *states))]

    def dtype(types: DTypes, attrs: Attrs) -> list[torch.dtype | None]:
        mixed = "weight32" in states
        for name in flat(attrs, states if mixed else ()):
            types.unify(name, torch.float32)
        return [
            types.same(*group, output=False) for group in names(attrs, ("weight", "grad", *(() if mixed else states)))
        ]

    return {
        "input_names": lambda attrs: [*flat(attrs, ("weight", "grad", *states)), *shared],
        "mutates": lambda attrs: flat(attrs, states),
        "outputs": lambda attrs: getattr(attrs, count),
        "shape": shape,
        "dtype": dtype,
        "differentiable": False,
    }


def _parameters(data: Sequence[Tensor], count: int, mixed: bool) -> list[tuple[Tensor, Tensor, list[Tensor], Any]]:
    """Cut the inputs into each parameter's weight, gradient, states and float32 copy."""
    width = len(data) // count
    groups = (data[start : start + width] for start in range(0, len(data), width))
    return [
        (weight, grad, rest[:-1], rest[-1]) if mixed else (weight, grad, rest, None) for weight, grad, *rest in groups
    ]


def _sgd(
    data: Sequence[Tensor],
    lrs: Sequence[float],
    wds: Sequence[float],
    rescale: float,
    clip: float,
    *momentum: float,
    mixed: bool = False,
) -> list[Tensor]:
    formula = formulas.sgd_momentum if momentum else formulas.sgd
    return [
        stepped(formula, weight, grad, states, Hyperparameters(lr, wd, rescale, clip), *momentum, master=master)
        for (weight, grad, states, master), lr, wd in zip(_parameters(data, len(lrs), mixed), lrs, wds)
    ]


def _adamw(
    data: Sequence[Tensor], lrs: Floats, wds: Floats, etas: Floats, clip: float, moments: Moments, mixed: bool = False
) -> list[Tensor]:
    rescale = float(data[-1])
    return [
        adamw_stepped(weight, grad, states, Hyperparameters(lr, wd, rescale, clip), moments, eta, master)
        for (weight, grad, states, master), lr, wd, eta in zip(_parameters(data[:-1], len(lrs), mixed), lrs, wds, etas)
    ]


def _lamb(
    data: Sequence[Tensor],
    steps: Sequence[Hyperparameters],
    moments: Moments,
    counts: Shape,
    corrected: bool,
    *bounds: float,
    mixed: bool = False,
) -> list[Tensor]:
    return [
        stepped(formulas.lamb, weight, grad, states, step, moments, t if corrected else None, *bounds, master=master)
        for (weight, grad, states, master), step, t in zip(_parameters(data, len(steps), mixed), steps, counts)
    ]


@op("multi_sgd_update", **_grouped())
def multi_sgd_update(
    *data: Tensor,
    lrs: Floats,
    wds: Floats,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``sgd_update`` for several parameters."""
    return _sgd(data, lrs, wds, rescale_grad, clip_gradient)


@op("preloaded_multi_sgd_update", **_grouped(shared=("lrs", "wds")))
def preloaded_multi_sgd_update(
    *data: Tensor, rescale_grad: float = 1.0, clip_gradient: float = -1.0, num_weights: Positive = 1
) -> list[Tensor]:
    """``multi_sgd_update`` with the rates and the decays as its last two inputs."""
    return _sgd(data[:-2], data[-2].tolist(), data[-1].tolist(), rescale_grad, clip_gradient)


@op("multi_sgd_mom_update", **_grouped("mom"))
def multi_sgd_mom_update(
    *data: Tensor,
    lrs: Floats,
    wds: Floats,
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``sgd_mom_update`` for several parameters."""
    return _sgd(data, lrs, wds, rescale_grad, clip_gradient, momentum)


@op("preloaded_multi_sgd_mom_update", **_grouped("mom", shared=("lrs", "wds")))
def preloaded_multi_sgd_mom_update(
    *data: Tensor,
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``multi_sgd_mom_update`` with the rates and the decays as its last two inputs."""
    return _sgd(data[:-2], data[-2].tolist(), data[-1].tolist(), rescale_grad, clip_gradient, momentum)


@op("_multi_adamw_update", **_grouped("mean", "var", shared=["rescale_grad"]))
def multi_adamw_update(
    *data: Tensor,
    lrs: Floats,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wds: Floats,
    etas: Floats,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``_adamw_update`` for several parameters. The last input scales the gradients."""
    return _adamw(data, lrs, wds, etas, clip_gradient, Moments(beta1, beta2, epsilon))


@op("_multi_lamb_update", **_grouped("mean", "var", count="num_tensors"))
def multi_lamb_update(
    *data: Tensor,
    learning_rates: Floats,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    wds: Floats,
    rescale_grad: float = 1.0,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    clip_gradient: float = -1.0,
    bias_correction: bool = True,
    step_count: Shape,
    num_tensors: Positive = 1,
) -> list[Tensor]:
    """Both phases of ``lamb_update`` for several parameters."""
    steps = [Hyperparameters(lr, wd, rescale_grad, clip_gradient) for lr, wd in zip(learning_rates, wds)]
    return _lamb(data, steps, Moments(beta1, beta2, epsilon), step_count, bias_correction, lower_bound, upper_bound)


@op("multi_mp_sgd_update", **_grouped("weight32"))
def multi_mp_sgd_update(
    *data: Tensor,
    lrs: Floats,
    wds: Floats,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``mp_sgd_update`` for several parameters."""
    return _sgd(data, lrs, wds, rescale_grad, clip_gradient, mixed=True)


@op("preloaded_multi_mp_sgd_update", **_grouped("weight32", shared=("lrs", "wds")))
def preloaded_multi_mp_sgd_update(
    *data: Tensor, rescale_grad: float = 1.0, clip_gradient: float = -1.0, num_weights: Positive = 1
) -> list[Tensor]:
    """``multi_mp_sgd_update`` with the rates and the decays as its last two inputs."""
    return _sgd(data[:-2], data[-2].tolist(), data[-1].tolist(), rescale_grad, clip_gradient, mixed=True)


@op("multi_mp_sgd_mom_update", **_grouped("mom", "weight32"))
def multi_mp_sgd_mom_update(
    *data: Tensor,
    lrs: Floats,
    wds: Floats,
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``mp_sgd_mom_update`` for several parameters."""
    return _sgd(data, lrs, wds, rescale_grad, clip_gradient, momentum, mixed=True)


@op("preloaded_multi_mp_sgd_mom_update", **_grouped("mom", "weight32", shared=("lrs", "wds")))
def preloaded_multi_mp_sgd_mom_update(
    *data: Tensor,
    momentum: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``multi_mp_sgd_mom_update`` with the rates and the decays as its last two inputs."""
    return _sgd(data[:-2], data[-2].tolist(), data[-1].tolist(), rescale_grad, clip_gradient, momentum, mixed=True)


@op("_multi_mp_adamw_update", **_grouped("mean", "var", "weight32", shared=["rescale_grad"]))
def multi_mp_adamw_update(
    *data: Tensor,
    lrs: Floats,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wds: Floats,
    etas: Floats,
    clip_gradient: float = -1.0,
    num_weights: Positive = 1,
) -> list[Tensor]:
    """``_mp_adamw_update`` for several parameters. The last input scales the gradients."""
    return _adamw(data, lrs, wds, etas, clip_gradient, Moments(beta1, beta2, epsilon), mixed=True)


@op("_multi_mp_lamb_update", **_grouped("mean", "var", "weight32", count="num_tensors"))
def multi_mp_lamb_update(
    *data: Tensor,
    learning_rates: Floats,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    wds: Floats,
    rescale_grad: float = 1.0,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
    clip_gradient: float = -1.0,
    bias_correction: bool = True,
    step_count: Shape,
    num_tensors: Positive = 1,
) -> list[Tensor]:
    """Both phases of ``mp_lamb_update`` for several parameters."""
    steps = [Hyperparameters(lr, wd, rescale_grad, clip_gradient) for lr, wd in zip(learning_rates, wds)]
    return _lamb(
        data, steps, Moments(beta1, beta2, epsilon), step_count, bias_correction, lower_bound, upper_bound, mixed=True
    )


@op("multi_lars", shape=same_shape, differentiable=False)
def multi_lars(
    lrs: Tensor,
    weights_sum_sq: Tensor,
    grads_sum_sq: Tensor,
    wds: Tensor,
    *,
    eta: float,
    eps: float,
    rescale_grad: float = 1.0,
) -> Tensor:
    """Scale each rate by LARS's ratio of the weight's norm to the gradient's."""
    return lrs * formulas.lars_trust(weights_sum_sq, grads_sum_sq, wds, eta, eps, rescale_grad)


def _arrays(attrs: Attrs) -> list[str]:
    return [f"array_{index}" for index in range(attrs.num_arrays)]


_SUMMARY: dict[str, Any] = {"dtype": lambda types, attrs: torch.float32, "differentiable": False}


@op("multi_sum_sq", input_names=_arrays, shape=lambda shapes, attrs: (attrs.num_arrays,), **_SUMMARY)
def multi_sum_sq(*data: Tensor, num_arrays: Positive) -> Tensor:
    """Return the sum of the squares of each array, in float32."""
    return torch.stack([formulas.sum_of_squares(array) for array in data])


@op("multi_all_finite", input_names=_arrays, shape=lambda shapes, attrs: (1,), **_SUMMARY)
def multi_all_finite(*data: Tensor, num_arrays: Positive = 1, init_output: bool = True) -> Tensor:
    """Return 1 if no array holds an infinity or a NaN, else 0. Without ``init_output``, a 0 in ``out`` stays."""
    return torch.stack([array.isfinite().all() for array in data]).all().float().reshape(1)


@op("all_finite", shape=lambda shapes, attrs: (1,), **_SUMMARY)
def all_finite(data: Tensor, *, init_output: bool = True) -> Any:
    """Return 1 if ``data`` holds no infinity or NaN, else 0. Without ``init_output``, a 0 in ``out`` stays."""
    return multi_all_finite(data)


@op("reset_arrays", input_names=_arrays, mutates=_arrays, outputs=0, dtype=None, differentiable=False)
def reset_arrays(*data: Tensor, num_arrays: Positive) -> list[Tensor]:
    """Set each array to zero, in place."""
    for array in data:
        writable(array).zero_()
    return []
