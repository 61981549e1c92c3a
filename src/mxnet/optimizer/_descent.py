"""Gradient descent, and the variants that change its momentum or its rate."""

import math
from collections.abc import Sequence
from typing import Any, Unpack

from mxnet.ndarray.ndarray import NDArray
from mxnet.optimizer._base import CommonOptions, Options, OtherOptions, Stock, aggregation_size, register
from mxnet.optimizer._rows import Reach, as_dense, has_sparse
from reglue.core import random
from reglue.core.checks import one_of
from reglue.core.devices import CPU, Context
from reglue.ops import formulas
from reglue.ops.formulas import Hyperparameters, Tensors

__all__ = ["DCASGD", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "Signum", "ccSGD"]


class _Momentum(Stock):
    """Keeps a velocity, unless the momentum is 0."""

    _master_position = 1
    _formula = staticmethod(formulas.sgd_momentum)

    def __init__(self, momentum: float = 0.0, **kwargs: Unpack[Options]) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return a velocity of zero, or None without momentum."""
        return self._zeros(weight) if self.momentum else None

    def _momentum_now(self) -> float:
        return self.momentum

    def _apply_all(self, step: Hyperparameters, t: int, *columns: Tensors) -> None:
        weights, grads, *velocities = columns
        if velocities:
            self._formula(weights, grads, velocities[0], step, float(self._momentum_now()))
        else:
            formulas.sgd(weights, grads, step)


@register
class SGD(_Momentum):
    """Stochastic gradient descent, with optional momentum.

    The velocity includes the rate, unlike PyTorch's, so the two differ once the rate changes::

        velocity = momentum * velocity - lr * (grad + wd * weight)
        weight += velocity

    Args:
        momentum: The share of the velocity that is kept from one step to the next.
        lazy_update: With a row-sparse gradient, change only the rows that it holds. The others then get no decay and no
            momentum.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.SGD(learning_rate=0.1, momentum=0.9))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.8 1.4]
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Unpack[Options]) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.aggregate_num = lazy_update, aggregation_size(4)


@register
class ccSGD(SGD):
    """An old name of ``SGD``."""


@register
class NAG(_Momentum):
    """Gradient descent with Nesterov's momentum.

    Without weight decay, a step is::

        velocity = momentum * velocity - lr * grad
        weight += momentum * velocity - lr * grad

    Args:
        momentum: The share of the velocity that is kept from one step to the next.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.NAG(learning_rate=0.1, momentum=0.5))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.7 1.6]
    """

    _formula = staticmethod(formulas.nesterov)


@register
class LARS(_Momentum):
    """``SGD`` for large batches, with a rate for each layer.

    The rate is multiplied by ``eta * norm(weight) / (norm(grad) + wd * norm(weight) + eps)``, unless one of the norms
    is 0. Parameters whose names in ``param_idx2name`` end in "bias", "gamma" or "beta" keep the plain rate. A Trainer
    does not give those names.

    Args:
        momentum: The share of the velocity that is kept from one step to the next.
        lazy_update: With a row-sparse gradient, change only the rows that it holds. The others then get no decay and no
            momentum.
        eta: The trust coefficient.
        eps: Keeps the quotient finite.
        momentum_correction: Rescale the velocity when the rate changes.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.LARS(learning_rate=1, eta=0.1))
        >>> weight = nd.array([3, 4])
        >>> update(0, nd.array([0, 2]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [3.  3.5]
    """

    _decayed = ("_weight",)
    _whole_model = False

    def __init__(
        self,
        momentum: float = 0.0,
        lazy_update: bool = True,
        eta: float = 0.001,
        eps: float = 0,
        momentum_correction: bool = True,
        **kwargs: Unpack[Options],
    ) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.aggregate_num = lazy_update, aggregation_size(4)
        self.eta, self.eps, self.momentum_correction = eta, eps, momentum_correction
        self.last_lr: Any = None
        self.cur_lr: Any = None

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        rate = self.learning_rate
        self.last_lr, self.cur_lr = rate if self.cur_lr is None else self.cur_lr, rate
        return super()._get_lrs(indices)

    def _momentum_now(self) -> float:
        return self.momentum * (self.cur_lr / self.last_lr if self.momentum_correction and self.last_lr else 1)

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "rows by norms" if self.lazy_update else "all"

    def _rate(self, index: Any, row: Tensors, lr: float, wd: float) -> float:
        if str(self.idx2name.get(index, index)).endswith(("gamma", "beta", "bias")):
            return lr
        weight, grad = map(formulas.sum_of_squares, row[:2])
        return lr * float(formulas.lars_trust(weight, grad, wd, self.eta, self.eps, self.rescale_grad))


class _LBSGDOptions(CommonOptions, total=False):
    learning_rate: float | None


@register
class LBSGD(_Momentum):
    """``SGD`` for large batches: it averages several gradients for each step, and warms the rate up.

    Args:
        momentum: The share of the velocity that is kept from one step to the next.
        multi_precision: Update half-precision weights through a float32 copy.
        warmup_strategy: The curve on which the rate rises to ``batch_scale`` times itself: "linear", "power2" or
            "sqrt". With "lars", it is scaled by each layer's norms instead.
        warmup_epochs: The length of the warm-up.
        batch_scale: How many gradients make one step.
        updates_per_epoch: The number of gradients in an epoch.
        begin_epoch: The epoch to start from, when resuming.
        num_epochs: It has no effect on the updates.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.LBSGD(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.8 1.4]
    """

    _whole_model = False
    _POWERS = {"linear": 1, "power2": 2, "sqrt": 0.5}

    def __init__(
        self,
        momentum: float = 0.0,
        multi_precision: bool = False,
        warmup_strategy: str = "linear",
        warmup_epochs: int = 5,
        batch_scale: int = 1,
        updates_per_epoch: int = 32,
        begin_epoch: int = 0,
        num_epochs: int = 60,
        **kwargs: Unpack[_LBSGDOptions],
    ) -> None:
        super().__init__(momentum, multi_precision=multi_precision, **kwargs)
        one_of("warmup_strategy", warmup_strategy, (*self._POWERS, "lars"))
        self.warmup_strategy, self.warmup_epochs, self.num_epochs = warmup_strategy, warmup_epochs, num_epochs
        self.batch_scale, self.updates_per_epoch = batch_scale, updates_per_epoch
        self.init_updates = begin_epoch * updates_per_epoch
        self.cumgrads: dict[Any, dict[str, Any]] = {}

    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Add ``grad`` to the running sum, and take a step if the sum is complete."""
        if has_sparse(weight, grad, state):
            with as_dense("LBSGD", "all", weight, grad, state) as dense:
                LBSGD.update(self, index, *dense)
            return
        lr, wd = self._get_lr(index), self._get_wd(index)
        self._update_count(index)
        total = self.cumgrads.setdefault(index, {"cum_grad": 0, "num_cums": self.init_updates})
        total.update(cum_grad=grad + total["cum_grad"], num_cums=total["num_cums"] + 1)
        if total["num_cums"] % self.batch_scale == 0:
            row = self._tensors(index, weight, total["cum_grad"] / self.batch_scale, state)
            total["cum_grad"] = 0
            step = Hyperparameters(
                lr * self._boost(total["num_cums"], row, wd), wd, self.rescale_grad, self.clip_gradient or -1
            )
            self._apply_all(step, total["num_cums"], *([tensor] for tensor in row))

    def _boost(self, count: int, row: Tensors, wd: float) -> float:
        if self.warmup_strategy == "lars":
            weight, grad = (float(formulas.sum_of_squares(tensor)) for tensor in row[:2])
            return min(max(math.sqrt(weight / (grad + wd * weight + 1e-18)), 0.01), 100)
        length = self.warmup_epochs * self.updates_per_epoch
        done = count / length if count < length else 1
        return 1 + (self.batch_scale - 1) * math.pow(done, self._POWERS[self.warmup_strategy])


@register
class Signum(Stock):
    """Step by the sign of the momentum, so that every element moves equally far.

    A step is::

        velocity = momentum * velocity - (1 - momentum) * (grad + wd * weight)
        weight = (1 - lr * wd_lh) * weight + lr * sign(velocity)

    Args:
        learning_rate: The rate, ``lr``.
        momentum: The share of the velocity that is kept. With 0, this is signSGD, and ``wd`` acts as ``wd_lh`` does.
        wd_lh: A weight decay that bypasses the momentum.
        **kwargs: The arguments of ``Optimizer``, such as ``wd``, ``clip_gradient`` and ``lr_scheduler``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.Signum(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.9 1.1]
    """

    def __init__(
        self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Unpack[OtherOptions]
    ) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return a velocity of zero, or None without momentum."""
        return self._zeros(weight) if self.momentum else None

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, *velocity = row
        if velocity:
            formulas.signum(weight, grad, velocity[0], step, self.momentum, self.wd_lh)
        else:
            formulas.sign_sgd(weight, grad, step._replace(wd=step.wd + self.wd_lh))


@register
class DCASGD(Stock):
    """``SGD`` that compensates for late gradients, in asynchronous training.

    It adds ``lamda * grad ** 2 * (weight - previous_weight)`` to the gradient.

    Args:
        momentum: The share of the velocity that is kept from one step to the next.
        lamda: The strength of the compensation.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01), ``wd`` and ``clip_gradient``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.DCASGD(learning_rate=0.1))
        >>> weight = nd.array([1, 1])
        >>> update(0, nd.array([2, -4]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [0.8 1.4]
    """

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Unpack[Options]) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return the velocity, or None without momentum, and a copy of the weight."""
        return self._zeros(weight) if self.momentum else None, weight.copy()

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad, *velocity, previous = row
        grad = step.gradient(grad)
        grad.addcmul_(grad.square(), weight - previous, value=self.lamda)
        previous.copy_(weight)
        if velocity:
            formulas.sgd_momentum([weight], [grad], velocity, Hyperparameters(step.lr, step.wd), self.momentum)
        else:
            formulas.sgd([weight], [grad], Hyperparameters(step.lr, step.wd))


@register
class SGLD(Stock):
    """Stochastic gradient Langevin dynamics, which samples from a posterior.

    A step is ``weight += -lr / 2 * (grad + wd * weight) + normal(0, sqrt(lr))``.

    Args:
        rescale_grad: As for ``Optimizer``.
        param_idx2name: As for ``Optimizer``.
        wd: The weight decay, which stands for a normal prior.
        clip_gradient: As for ``Optimizer``.
        learning_rate: The rate, ``lr``, which is also the variance of the noise.
        lr_scheduler: As for ``Optimizer``.
        sym: As for ``Optimizer``.
        begin_num_update: As for ``Optimizer``.
        multi_precision: As for ``Optimizer``.
        param_dict: As for ``Optimizer``.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.SGLD(learning_rate=0.25))
        >>> weight = nd.zeros(10000)
        >>> update(0, nd.zeros(10000), weight)
        >>> round(float(weight.asnumpy().std()), 1)
        0.5
    """

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad = row
        formulas.sgd([weight], [grad], step._replace(lr=step.lr / 2))
        stream = random.generator(Context("gpu", weight.device.index) if weight.is_cuda else CPU)
        weight.add_(weight.new_empty(weight.shape).normal_(0, math.sqrt(step.lr), generator=stream))
