"""Gradient descent, and the variants that change its momentum or its rate."""

import math
from collections.abc import Sequence
from typing import Any

from mxnet.optimizer._base import Stock, aggregation_size, register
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

    def __init__(self, momentum: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = momentum

    def create_state(self, index: Any, weight: Any) -> Any:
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
    """Stochastic gradient descent: ``velocity = momentum * velocity - lr * (grad + wd * weight)``.

    With ``lazy_update``, a row-sparse gradient changes only the rows that it holds.
    """

    def __init__(self, momentum: float = 0.0, lazy_update: bool = True, **kwargs: Any) -> None:
        super().__init__(momentum, **kwargs)
        self.lazy_update, self.aggregate_num = lazy_update, aggregation_size(4)


@register
class ccSGD(SGD):
    """An old name of ``SGD``."""


@register
class NAG(_Momentum):
    """Gradient descent with Nesterov's momentum."""

    _formula = staticmethod(formulas.nesterov)


@register
class LARS(_Momentum):
    """SGD in which each layer's rate is scaled by ``eta`` times its weight's norm over its gradient's.

    Biases, gammas and betas keep the plain rate. ``momentum_correction`` rescales the velocity when the rate changes.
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
        **kwargs: Any,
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


@register
class LBSGD(_Momentum):
    """SGD for large batches: it averages ``batch_scale`` gradients, and warms the rate up to as many times itself.

    ``warmup_strategy`` is the curve of the warm-up, or ``lars`` to scale by each layer's norms instead.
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
        **kwargs: Any,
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
    """Steps by the sign of the momentum, or of the gradient. ``wd_lh`` is a decay that bypasses the momentum."""

    def __init__(self, learning_rate: float = 0.01, momentum: float = 0.9, wd_lh: float = 0.0, **kwargs: Any) -> None:
        super().__init__(learning_rate=learning_rate, **kwargs)
        self.momentum, self.wd_lh = momentum, wd_lh

    def create_state(self, index: Any, weight: Any) -> Any:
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
    """SGD that makes up for a late gradient, by ``lamda`` times its square times the weight's last move."""

    def __init__(self, momentum: float = 0.0, lamda: float = 0.04, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum, self.lamda = momentum, lamda

    def create_state(self, index: Any, weight: Any) -> Any:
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
    """Langevin dynamics: half a step of SGD, plus normal noise whose variance is the rate."""

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        weight, grad = row
        formulas.sgd([weight], [grad], step._replace(lr=step.lr / 2))
        stream = random.generator(Context("gpu", weight.device.index) if weight.is_cuda else CPU)
        weight.add_(weight.new_empty(weight.shape).normal_(0, math.sqrt(step.lr), generator=stream))
