"""Metrics that are a sum over a count."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from mxnet.metric._base import (
    Arrays,
    EvalMetric,
    Names,
    Values,
    _listed,
    alias,
    check_label_shapes,
    pairs,
    register,
    values_of,
)
from reglue.core.checks import require


class _Average(EvalMetric):
    def __init__(self, name: str, output_names: Names, label_names: Names, **settings: Any) -> None:
        vars(self).update(settings)
        super().__init__(name, output_names, label_names, has_global_stats=True, **settings)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Take in a batch: an array or a list of them for each side."""
        for label, pred in pairs(labels, preds):
            self._add_to_sums(*self._measure_pair(label, pred))

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        raise NotImplementedError


@register
@alias("acc")
class Accuracy(_Average):
    """The share of right classes.

    Labels are class numbers. Predictions are scores, or class numbers if they have the shape of the labels.

    Args:
        axis: The axis of the classes in the scores.
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.Accuracy()
        >>> metric.update(nd.array([1, 1]), nd.array([[0.1, 0.9], [0.8, 0.2]]))
        >>> metric.get()
        ('accuracy', 0.5)
    """

    axis: int

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        classes = pred if pred.shape == label.shape else pred.argmax(self.axis)
        label, classes = check_label_shapes(label.ravel().astype(np.int32), classes.ravel().astype(np.int32))
        return np.count_nonzero(label == classes), label.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(_Average):
    """The share of rows whose label is among the ``top_k`` highest scores.

    Labels are class numbers, and predictions are scores of shape (batch, classes).

    Args:
        top_k: At least 2. It is added to the name.
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.TopKAccuracy(top_k=2)
        >>> metric.update(nd.array([0, 1]), nd.array([[1, 2, 3], [1, 2, 3]]))
        >>> metric.get()
        ('top_k_accuracy_2', 0.5)
    """

    top_k: int

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: Names = None, label_names: Names = None
    ) -> None:
        require(top_k > 1, f"top_k must be at least 2, but it is {top_k}. Accuracy is the metric for 1.")
        super().__init__(f"{name}_{top_k}", output_names, label_names, top_k=top_k)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        require(pred.ndim == 2, f"Predictions must be a row of scores for each label, but they are {pred.shape}.")
        check_label_shapes(label, pred)
        k = min(self.top_k, pred.shape[1])
        return np.count_nonzero(pred.argpartition(-k)[:, -k:] == label.astype(np.int32).reshape(-1, 1)), len(pred)


@register
class Perplexity(_Average):
    """``exp`` of the mean cross-entropy, over the labels other than ``ignore_label``.

    Labels are class numbers, and predictions are probabilities, with one distribution for each label.

    Args:
        ignore_label: The label of the padding, or None to count all.
        axis: The axis of the classes in the predictions.
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.Perplexity(ignore_label=0)
        >>> metric.update(nd.array([1, 0]), nd.array([[0.75, 0.25], [0.5, 0.5]]))
        >>> round(metric.get()[1], 3)
        4.0
    """

    ignore_label: int | None
    axis: int

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        rows = np.moveaxis(pred, self.axis, -1).reshape(-1, pred.shape[self.axis])
        label, rows = check_label_shapes(label.ravel(), rows)
        kept = np.flatnonzero(label != self.ignore_label)
        chances = rows[kept, label[kept].astype(np.int64).clip(0, rows.shape[1] - 1)]
        return -np.log(np.maximum(chances, 1e-10)).sum(), len(kept)

    def _value_of_sums(self, total: Any, count: Any) -> Any:
        return math.exp(super()._value_of_sums(total, count))


@register
@alias("ce")
class CrossEntropy(_Average):
    """The mean of ``-log(p + eps)``, where ``p`` is the probability that was given to the label.

    Labels are class numbers, and predictions are probabilities of shape (batch, classes).

    Args:
        eps: Keeps the logarithm finite.
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.CrossEntropy()
        >>> metric.update(nd.array([1]), nd.array([[0.5, 0.5]]))
        >>> round(metric.get()[1], 3)
        0.693
    """

    eps: float

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        check_label_shapes(label.ravel(), pred)
        return -np.log(pred[np.arange(len(pred)), label.ravel().astype(np.int64)] + self.eps).sum(), len(pred)


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """``CrossEntropy`` under another name.

    Labels are class numbers, and predictions are probabilities of shape (batch, classes).

    Args:
        eps: Keeps the logarithm finite.
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.NegativeLogLikelihood()
        >>> metric.update(nd.array([1]), nd.array([[0.5, 0.5]]))
        >>> round(metric.get()[1], 3)
        0.693
    """

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: Names = None, label_names: Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


def _errors(label: Values, pred: Values) -> Any:
    return (label[:, None] if label.ndim == 1 else label) - (pred[:, None] if pred.ndim == 1 else pred)


@register
class MAE(_Average):
    """The mean absolute error of each batch, averaged over the batches.

    Labels and predictions have one shape, except that (batch,) goes with (batch, 1).

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.MAE()
        >>> metric.update(nd.array([1, 2]), nd.array([2, 5]))
        >>> metric.get()
        ('mae', 2.0)
    """

    def __init__(self, name: str = "mae", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        return np.abs(_errors(label, pred)).mean(), 1


@register
class MSE(_Average):
    """The mean squared error of each batch, averaged over the batches.

    Labels and predictions have one shape, except that (batch,) goes with (batch, 1).

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.MSE()
        >>> metric.update(nd.array([1, 2]), nd.array([2, 5]))
        >>> metric.get()
        ('mse', 5.0)
    """

    def __init__(self, name: str = "mse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        return (_errors(label, pred) ** 2.0).mean(), 1


@register
class RMSE(_Average):
    """The root mean squared error of each batch, averaged over the batches.

    Labels and predictions have one shape, except that (batch,) goes with (batch, 1).

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.RMSE()
        >>> metric.update(nd.array([1, 2]), nd.array([2, 9]))
        >>> metric.get()
        ('rmse', 5.0)
    """

    def __init__(self, name: str = "rmse", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def _measure_pair(self, label: Values, pred: Values) -> tuple[Any, int]:
        return np.sqrt((_errors(label, pred) ** 2.0).mean()), 1


@register
class Loss(_Average):
    """The mean of all the elements of outputs that already are losses. The labels are not used.

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.Loss()
        >>> metric.update(None, nd.array([1, 2]))
        >>> metric.get()
        ('loss', 1.5)
    """

    def __init__(self, name: str = "loss", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, _: object, preds: Arrays) -> None:
        """Take in losses. There is no use for labels."""
        for losses in map(values_of, _listed(preds)):
            self._add_to_sums(losses.sum(), losses.size)


@register
class Torch(Loss):
    """``Loss`` under another name."""

    def __init__(self, name: str = "torch", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """``Loss`` under another name."""

    def __init__(self, name: str = "caffe", output_names: Names = None, label_names: Names = None) -> None:
        super().__init__(name, output_names, label_names)
