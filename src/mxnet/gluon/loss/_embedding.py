"""Losses that bring related vectors close together."""

import warnings
from types import ModuleType
from typing import Any, Unpack

from mxnet.gluon._types import BlockOptions
from mxnet.gluon.loss._base import _TINY, StockLoss, _apply_weighting, _MarginLoss, _reshape_like
from mxnet.gluon.loss._classification import KLDivLoss
from reglue.core.errors import MXNetValueError


class TripletLoss(_MarginLoss):
    """Pull an embedding towards one example and away from another.

    Call it as ``loss(pred, positive, negative)``, with three arrays of one shape. The result has the shape (batch,),
    and is ``max(0, sum((pred - positive) ** 2) - sum((pred - negative) ** 2) + margin)``.

    Args:
        margin: How much farther the negative should be than the positive, in squared distance.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.TripletLoss()(nd.array([[0, 0]]), nd.array([[2, 0]]), nd.array([[0, 1]])).asnumpy().tolist()
        [4.0]
    """

    def hybrid_forward(self, F: ModuleType, pred: Any, positive: Any, negative: Any) -> Any:
        near, far = (F.square(_reshape_like(F, other, pred) - pred) for other in (positive, negative))
        gap = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(gap + self._margin), self._weight)


class CosineEmbeddingLoss(StockLoss):
    """Align pairs of vectors: ``1 - cosine`` for the label 1, and ``max(0, cosine - margin)`` for the label -1.

    Call it as ``loss(input1, input2, label, sample_weight=None)``, with inputs of shape (batch, features) and labels of
    shape (batch,). The result is a column, (batch, 1).

    Args:
        weight: A number that scales the loss.
        batch_axis: It has no effect: the features are always the last axis.
        margin: The cosine below which a pair labelled -1 costs nothing.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> a, b = nd.array([[1, 0], [1, 0]]), nd.array([[0, 2], [0, 2]])
        >>> gluon.loss.CosineEmbeddingLoss()(a, b, nd.array([1, -1])).asnumpy().tolist()
        [[1.0], [0.0]]
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Unpack[BlockOptions]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: ModuleType, input1: Any, input2: Any, label: Any, sample_weight: Any = None) -> Any:
        first = _reshape_like(F, input1, input2)
        lengths = F.maximum(F.norm(first, axis=-1) * F.norm(input2, axis=-1), _TINY)
        cosine, label = (F.reshape(each, shape=(-1, 1)) for each in (F.sum(first * input2, axis=-1) / lengths, label))
        loss = (1 - cosine) * (label == 1) + F.relu(cosine - self._margin) * (label == -1)
        return _apply_weighting(F, loss, self._weight, sample_weight)


class SDMLLoss(StockLoss):
    """Smoothed deep metric learning: row ``i`` of ``x1`` should be nearer to row ``i`` of ``x2`` than to its others.

    Call it as ``loss(x1, x2)``, with two arrays of shape (batch, features) and at least two rows. The result has the
    shape (batch,): the divergence between a smoothed one-hot target and the softmax of the negated squared distances.

    Args:
        smoothing_parameter: The share of the target's probability that goes to the other rows.
        weight: It has no effect, as in MXNet, and any value but 1 gives a warning.
        batch_axis: Likewise, for any value but 0.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.zeros((2, 3))
        >>> print(gluon.loss.SDMLLoss(smoothing_parameter=0.1)(x, x).asnumpy().round(3))
        [0.368 0.368]
    """

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float = 1.0, batch_axis: int = 0, **kwargs: Unpack[BlockOptions]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        if weight not in (None, 1) or batch_axis != 0:
            warnings.warn("As in MXNet, weight and batch_axis have no effect on SDMLLoss.", stacklevel=2)
        self.smoothing_parameter = smoothing_parameter
        self.kl_loss = KLDivLoss()

    def hybrid_forward(self, F: ModuleType, x1: Any, x2: Any) -> Any:
        rows = x1.shape[0]
        if x1.shape != x2.shape or rows < 2:
            raise MXNetValueError(f"x1 and x2 must have one shape with 2 rows or more, not {x1.shape} and {x2.shape}.")
        distances = F.sum(F.square(F.broadcast_sub(F.expand_dims(x1, 1), F.expand_dims(x2, 0))), axis=2)
        elsewhere = self.smoothing_parameter / (rows - 1)
        diagonal = F.diag(F.ones_like(F.diag(distances)))
        target = diagonal * (1 - self.smoothing_parameter - elsewhere) + elsewhere
        return self.kl_loss(F.log_softmax(-distances, axis=1), target)
