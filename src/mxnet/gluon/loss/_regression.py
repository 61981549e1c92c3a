"""Losses for predicting numbers."""

import math
from types import ModuleType
from typing import Any, Unpack

from mxnet.gluon._types import BlockOptions
from mxnet.gluon.loss._base import StockLoss, _apply_weighting, _reshape_like


class L2Loss(StockLoss):
    """Half the squared error: ``(pred - label) ** 2 / 2``. For the mean squared error, pass ``weight=2``.

    Call it as ``loss(pred, label, sample_weight=None)``. ``label`` is reshaped like ``pred``. The result has the shape
    (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``.

    Args:
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.L2Loss()(nd.array([[1], [5]]), nd.array([0, 2])).asnumpy().tolist()
        [0.5, 4.5]
    """

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        squares = F.square(_reshape_like(F, label, pred) - pred)
        half = 0.5 if self._weight is None else self._weight / 2
        return F.mean(_apply_weighting(F, squares, half, sample_weight), axis=self._batch_axis, exclude=True)


class L1Loss(StockLoss):
    """The absolute error: ``abs(pred - label)``.

    Call it as ``loss(pred, label, sample_weight=None)``. ``label`` is reshaped like ``pred``. The result has the shape
    (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``.

    Args:
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.L1Loss()(nd.array([[1, 5]]), nd.array([[0, 2]])).asnumpy().tolist()
        [2.0]
    """

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._mean_per_sample(F, F.abs(_reshape_like(F, label, pred) - pred), sample_weight)


class HuberLoss(StockLoss):
    """The smooth L1 loss: ``error ** 2 / (2 * rho)`` up to an error of ``rho``, and ``abs(error) - rho / 2`` beyond.

    Call it as ``loss(pred, label, sample_weight=None)``. ``label`` is reshaped like ``pred``. The result has the shape
    (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``.

    Args:
        rho: The error at which the loss turns from quadratic to linear.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.HuberLoss()(nd.array([[0.5], [3]]), nd.zeros(2)).asnumpy().tolist()
        [0.125, 2.5]
    """

    def __init__(
        self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[BlockOptions]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        error, rho = F.abs(_reshape_like(F, label, pred) - pred), self._rho
        return self._mean_per_sample(
            F, F.where(error > rho, error - rho / 2, F.square(error) * (0.5 / rho)), sample_weight
        )


class PoissonNLLLoss(StockLoss):
    """The negative log-likelihood of counts under a Poisson distribution: ``rate - target * log(rate)``.

    Call it as ``loss(pred, target, sample_weight=None, epsilon=1e-8)``. ``target`` is reshaped like ``pred``, and
    ``epsilon`` is added to a rate before its logarithm is taken. The result is one mean over the whole batch, so follow
    it with ``Trainer.step(1)``.

    Args:
        weight: A number that scales the loss.
        from_logits: Whether ``pred`` is the logarithm of the rate. If not, it is the rate.
        batch_axis: It has no effect on a mean over everything.
        compute_full: Add Stirling's estimate of ``log(target!)``, which does not change the gradient.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.PoissonNLLLoss()(nd.zeros((2, 1)), nd.array([3, 0])).asnumpy().tolist()
        [1.0]
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(
        self, F: ModuleType, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8
    ) -> Any:
        counts = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - counts * log_rate
        if self._compute_full:
            n = F.maximum(counts, 1)
            loss = loss + (n * F.log(n) - n + F.log(n * math.tau) / 2) * (counts > 1)
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight))
