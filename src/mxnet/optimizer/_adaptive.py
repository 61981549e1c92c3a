"""Optimizers that give each element its own rate."""

import math
from typing import Any, Unpack

from mxnet.ndarray.ndarray import NDArray
from mxnet.optimizer._base import Options, OtherOptions, Stock, aggregation_size, register
from mxnet.optimizer._rows import Reach
from reglue.ops import formulas
from reglue.ops.formulas import Hyperparameters, Moments, Tensors

__all__ = ["FTML", "LAMB", "AdaDelta", "AdaGrad", "Adam", "Adamax", "Ftrl", "Nadam", "RMSProp"]


class _TwoMoments(Stock):
    _state_count = 2

    def __init__(self, beta1: float, beta2: float, epsilon: float, **kwargs: Unpack[Options]) -> None:
        super().__init__(**kwargs)
        self.beta1, self.beta2, self.epsilon = beta1, beta2, epsilon

    def _moments(self) -> Moments:
        return Moments(self.beta1, self.beta2, self.epsilon)


@register
class Adam(_TwoMoments):
    """Step by the gradient's running mean over the root of its running mean square.

    ``wd * weight`` is added to the gradient before it is clipped, so this is not AdamW. Then::

        mean = beta1 * mean + (1 - beta1) * grad
        var = beta2 * var + (1 - beta2) * grad ** 2
        weight -= lr * sqrt(1 - beta2 ** t) / (1 - beta1 ** t) * mean / (sqrt(var) + epsilon)

    Args:
        learning_rate: The rate, ``lr``.
        beta1: The decay of the gradient's running mean.
        beta2: The decay of its running mean square.
        epsilon: Keeps the quotient finite.
        lazy_update: With a row-sparse gradient, change only the rows that it holds. The others then get no decay and no
            momentum.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.Adam(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.9 1.1]
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        lazy_update: bool = True,
        **kwargs: Unpack[OtherOptions],
    ) -> None:
        super().__init__(beta1, beta2, epsilon, learning_rate=learning_rate, **kwargs)
        self.lazy_update = lazy_update

    def _apply_all(self, step: Hyperparameters, t: int, *columns: Tensors) -> None:
        weights, grads, means, variances = columns
        lr = step.lr * math.sqrt(1 - self.beta2**t) / (1 - self.beta1**t)
        formulas.adam(weights, grads, means, variances, Hyperparameters(lr, *step[1:]), self._moments())


@register
class Adamax(Stock):
    """``Adam`` with a decaying maximum of the gradient's size as the denominator.

    It has no epsilon, so an element whose gradient has always been 0 becomes NaN. ``wd * weight`` is added to the
    gradient before it is clipped. Then::

        mean = beta1 * mean + (1 - beta1) * grad
        peak = maximum(beta2 * peak, abs(grad))
        weight -= lr / (1 - beta1 ** t) * mean / peak

    Args:
        learning_rate: The rate, ``lr``.
        beta1: The decay of the gradient's running mean.
        beta2: The decay of the maximum.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.Adamax(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.9 1.1]
    """

    _state_count = 2

    def __init__(
        self, learning_rate: float = 0.002, beta1: float = 0.9, beta2: float = 0.999, **kwargs: Unpack[OtherOptions]
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.beta1, self.beta2 = beta1, beta2

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, mean, peak = row
        formulas.adamax(weight, grad, mean, peak, step, Moments(self.beta1, self.beta2, 0), t)


@register
class Nadam(_TwoMoments):
    """``Adam`` with Nesterov's momentum.

    The momentum at update ``t`` is ``beta1 * (1 - 0.96 ** (t * schedule_decay) / 2)``. ``wd * weight`` is added to the
    gradient before it is clipped.

    Args:
        learning_rate: The rate, ``lr``.
        beta1: The decay of the gradient's running mean.
        beta2: The decay of its running mean square.
        epsilon: Keeps the quotient finite.
        schedule_decay: How fast the momentum rises to ``beta1``.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.Nadam(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.894 1.106]
    """

    _whole_model = False  # MXNet advances m_schedule once for each parameter, not once for each step

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        schedule_decay: float = 0.004,
        **kwargs: Unpack[OtherOptions],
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
    """``Adam`` for large batches: each layer's step is scaled to the norm of its weight.

    With ``mean`` and ``var`` as in ``Adam``, and a ratio of 1 if either norm is 0::

        direction = mean / (sqrt(var) + epsilon) + wd * weight
        weight -= lr * clip(norm(weight), lower_bound, upper_bound) / norm(direction) * direction

    Args:
        learning_rate: The rate, ``lr``.
        beta1: The decay of the gradient's running mean.
        beta2: The decay of its running mean square.
        epsilon: Keeps the quotient finite.
        lower_bound: The least that the norm of the weight counts as.
        upper_bound: The most that it counts as.
        bias_correction: Divide ``mean`` by ``1 - beta1 ** t`` and ``var`` by ``1 - beta2 ** t`` first.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.LAMB(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.9 1.1]
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-6,
        lower_bound: float | None = None,
        upper_bound: float | None = None,
        bias_correction: bool = True,
        **kwargs: Unpack[OtherOptions],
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
    """Follow the Moving Leader.

    ``wd * weight`` is added to the gradient before it is clipped. Then::

        var = beta2 * var + (1 - beta2) * grad ** 2
        previous, d = d, (1 - beta1 ** t) / lr * (sqrt(var / (1 - beta2 ** t)) + epsilon)
        z = beta1 * z + (1 - beta1) * grad - (d - beta1 * previous) * weight
        weight = -z / d

    Args:
        beta1: The decay of the gradient's running mean.
        beta2: The decay of its running mean square.
        epsilon: Keeps the quotient finite.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.FTML(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.9 1.1]
    """

    _state_count = 3

    def __init__(
        self, beta1: float = 0.6, beta2: float = 0.999, epsilon: float = 1e-8, **kwargs: Unpack[Options]
    ) -> None:
        super().__init__(beta1, beta2, epsilon, **kwargs)

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, d, v, z = row
        formulas.ftml(weight, grad, d, v, z, step, self._moments(), t)


@register
class AdaGrad(Stock):
    """Give each element a rate that falls with the sum of its squared gradients.

    A step is::

        history += grad ** 2
        weight -= lr * (grad / sqrt(history + eps) + wd * weight)

    Args:
        eps: Keeps the quotient finite.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.AdaGrad(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.9 1.1]
    """

    def __init__(self, eps: float = 1e-7, **kwargs: Unpack[Options]) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return a sum of zero."""
        return self._zeros(weight)

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "all" if self._get_wd(index) else "rows"

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, history = row
        formulas.adagrad(weight, grad, history, step, self.float_stable_eps)


@register
class AdaDelta(Stock):
    """Scale the gradient by the size of recent steps over that of recent gradients.

    The learning rate has no effect, and nor has a scheduler::

        grads = rho * grads + (1 - rho) * grad ** 2
        step = grad * sqrt((steps + epsilon) / (grads + epsilon))
        steps = rho * steps + (1 - rho) * step ** 2
        weight -= step + wd * weight

    Args:
        rho: The decay of both running means.
        epsilon: Keeps the quotient finite, and sets the size of the first steps.
        **kwargs: The arguments of ``Optimizer``, such as ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.AdaDelta())
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.99 1.01]
    """

    _state_count = 2

    def __init__(self, rho: float = 0.9, epsilon: float = 1e-5, **kwargs: Unpack[Options]) -> None:
        super().__init__(**kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, grads, moves = row
        formulas.adadelta(weight, grad, grads, moves, step, self.rho, self.epsilon)


@register
class RMSProp(Stock):
    """Divide each step by the root of the gradient's running mean square.

    ``wd * weight`` is added to the gradient before it is clipped. Then::

        square = gamma1 * square + (1 - gamma1) * grad ** 2
        weight -= lr * grad / sqrt(square + epsilon)

    Args:
        learning_rate: The rate, ``lr``.
        gamma1: The decay of the running means.
        gamma2: The momentum. It applies only if ``centered``.
        epsilon: Keeps the quotient finite.
        centered: Use the gradient's running variance in place of ``square``, and add momentum.
        clip_weights: Limit each element of the weight to this size after each step.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.RMSProp(learning_rate=0.1, gamma1=0.75))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.8 1.2]
    """

    def __init__(
        self,
        learning_rate: float = 0.001,
        gamma1: float = 0.9,
        gamma2: float = 0.9,
        epsilon: float = 1e-8,
        centered: bool = False,
        clip_weights: float | None = None,
        **kwargs: Unpack[OtherOptions],
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.gamma1, self.gamma2, self.epsilon = gamma1, gamma2, epsilon
        self.centered, self.clip_weights = centered, clip_weights

    def create_state(self, index: Any, weight: NDArray) -> Any:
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
    """Follow the Regularized Leader, whose L1 penalty holds weights at exactly zero.

    A step is::

        z += grad - (sqrt(n + grad ** 2) - sqrt(n)) * weight / lr
        n += grad ** 2
        weight = (clip(z, -lamda1, lamda1) - z) / ((beta + sqrt(n)) / lr + wd)

    Args:
        lamda1: The L1 penalty.
        learning_rate: The rate, ``lr``.
        beta: Damps the first steps.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.Ftrl(lamda1=3, learning_rate=1))
        >>> weight = nd.array([0, 0])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.  0.2]
    """

    _state_count = 2

    def __init__(
        self, lamda1: float = 0.01, learning_rate: float = 0.1, beta: float = 1, **kwargs: Unpack[OtherOptions]
    ) -> None:
        super().__init__(**kwargs)
        self.lamda1, self.lr, self.beta = lamda1, learning_rate, beta

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "rows" if weight.stype == "row_sparse" else "all"

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, z, n = row
        formulas.ftrl(weight, grad, z, n, step, self.lamda1, self.beta)
