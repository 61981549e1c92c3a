"""Losses for predicting classes."""

from types import ModuleType
from typing import Any, Unpack

from mxnet.gluon._types import BlockOptions
from mxnet.gluon.loss._base import _TINY, StockLoss, _apply_weighting, _MarginLoss, _reshape_like
from reglue.core.checks import one_of


def _softplus_excess(F: ModuleType, logits: Any) -> Any:
    """``log(1 + exp(logits)) - relu(logits)``, which cannot overflow."""
    return F.Activation(-F.abs(logits), act_type="softrelu")


def _binary_cross_entropy(F: ModuleType, logits: Any, label: Any) -> Any:
    return F.relu(logits) - logits * label + _softplus_excess(F, logits)


class SigmoidBinaryCrossEntropyLoss(StockLoss):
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
        self,
        from_sigmoid: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(
        self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None
    ) -> Any:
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


class LogisticLoss(StockLoss):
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
        self,
        weight: float | None = None,
        batch_axis: int = 0,
        label_format: str = "signed",
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        one_of("label_format", label_format, ("signed", "binary"))
        self._label_format = label_format

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        binary = label if self._label_format == "binary" else (label + 1.0) / 2.0
        return self._mean_per_sample(F, _binary_cross_entropy(F, pred, binary), sample_weight)


class SoftmaxCrossEntropyLoss(StockLoss):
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
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(logs, label, axis=self._axis, keepdims=True)
        else:
            likelihood = F.sum(logs * _reshape_like(F, label, logs), axis=self._axis, keepdims=True)
        return self._mean_per_sample(F, -likelihood, sample_weight)


SoftmaxCELoss = SoftmaxCrossEntropyLoss


class KLDivLoss(StockLoss):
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
        self,
        from_logits: bool = True,
        axis: int = -1,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        logs = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        terms = _apply_weighting(F, label * (F.log(label + _TINY) - logs), self._weight, sample_weight)
        return F.sum(terms, axis=self._batch_axis, exclude=True)


class CTCLoss(StockLoss):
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
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Unpack[BlockOptions]
    ) -> None:
        one_of("layout", layout, ("NTC", "TNC"))
        one_of("label_layout", label_layout, ("NT", "TN"))
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: ModuleType,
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

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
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

    def hybrid_forward(self, F: ModuleType, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._mean_per_sample(F, F.square(self._shortfall(F, pred, label)), sample_weight)
