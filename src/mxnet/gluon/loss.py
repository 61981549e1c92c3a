"""Loss functions. Unless it says otherwise, each returns one value per sample: the mean over the other axes.

``weight`` scales the whole loss, and the optional ``sample_weight`` input is broadcast against it before the mean.
"""

import math
import warnings
from numbers import Number
from typing import Any

from mxnet.gluon.block import HybridBlock
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetValueError

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

_TINY = 1e-12  # keeps logarithms and quotients finite


def _apply_weighting(F: Any, loss: Any, weight: Any = None, sample_weight: Any = None) -> Any:
    """Scale ``loss`` by an array that broadcasts against it, and by a number."""
    require(weight is None or isinstance(weight, Number), "weight must be a number. Pass an array as sample_weight.")
    weighted = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    """Give ``x`` the shape of ``y``."""
    return F.reshape_like(x, y)


def _softplus_excess(F: Any, logits: Any) -> Any:
    """``log(1 + exp(logits)) - relu(logits)``, which cannot overflow."""
    return F.Activation(-F.abs(logits), act_type="softrelu")


def _binary_cross_entropy(F: Any, logits: Any, label: Any) -> Any:
    return F.relu(logits) - logits * label + _softplus_excess(F, logits)


class Loss(HybridBlock):
    """The base of losses. A subclass writes ``hybrid_forward``.

    Most losses return one value per sample, of shape (batch,): the mean over the other axes. ``backward`` sums these,
    and ``Trainer.step(batch_size)`` divides by their number. If you take the mean yourself, call ``step(1)``.

    Most also take a ``sample_weight`` after the label, which is broadcast against the loss before the mean. To weight
    whole samples of a (batch, n) prediction, give it the shape (batch, 1), not (batch,).

    Args:
        weight: A number that scales the loss, or None. A subclass finds it in ``self._weight``.
        batch_axis: The axis of the samples. A subclass finds it in ``self._batch_axis``.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> class WorstError(gluon.loss.Loss):
        ...     def hybrid_forward(self, F, pred, label):
        ...         return F.max(F.abs(pred - label), axis=self._batch_axis, exclude=True)
        >>> WorstError(None, 0)(nd.array([[1, 5]]), nd.array([[0, 2]])).asnumpy().tolist()
        [3.0]
    """

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight: Any = weight
        self._batch_axis = batch_axis

    def hybrid_forward(self, F: Any, x: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward.")

    def _mean_per_sample(self, F: Any, loss: Any, sample_weight: Any) -> Any:
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight), axis=self._batch_axis, exclude=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"


class L2Loss(Loss):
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

    def __init__(self, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        squares = F.square(_reshape_like(F, label, pred) - pred)
        half = 0.5 if self._weight is None else self._weight / 2
        return F.mean(_apply_weighting(F, squares, half, sample_weight), axis=self._batch_axis, exclude=True)


class L1Loss(Loss):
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

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._mean_per_sample(F, F.abs(_reshape_like(F, label, pred) - pred), sample_weight)


class HuberLoss(Loss):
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

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        error, rho = F.abs(_reshape_like(F, label, pred) - pred), self._rho
        return self._mean_per_sample(
            F, F.where(error > rho, error - rho / 2, F.square(error) * (0.5 / rho)), sample_weight
        )


class SigmoidBinaryCrossEntropyLoss(Loss):
    """Cross-entropy for yes-or-no labels, from 0 to 1. ``SigmoidBCELoss`` is another name for it.

    With ``p = sigmoid(pred)``, it is ``-pos_weight * label * log(p) - (1 - label) * log(1 - p)``.

    Call it as ``loss(pred, label, sample_weight=None, pos_weight=None)``. ``label`` is reshaped like ``pred``. The
    result has the shape (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``. ``pos_weight`` is
    an array that broadcasts against ``pred``, such as one of shape (1, classes).

    Args:
        from_sigmoid: Whether ``pred`` holds ``p`` already. Leaving the sigmoid to the loss is more accurate.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> print(gluon.loss.SigmoidBCELoss()(nd.array([[0], [2]]), nd.array([1, 0])).asnumpy().round(3))
        [0.693 2.127]
    """

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            positive = _apply_weighting(F, F.log(pred + _TINY) * label, sample_weight=pos_weight)
            loss = -(positive + F.log(1.0 - pred + _TINY) * (1.0 - label))
        elif pos_weight is None:
            loss = _binary_cross_entropy(F, pred, label)
        else:
            emphasis = F.broadcast_mul(pos_weight - 1, label) + 1
            loss = pred - pred * label + emphasis * (_softplus_excess(F, pred) + F.relu(-pred))
        return self._mean_per_sample(F, loss, sample_weight)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss


class LogisticLoss(Loss):
    """The loss of logistic regression: ``log(1 + exp(-pred * label))`` for labels of -1 and 1.

    Call it as ``loss(pred, label, sample_weight=None)``. ``label`` is reshaped like ``pred``. The result has the shape
    (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``.

    Args:
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        label_format: "signed" for labels of -1 and 1, or "binary" for 0 and 1.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> print(gluon.loss.LogisticLoss()(nd.array([[0], [2]]), nd.array([1, -1])).asnumpy().round(3))
        [0.693 2.127]
    """

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        one_of("label_format", label_format, ("signed", "binary"))
        self._label_format = label_format

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        binary = label if self._label_format == "binary" else (label + 1.0) / 2.0
        return self._mean_per_sample(F, _binary_cross_entropy(F, pred, binary), sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """The loss for classification: ``-log(softmax(pred)[label])``. ``SoftmaxCELoss`` is another name for it.

    Call it as ``loss(pred, label, sample_weight=None)``, typically with scores of shape (batch, classes) and labels of
    shape (batch,). The network should not end in a softmax. The result has the shape (batch,): the mean over any other
    axes. ``sample_weight`` broadcasts against ``pred`` with 1 in place of the classes, as (batch, 1) does. No label is
    ignored: to leave out padding, give it a weight of 0.

    Args:
        axis: The axis of the classes.
        sparse_label: Whether ``label`` holds class numbers. If not, it holds probabilities, in the shape of ``pred``.
        from_logits: Whether ``pred`` holds log-probabilities already. Despite the name, leave it False for raw scores.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> scores = nd.array([[0, 0], [2, 0]])
        >>> print(gluon.loss.SoftmaxCrossEntropyLoss()(scores, nd.array([1, 0])).asnumpy().round(3))
        [0.693 0.127]
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(logs, label, axis=self._axis, keepdims=True)
        else:
            likelihood = F.sum(logs * _reshape_like(F, label, logs), axis=self._axis, keepdims=True)
        return self._mean_per_sample(F, -likelihood, sample_weight)


SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(Loss):
    """The Kullback-Leibler divergence: ``label * (log(label) - pred)``, where ``pred`` holds log-probabilities.

    Call it as ``loss(pred, label, sample_weight=None)``, with probabilities in ``label``, in the shape of ``pred``. The
    result has the shape (batch,). It is the sum over the other axes, not the mean.

    Args:
        from_logits: Whether ``pred`` holds log-probabilities already. For raw scores, pass False.
        axis: The axis of the classes, for the softmax of raw scores.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> loss = gluon.loss.KLDivLoss(from_logits=False)
        >>> print(loss(nd.array([[0, 0]]), nd.array([[1, 0]])).asnumpy().round(3))
        [0.693]
    """

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(F, label * (F.log(label + _TINY) - logs), self._weight, sample_weight)
        return F.sum(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(Loss):
    """Connectionist temporal classification: minus the log-probability of a label sequence, over all its alignments.

    Call it as ``loss(pred, label, pred_lengths=None, label_lengths=None, sample_weight=None)``. ``pred`` holds scores
    before the softmax, and its last class is the blank. ``label`` holds class numbers from 0, padded with -1 unless
    ``label_lengths`` is given. The lengths, ``sample_weight`` and the result have the shape (batch,).

    Args:
        layout: The axes of ``pred``: "NTC" for (batch, time, classes), or "TNC".
        label_layout: The axes of ``label``: "NT" for (batch, length), or "TN".
        weight: A number that scales the loss.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> pred = nd.zeros((1, 2, 2))  # of the four paths, all but (blank, blank) spell the label
        >>> print(gluon.loss.CTCLoss()(pred, nd.array([[0, -1]])).asnumpy().round(3))
        [0.288]
    """

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Any
    ) -> None:
        one_of("layout", layout, ("NTC", "TNC"))
        one_of("label_layout", label_layout, ("NT", "TN"))
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        loss = F.CTCLoss(
            pred if self._layout == "TNC" else F.swapaxes(pred, dim1=0, dim2=1),
            label if self._label_layout == "NT" else F.swapaxes(label, dim1=0, dim2=1),
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _apply_weighting(F, loss, self._weight, sample_weight)


class _MarginLoss(Loss):
    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: Any, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))


class HingeLoss(_MarginLoss):
    """The loss of support vector machines: ``max(0, margin - pred * label)``, for labels of -1 and 1.

    Call it as ``loss(pred, label, sample_weight=None)``. ``label`` is reshaped like ``pred``. The result has the shape
    (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``.

    Args:
        margin: The value of ``pred * label`` from which the loss is zero.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.HingeLoss()(nd.array([[2], [2]]), nd.array([1, -1])).asnumpy().tolist()
        [0.0, 3.0]
    """

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._mean_per_sample(F, self._shortfall(F, pred, label), sample_weight)


class SquaredHingeLoss(_MarginLoss):
    """The squared hinge: ``max(0, margin - pred * label) ** 2``, for labels of -1 and 1.

    Call it as ``loss(pred, label, sample_weight=None)``. ``label`` is reshaped like ``pred``. The result has the shape
    (batch,): the mean over the other axes. ``Loss`` explains ``sample_weight``.

    Args:
        margin: The value of ``pred * label`` from which the loss is zero.
        weight: A number that scales the loss.
        batch_axis: The axis of the samples.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> gluon.loss.SquaredHingeLoss()(nd.array([[2], [2]]), nd.array([1, -1])).asnumpy().tolist()
        [0.0, 9.0]
    """

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._mean_per_sample(F, F.square(self._shortfall(F, pred, label)), sample_weight)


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

    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any) -> Any:
        near, far = (F.square(_reshape_like(F, other, pred) - pred) for other in (positive, negative))
        gap = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _apply_weighting(F, F.relu(gap + self._margin), self._weight)


class PoissonNLLLoss(Loss):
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
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8) -> Any:
        counts = _reshape_like(F, target, pred)
        rate, log_rate = (F.exp(pred), pred) if self._from_logits else (pred, F.log(pred + epsilon))
        loss = rate - counts * log_rate
        if self._compute_full:
            n = F.maximum(counts, 1)
            loss = loss + (n * F.log(n) - n + F.log(n * math.tau) / 2) * (counts > 1)
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight))


class CosineEmbeddingLoss(Loss):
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

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None) -> Any:
        first = _reshape_like(F, input1, input2)
        lengths = F.maximum(F.norm(first, axis=-1) * F.norm(input2, axis=-1), _TINY)
        cosine, label = (F.reshape(each, shape=(-1, 1)) for each in (F.sum(first * input2, axis=-1) / lengths, label))
        loss = (1 - cosine) * (label == 1) + F.relu(cosine - self._margin) * (label == -1)
        return _apply_weighting(F, loss, self._weight, sample_weight)


class SDMLLoss(Loss):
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
        self, smoothing_parameter: float = 0.3, weight: float = 1.0, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        if weight not in (None, 1) or batch_axis != 0:
            warnings.warn("As in MXNet, weight and batch_axis have no effect on SDMLLoss.", stacklevel=2)
        self.smoothing_parameter = smoothing_parameter
        self.kl_loss = KLDivLoss()

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        rows = x1.shape[0]
        if x1.shape != x2.shape or rows < 2:
            raise MXNetValueError(f"x1 and x2 must have one shape with 2 rows or more, not {x1.shape} and {x2.shape}.")
        distances = F.sum(F.square(F.broadcast_sub(F.expand_dims(x1, 1), F.expand_dims(x2, 0))), axis=2)
        elsewhere = self.smoothing_parameter / (rows - 1)
        diagonal = F.diag(F.ones_like(F.diag(distances)))
        target = diagonal * (1 - self.smoothing_parameter - elsewhere) + elsewhere
        return self.kl_loss(F.log_softmax(-distances, axis=1), target)
