"""Optimizer steps for one parameter. Each returns the new weight and changes its states in place.

The ``mp_`` forms keep a float32 copy of a float16 weight in ``weight32``, and float32 states. ``lazy_update`` only
concerns row-sparse gradients.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.storage import writable
from reglue.ops import formulas
from reglue.ops.attributes import Shape
from reglue.ops.formulas import Hyperparameters, Moments
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, DTypes, Shapes

_ONE_NUMBER = ("rescale_grad", "r1", "r2")


def _shapes(shapes: Shapes, attrs: Attrs) -> Shape | None:
    for name in _ONE_NUMBER:
        if name in shapes and math.prod(shapes[name] or shapes.unify(name, (1,)) or ()) != 1:
            raise Invalid(f"{name} must hold one number, but its shape is {shapes[name]}.")
    return shapes.same(*(name for name in shapes.names if name not in _ONE_NUMBER))


def _dtypes(types: DTypes, attrs: Attrs) -> torch.dtype | None:
    if "weight32" not in types:
        return types.same(*(name for name in types.names if name != "rescale_grad"))
    narrow = [name for name in types.names if name in ("weight", "grad")]
    for name in set(types.names) - set(narrow):
        types.unify(name, torch.float32)
    weight = types.same(*narrow, output=False)
    return torch.float32 if hasattr(attrs, "bias_correction") else weight  # LAMB's direction stays wide


def _facts(*states: str, **others: Any) -> dict[str, Any]:
    return {"shape": _shapes, "dtype": _dtypes, "differentiable": False, "mutates": states, **others}


def stepped(
    formula: Callable[..., None],
    weight: Tensor,
    grad: Tensor,
    states: Sequence[Tensor],
    *settings: Any,
    master: Tensor | None = None,
) -> Tensor:
    """Return the weight after ``formula``, which works on ``master`` if there is one."""
    new = weight.clone(memory_format=torch.contiguous_format) if master is None else writable(master)
    tensors: list[Any] = [new, grad.to(new.dtype).contiguous(), *map(writable, states)]
    if formula in (formulas.sgd, formulas.sgd_momentum, formulas.nesterov, formulas.adam):
        tensors = [[tensor] for tensor in tensors]
    formula(*tensors, *settings)
    return new.to(weight.dtype)


def adamw_stepped(
    weight: Tensor,
    grad: Tensor,
    states: Sequence[Tensor],
    step: Hyperparameters,
    moments: Moments,
    eta: float,
    master: Tensor | None = None,
) -> Tensor:
    """A scale of zero, infinity or NaN tells of an overflow, and skips the step."""
    if not step.rescale or not math.isfinite(step.rescale):
        return weight
    return stepped(formulas.adamw, weight, grad, states, step, moments, eta, master=master)


@op("sgd_update", aliases=["_sparse_sgd_update"], **_facts())
def sgd_update(
    weight: Tensor,
    grad: Tensor,
    *,
    lr: float,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """Take a step of gradient descent."""
    return stepped(formulas.sgd, weight, grad, [], Hyperparameters(lr, wd, rescale_grad, clip_gradient))


@op("sgd_mom_update", aliases=["_sparse_sgd_mom_update"], **_facts("mom"))
def sgd_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: Tensor,
    *,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """Take a step of gradient descent with momentum."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_gradient)
    return stepped(formulas.sgd_momentum, weight, grad, [mom], step, momentum)


@op("nag_mom_update", **_facts("mom"))
def nag_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: Tensor,
    *,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> Tensor:
    """Take a step with Nesterov's momentum."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_gradient)
    return stepped(formulas.nesterov, weight, grad, [mom], step, momentum)


@op("_adamw_update", **_facts("mean", "var"))
def adamw_update(
    weight: Tensor,
    grad: Tensor,
    mean: Tensor,
    var: Tensor,
    rescale_grad: Tensor,
    *,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    eta: float,
    clip_gradient: float = -1.0,
) -> Tensor:
    """Take an Adam step with the weight decay apart from the gradient. ``eta`` scales both."""
    step = Hyperparameters(lr, wd, float(rescale_grad), clip_gradient)
    return adamw_stepped(weight, grad, [mean, var], step, Moments(beta1, beta2, epsilon), eta)


@op("lamb_update_phase1", **_facts("mean", "var"))
def lamb_update_phase1(
    weight: Tensor,
    grad: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    t: int,
    bias_correction: bool = True,
    wd: float,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> Tensor:
    """Return the direction of a LAMB step, and update the moments."""
    settings = (
        Hyperparameters(0, wd, rescale_grad, clip_gradient),
        Moments(beta1, beta2, epsilon),
        t if bias_correction else None,
    )
    return formulas.lamb_direction(weight, grad, writable(mean), writable(var), *settings)


@op("lamb_update_phase2", **_facts())
def lamb_update_phase2(
    weight: Tensor,
    g: Tensor,
    r1: Tensor,
    r2: Tensor,
    *,
    lr: float,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
) -> Tensor:
    """Move along ``g`` by ``lr`` times the ratio of the weight's norm ``r1`` to the norm ``r2`` of ``g``."""
    return stepped(formulas.lamb_move, weight, g, [], r1, r2, lr, lower_bound, upper_bound)


@op("mp_sgd_update", **_facts("weight32"))
def mp_sgd_update(
    weight: Tensor,
    grad: Tensor,
    weight32: Tensor,
    *,
    lr: float,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """``sgd_update`` on a float32 copy of the weight."""
    return stepped(
        formulas.sgd, weight, grad, [], Hyperparameters(lr, wd, rescale_grad, clip_gradient), master=weight32
    )


@op("mp_sgd_mom_update", **_facts("mom", "weight32"))
def mp_sgd_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: Tensor,
    weight32: Tensor,
    *,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """``sgd_mom_update`` on a float32 copy of the weight."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_gradient)
    return stepped(formulas.sgd_momentum, weight, grad, [mom], step, momentum, master=weight32)


@op("mp_nag_mom_update", **_facts("mom", "weight32"))
def mp_nag_mom_update(
    weight: Tensor,
    grad: Tensor,
    mom: Tensor,
    weight32: Tensor,
    *,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> Tensor:
    """``nag_mom_update`` on a float32 copy of the weight."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_gradient)
    return stepped(formulas.nesterov, weight, grad, [mom], step, momentum, master=weight32)


@op("_mp_adamw_update", **_facts("mean", "var", "weight32"))
def mp_adamw_update(
    weight: Tensor,
    grad: Tensor,
    mean: Tensor,
    var: Tensor,
    weight32: Tensor,
    rescale_grad: Tensor,
    *,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    eta: float,
    clip_gradient: float = -1.0,
) -> Tensor:
    """``_adamw_update`` on a float32 copy of the weight."""
    step = Hyperparameters(lr, wd, float(rescale_grad), clip_gradient)
    return adamw_stepped(weight, grad, [mean, var], step, Moments(beta1, beta2, epsilon), eta, weight32)


@op("mp_lamb_update_phase1", **_facts("mean", "var"))
def mp_lamb_update_phase1(
    weight: Tensor,
    grad: Tensor,
    mean: Tensor,
    var: Tensor,
    weight32: Tensor,
    *,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-6,
    t: int,
    bias_correction: bool = True,
    wd: float,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> Tensor:
    """``lamb_update_phase1`` on a float32 copy of the weight."""
    settings = (
        Hyperparameters(0, wd, rescale_grad, clip_gradient),
        Moments(beta1, beta2, epsilon),
        t if bias_correction else None,
    )
    return formulas.lamb_direction(weight32, grad.float(), writable(mean), writable(var), *settings)


@op("mp_lamb_update_phase2", **_facts("weight32"))
def mp_lamb_update_phase2(
    weight: Tensor,
    g: Tensor,
    r1: Tensor,
    r2: Tensor,
    weight32: Tensor,
    *,
    lr: float,
    lower_bound: float = -1.0,
    upper_bound: float = -1.0,
) -> Tensor:
    """``lamb_update_phase2`` on a float32 copy of the weight."""
    return stepped(formulas.lamb_move, weight, g, [], r1, r2, lr, lower_bound, upper_bound, master=weight32)


@op("adam_update", aliases=["_sparse_adam_update"], **_facts("mean", "var"))
def adam_update(
    weight: Tensor,
    grad: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    lr: float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    lazy_update: bool = True,
) -> Tensor:
    """Take an Adam step. Correcting ``lr`` for the bias of the moments is up to the caller."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_gradient)
    return stepped(formulas.adam, weight, grad, [mean, var], step, Moments(beta1, beta2, epsilon))


@op("ftml_update", **_facts("d", "v", "z"))
def ftml_update(
    weight: Tensor,
    grad: Tensor,
    d: Tensor,
    v: Tensor,
    z: Tensor,
    *,
    lr: float,
    beta1: float = 0.6,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    t: int,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_grad: float = -1.0,
) -> Tensor:
    """Take step number ``t`` of Follow the Moving Leader."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_grad)
    return stepped(formulas.ftml, weight, grad, [d, v, z], step, Moments(beta1, beta2, epsilon), t)


@op("ftrl_update", aliases=["_sparse_ftrl_update"], **_facts("z", "n"))
def ftrl_update(
    weight: Tensor,
    grad: Tensor,
    z: Tensor,
    n: Tensor,
    *,
    lr: float,
    lamda1: float = 0.01,
    beta: float = 1.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> Tensor:
    """Take a step of Follow the Regularized Leader, with the L1 penalty ``lamda1``."""
    return stepped(
        formulas.ftrl, weight, grad, [z, n], Hyperparameters(lr, wd, rescale_grad, clip_gradient), lamda1, beta
    )


@op("rmsprop_update", **_facts("n"))
def rmsprop_update(
    weight: Tensor,
    grad: Tensor,
    n: Tensor,
    *,
    lr: float,
    gamma1: float = 0.95,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    clip_weights: float = -1.0,
) -> Tensor:
    """Take a step divided by the root of the gradient's running mean square."""
    step = Hyperparameters(lr, wd, rescale_grad, clip_gradient)
    return stepped(formulas.rmsprop, weight, grad, [n], step, gamma1, epsilon, clip_weights)


@op("rmspropalex_update", **_facts("n", "g", "delta"))
def rmspropalex_update(
    weight: Tensor,
    grad: Tensor,
    n: Tensor,
    g: Tensor,
    delta: Tensor,
    *,
    lr: float,
    gamma1: float = 0.95,
    gamma2: float = 0.9,
    epsilon: float = 1e-8,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    clip_weights: float = -1.0,
) -> Tensor:
    """Take a step divided by the gradient's running standard deviation, with momentum ``gamma2``."""
    settings = Hyperparameters(lr, wd, rescale_grad, clip_gradient), gamma1, gamma2, epsilon, clip_weights
    return stepped(formulas.centered_rmsprop, weight, grad, [n, g, delta], *settings)


@op("signsgd_update", **_facts())
def signsgd_update(
    weight: Tensor, grad: Tensor, *, lr: float, wd: float = 0.0, rescale_grad: float = 1.0, clip_gradient: float = -1.0
) -> Tensor:
    """Take a step against the sign of the gradient."""
    return stepped(formulas.sign_sgd, weight, grad, [], Hyperparameters(lr, wd, rescale_grad, clip_gradient))


@op("signum_update", **_facts("mom"))
def signum_update(
    weight: Tensor,
    grad: Tensor,
    mom: Tensor,
    *,
    lr: float,
    momentum: float = 0.0,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    wd_lh: float = 0.0,
) -> Tensor:
    """Take a step along the sign of the momentum. ``wd_lh`` is a decay that bypasses the momentum."""
    return stepped(
        formulas.signum, weight, grad, [mom], Hyperparameters(lr, wd, rescale_grad, clip_gradient), momentum, wd_lh
    )


@op("_sparse_adagrad_update", **_facts("history"))
def sparse_adagrad_update(
    weight: Tensor,
    grad: Tensor,
    history: Tensor,
    *,
    lr: float,
    epsilon: float = 1e-7,
    wd: float = 0.0,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
) -> Tensor:
    """Take a step divided by the root of the sum of all squared gradients so far."""
    return stepped(
        formulas.adagrad, weight, grad, [history], Hyperparameters(lr, wd, rescale_grad, clip_gradient), epsilon
    )


def _shapes_by_row(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.same("weight", "grad")
    weight = shapes.ranked("weight", 2)
    shapes.unify("history", (weight[0], 1)[: len(shapes["history"] or weight)])
    return weight


@op("_contrib_group_adagrad_update", **_facts("history", shape=_shapes_by_row))
def contrib_group_adagrad_update(
    weight: Tensor,
    grad: Tensor,
    history: Tensor,
    *,
    lr: float,
    rescale_grad: float = 1.0,
    clip_gradient: float = -1.0,
    epsilon: float = 1e-5,
) -> Tensor:
    """Take an AdaGrad step with one accumulator for each row."""
    step = Hyperparameters(lr, 0, rescale_grad, clip_gradient)
    return stepped(formulas.group_adagrad, weight, grad, [history], step, epsilon)
