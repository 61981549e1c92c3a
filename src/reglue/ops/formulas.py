"""The arithmetic of the optimizers, shared by the update operators and by ``mx.optimizer``.

Each formula changes weights and states in place and leaves gradients alone. Those that take lists update all the
parameters in a few kernel launches, and need one dtype and one device throughout.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.core.dtypes import number_as_tensor
from reglue.core.torch_private import add_each_, copy_each_, fused_adam_, fused_sgd_, multiply_each, multiply_each_

Tensors = list[Tensor]
_MOST_AT_ONCE = 2**20  # elements of scaled gradients, which then stay in the cache until they are used


class Hyperparameters(NamedTuple):
    """The settings that every formula has. A negative ``clip`` turns clipping off."""

    lr: float
    wd: float = 0.0
    rescale: float = 1.0
    clip: float = -1.0

    def gradient(self, grad: Tensor, decaying: Tensor | None = None) -> Tensor:
        """Rescale, add the decay of a weight if one is given, then clip. The result is new."""
        result = grad * self.rescale
        if decaying is not None and self.wd:
            result.add_(decaying, alpha=self.wd)
        return limit(result, self.clip)


def limit(values: Tensor, bound: float) -> Tensor:
    return values.clamp_(-bound, bound) if bound >= 0 else values


def _scaled(grads: Tensors, step: Hyperparameters) -> tuple[Tensors, float]:
    """Gradients and a factor still to be applied to them, which saves a pass when nothing is clipped."""
    return (grads, step.rescale) if step.clip < 0 else ([step.gradient(grad) for grad in grads], 1.0)


def _times(tensors: Tensors, number: float) -> Tensors:
    if not (number and tensors[0].is_cpu and tensors[0].dtype is torch.float32):
        return list(multiply_each(tensors, number))
    return list(map(number_as_tensor(number).mul, tensors))


def _fused(kernel: Callable[..., None], columns: Sequence[Tensors], *more: Any, **settings: Any) -> None:
    """torch's fused kernels walk through memory without a look at the strides. The gradients are the second column."""
    if all(map(Tensor.is_contiguous, chain.from_iterable(columns))):
        kernel(*columns, *more, **settings)
        return
    packed = [[tensor.contiguous() for tensor in column] for column in columns]
    kernel(*packed, *more, **settings)
    for position in (0, *range(2, len(columns))):
        copy_each_(columns[position], packed[position])


def sgd(weights: Tensors, grads: Tensors, step: Hyperparameters) -> None:
    grads, scale = _scaled(grads, step)
    if step.wd:
        multiply_each_(weights, 1 - step.lr * step.wd)
    add_each_(weights, grads, alpha=-step.lr * scale)


def sgd_momentum(weights: Tensors, grads: Tensors, velocities: Tensors, step: Hyperparameters, momentum: float) -> None:
    grads, scale = _scaled(grads, step)
    if (
        fused_sgd_
        and momentum
        and abs(step.lr * scale) > 1e-9
        and weights[0].dtype is torch.float32
        and weights[0].is_cpu
    ):
        # One pass. MXNet's velocity includes the rate, so the rate goes in as torch's ``1 - dampening``.
        _fused(
            fused_sgd_, (weights, grads, velocities), weight_decay=step.wd / scale, momentum=momentum, lr=-1.0,
            dampening=1 + step.lr * scale, nesterov=False, maximize=False, is_first_step=False,
        )  # fmt: skip
        return
    multiply_each_(velocities, momentum)
    if step.wd:
        add_each_(velocities, weights, alpha=-step.lr * step.wd)
    add_each_(velocities, grads, alpha=-step.lr * scale)
    add_each_(weights, velocities)


def nesterov(weights: Tensors, grads: Tensors, velocities: Tensors, step: Hyperparameters, momentum: float) -> None:
    grads, scale = _scaled(grads, step)
    descent = multiply_each(grads, -step.lr * scale)
    if step.wd:
        add_each_(descent, weights, alpha=-step.lr * step.wd)
    multiply_each_(velocities, momentum)
    add_each_(velocities, descent)
    add_each_(descent, velocities, alpha=momentum)
    add_each_(weights, descent)
    if step.wd:  # MXNet, which updates in place, decays the velocity by the weight after its step
        add_each_(velocities, descent, alpha=-step.lr * step.wd)


class Moments(NamedTuple):
    """How Adam and its relatives average the gradient and its square."""

    beta1: float
    beta2: float
    epsilon: float

    def accumulate(self, mean: Tensor, var: Tensor, grad: Tensor) -> None:
        mean.lerp_(grad, 1 - self.beta1)
        self.accumulate_square(var, grad)

    def accumulate_square(self, var: Tensor, grad: Tensor) -> None:
        _average_square(var, grad, self.beta2)

    def root(self, var: Tensor, t: int | None = None) -> Tensor:
        """The denominator, corrected for its bias at update ``t`` if that is given."""
        return (var if t is None else var / (1 - self.beta2**t)).sqrt().add_(self.epsilon)


def _average_square(average: Tensor, values: Tensor, keep: float) -> Tensor:
    return average.mul_(keep).addcmul_(values, values, value=1 - keep)


@functools.cache
def _late_step(device: torch.device) -> Tensor:
    return torch.tensor(1e30, dtype=torch.float32, device=device)


def adam(
    weights: Tensors, grads: Tensors, means: Tensors, variances: Tensors, step: Hyperparameters, moments: Moments
) -> None:
    """The caller corrects ``step.lr`` for bias, so epsilon is added to the uncorrected root."""
    if fused_adam_ is None:
        for weight, grad, mean, var in zip(weights, grads, means, variances):
            moments.accumulate(mean, var, step.gradient(grad, weight))
            weight.addcdiv_(mean, moments.root(var), value=-step.lr)
        return
    if len(weights) > 1 and weights[0].is_cpu and sum(map(Tensor.numel, weights)) > _MOST_AT_ONCE:
        half = len(weights) // 2
        for part in (slice(half), slice(half, None)):
            adam(weights[part], grads[part], means[part], variances[part], step, moments)
        return
    decay = step.wd
    if step.clip >= 0:
        grads, decay = [step.gradient(grad, weight) for grad, weight in zip(grads, weights)], 0.0
    elif step.rescale != 1:
        grads = _times(grads, step.rescale)
    # A huge step count turns off torch's own bias correction, which would also scale epsilon.
    late = [_late_step(weights[0].device)] * len(weights)
    _fused(
        fused_adam_, (weights, grads, means, variances), [], late, lr=step.lr, beta1=moments.beta1,
        beta2=moments.beta2, weight_decay=decay, eps=moments.epsilon, amsgrad=False, maximize=False,
    )  # fmt: skip


def adamw(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, step: Hyperparameters, moments: Moments, eta: float
) -> None:
    weight.mul_(1 - eta * step.wd)
    adam([weight], [grad], [mean], [var], step._replace(lr=eta * step.lr, wd=0.0), moments)


def adamax(
    weight: Tensor, grad: Tensor, mean: Tensor, peak: Tensor, step: Hyperparameters, moments: Moments, t: int
) -> None:
    grad = step.gradient(grad, weight)
    mean.lerp_(grad, 1 - moments.beta1)
    peak.mul_(moments.beta2).clamp_min_(grad.abs_())
    weight.addcdiv_(mean, peak, value=-step.lr / (1 - moments.beta1**t))


def ftml(
    weight: Tensor, grad: Tensor, d: Tensor, v: Tensor, z: Tensor, step: Hyperparameters, moments: Moments, t: int
) -> None:
    grad = step.gradient(grad, weight)
    moments.accumulate(z, v, grad)
    new_d = moments.root(v, t).mul_(1 - moments.beta1**t).div_(step.lr)
    z.addcmul_(new_d.sub(d, alpha=moments.beta1), weight, value=-1)
    d.copy_(new_d)
    weight.copy_(-z / d)


def lamb_direction(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, step: Hyperparameters, moments: Moments, t: int | None
) -> Tensor:
    moments.accumulate(mean, var, step.gradient(grad))
    corrected = mean if t is None else mean / (1 - moments.beta1**t)
    return (corrected / moments.root(var, t)).add_(weight, alpha=step.wd)


def lamb_move(weight: Tensor, direction: Tensor, r1: Tensor, r2: Tensor, lr: float, low: float, high: float) -> None:
    """Step by the ratio of the weight's norm ``r1``, within its bounds, to the direction's norm ``r2``."""
    r1 = r1.clamp_min(low) if low >= 0 else r1
    r1 = r1.clamp_max(high) if high >= 0 else r1
    trust = torch.where((r1 == 0) | (r2 == 0), 1, r1 / r2)
    weight.sub_(direction * trust.reshape(()), alpha=lr)


def lamb(
    weight: Tensor, grad: Tensor, mean: Tensor, var: Tensor, step: Hyperparameters, moments: Moments, t: int | None,
    low: float, high: float,
) -> None:  # fmt: skip
    direction = lamb_direction(weight, grad, mean, var, step, moments, t)
    lamb_move(weight, direction, sum_of_squares(weight).sqrt(), sum_of_squares(direction).sqrt(), step.lr, low, high)


def sum_of_squares(values: Tensor) -> Tensor:
    return values.float().square().sum()


def lars_trust(
    weight_squares: Tensor, grad_squares: Tensor, wd: Tensor | float, eta: float, eps: float, rescale: float
) -> Tensor:
    norm = weight_squares.sqrt()
    trust = eta * norm / (grad_squares.sqrt() * rescale + wd * norm + eps)
    return torch.where((weight_squares > 0) & (grad_squares > 0), trust, 1)


def adagrad(weight: Tensor, grad: Tensor, history: Tensor, step: Hyperparameters, epsilon: float) -> None:
    grad = step.gradient(grad)
    history.addcmul_(grad, grad)
    weight.mul_(1 - step.lr * step.wd).addcdiv_(grad, (history + epsilon).sqrt_(), value=-step.lr)


def group_adagrad(weight: Tensor, grad: Tensor, history: Tensor, step: Hyperparameters, epsilon: float) -> None:
    grad, history = step.gradient(grad), history.view(-1, 1)
    history.add_(grad.square().mean(1, keepdim=True))
    weight.addcdiv_(grad, (history + epsilon).sqrt_(), value=-step.lr)


def adadelta(
    weight: Tensor, grad: Tensor, grads: Tensor, moves: Tensor, step: Hyperparameters, rho: float, eps: float
) -> None:
    grad = step.gradient(grad)
    move = grad.mul_((moves + eps).div_(_average_square(grads, grad, rho) + eps).sqrt_())
    _average_square(moves, move, rho)
    weight.mul_(1 - step.wd).sub_(move)


def rmsprop(
    weight: Tensor, grad: Tensor, n: Tensor, step: Hyperparameters, gamma: float, epsilon: float, bound: float
) -> None:
    grad = step.gradient(grad, weight)
    limit(weight.addcdiv_(grad, (_average_square(n, grad, gamma) + epsilon).sqrt_(), value=-step.lr), bound)


def centered_rmsprop(
    weight: Tensor, grad: Tensor, n: Tensor, mean: Tensor, velocity: Tensor, step: Hyperparameters,
    gamma: float, momentum: float, epsilon: float, bound: float,
) -> None:  # fmt: skip
    grad = step.gradient(grad, weight)
    variance = _average_square(n, grad, gamma) - mean.lerp_(grad, 1 - gamma).square()
    velocity.mul_(momentum).addcdiv_(grad, variance.add_(epsilon).sqrt_(), value=-step.lr)
    limit(weight.add_(velocity), bound)


def ftrl(weight: Tensor, grad: Tensor, z: Tensor, n: Tensor, step: Hyperparameters, l1: float, beta: float) -> None:
    grad, before = step.gradient(grad), n.sqrt()
    after = n.addcmul_(grad, grad).sqrt()
    z.add_(grad - (after - before) * weight / step.lr)
    weight.copy_((z.clamp(-l1, l1) - z) / ((beta + after) / step.lr + step.wd))


def sign_sgd(weight: Tensor, grad: Tensor, step: Hyperparameters) -> None:
    sgd([weight], [grad.sign()], Hyperparameters(step.lr, step.wd))  # the size of the gradient cannot matter


def signum(
    weight: Tensor, grad: Tensor, velocity: Tensor, step: Hyperparameters, momentum: float, decay: float
) -> None:
    velocity.lerp_(step.gradient(grad).add_(weight, alpha=step.wd).neg_(), 1 - momentum)
    weight.mul_(1 - step.lr * decay).add_(velocity.sign(), alpha=step.lr)
