"""Optimizers that give each element its own rate."""

import math
from typing import Any

from mxnet.optimizer._base import Stock, aggregation_size, register
from mxnet.optimizer._rows import Reach
from reglue.ops import formulas
from reglue.ops.formulas import Hyperparameters, Moments, Tensors

__all__ = ["FTML", "LAMB", "AdaDelta", "AdaGrad", "Adam", "Adamax", "Ftrl", "Nadam", "RMSProp"]


class _TwoMoments(Stock):
    _state_count = 2

    def __init__(self, beta1: float, beta2: float, epsilon: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _moments(self) -> Moments:
        return Moments(self.beta1, self.beta2, self.epsilon)


@register
class Adam(_TwoMoments):
    """Steps by the gradient's running mean over the root of its running mean square, plus ``epsilon``.

    The bias of both is corrected through the rate. With ``lazy_update``, a row-sparse gradient changes only its rows.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lazy_update = lazy_update

    def _apply_all(self, step: Hyperparameters, t: int, *columns: Tensors) -> None:
        weights, grads, means, variances = columns
        lr = step.lr * math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        formulas.adam(weights, grads, means, variances, Hyperparameters(lr, *step[1:]), self._moments())


@register
class Adamax(Stock):
    """Adam with a decaying maximum of the gradient's size as the denominator."""

    _state_count = 2

    def __init__(self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, mean, peak = row
        formulas.adamax(weight, grad, mean, peak, step, Moments(self.beta1, self.beta2, 0), t)


@register
class Nadam(_TwoMoments):
    """Adam with Nesterov's momentum, which rises at the pace ``schedule_decay``."""

    _whole_model = False  # MXNet advances m_schedule once for each parameter, not once for each step

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.schedule_decay, self.m_schedule = schedule_decay, 1.0

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, mean, var = row
        now, ahead = (self.beta1 * (1 - 0.96 ** (time * self.schedule_decay) / 2) for time in (t, t + 1))
        self.m_schedule *= now
        grad, moments = step.gradient(grad, weight), self._moments()
        moments.accumulate(mean, var, grad)
        grad.mul_((1 - now) / (1 - self.m_schedule)).add_(mean, alpha=ahead / (1 - self.m_schedule * ahead))
        weight.addcdiv_(grad, moments.root(var, t), value=-step.lr)


@register
class LAMB(_TwoMoments):
    """Adam in which each layer's step is scaled to the norm of its weight, kept within the two bounds."""

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lower_bound, self.upper_bound, self.bias_correction = lower_bound, upper_bound, bias_correction
        self.aggregate_num = max(aggregation_size(45), 1)

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, mean, var = row
        bounds = self.lower_bound or -1, self.upper_bound or -1
        formulas.lamb(weight, grad, mean, var, step, self._moments(), t if self.bias_correction else None, *bounds)


@register
class FTML(_TwoMoments):
    """Follow the Moving Leader."""

    _state_count = 3

    def __init__(self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Any) -> None:
        super().__init__(beta1, beta2, epsilon, **kwargs)

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, d, v, z = row
        formulas.ftml(weight, grad, d, v, z, step, self._moments(), t)


@register
class AdaGrad(Stock):
    """Divides each step by the root of ``eps`` plus the sum of all squared gradients so far."""

    def __init__(self, eps: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: Any) -> Any:
        """Return a sum of zero."""
        return self._zeros(weight)

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "all" if self._get_wd(index) else "rows"

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, history = row
        formulas.adagrad(weight, grad, history, step, self.float_stable_eps)


@register
class AdaDelta(Stock):
    """Scales the gradient by the size of recent steps over that of recent gradients. It has no use for a rate."""

    _state_count = 2

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, grads, moves = row
        formulas.adadelta(weight, grad, grads, moves, step, self.rho, self.epsilon)


@register
class RMSProp(Stock):
    """Divides each step by the root of the gradient's mean square, which decays by ``gamma1``.

    ``centered`` uses the variance instead, and adds the momentum ``gamma2``.
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: Any) -> Any:
        """Return the mean square, and if centered the mean and the velocity, all zero."""
        return tuple(self._zeros(weight) for _ in range(3 if self.centered else 1))

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, n, *rest = row
        limits = self.epsilon, self.clip_weights or -1
        if self.centered:
            formulas.centered_rmsprop(weight, grad, n, rest[0], rest[1], step, self.gamma1, self.gamma2, *limits)
        else:
            formulas.rmsprop(weight, grad, n, step, self.gamma1, *limits)


@register
class Ftrl(Stock):
    """Follow the Regularized Leader. The L1 penalty ``lamda1`` holds weights at exactly zero."""

    _state_count = 2

    def __init__(self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.lr, self.beta = lamda1, learning_rate, beta

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "rows" if weight.stype == "row_sparse" else "all"

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, z, n = row
        formulas.ftrl(weight, grad, z, n, step, self.lamda1, self.beta)
