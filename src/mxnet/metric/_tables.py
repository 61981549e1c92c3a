"""Metrics that are computed from a table of counts or of moments."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from mxnet.metric._base import Arrays, EvalMetric, Names, Values, alias, check_label_shapes, pairs, register, values_of
from reglue.core.checks import one_of, require


class _Tabulated(EvalMetric):
    """``macro`` averages the score of each batch. ``micro`` scores one table over all of them."""

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        one_of("average", average, ("macro", "micro"))
        self.average = average
        super().__init__(name, output_names, label_names, has_global_stats=True)

    def reset(self) -> None:
        """Forget everything."""
        super().reset()
        self._local: Any = None
        self._global: Any = None

    def reset_local(self) -> None:
        """Forget everything but the global figures."""
        super().reset_local()
        self._local = None

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Take in a batch: an array or a list of them for each side."""
        table = None
        for label, pred in pairs(labels, preds):
            table = self._joined(table, self._table(label, pred))
        if table is None:
            return
        if self.average == "macro":
            self._add_to_sums(self._score(table), 1)
            return
        self._accumulate(table)
        self.num_inst, self.global_num_inst = self._count(self._local), self._count(self._global)
        self.sum_metric = self._score(self._local) * self.num_inst
        self.global_sum_metric = self._score(self._global) * self.global_num_inst

    def _accumulate(self, table: Any) -> None:
        self._local, self._global = self._joined(self._local, table), self._joined(self._global, table)

    def _table(self, label: Values, pred: Values) -> Any:
        raise NotImplementedError

    def _score(self, table: Any) -> float:
        raise NotImplementedError

    def _count(self, table: Any) -> int:
        return int(table.sum())

    def _joined(self, table: Any, other: Any) -> Any:
        if table is None:
            return other
        if len(table) == len(other):
            return table + other
        size = max(len(table), len(other))
        return np.pad(table, (0, size - len(table))) + np.pad(other, (0, size - len(other)))


def _confusion(label: Values, classes: Values) -> Values:
    """Counts, by true class down and predicted class across."""
    label, classes = check_label_shapes(label.ravel().astype(np.int64), classes.ravel().astype(np.int64))
    size = max(label.max(initial=1), classes.max(initial=1)) + 1
    return np.bincount(label % size * size + classes % size, np.ones(len(label)), size * size).reshape(size, size)


def _f_score(table: Values) -> float:
    return float(2 * table[1, 1] / (table[1].sum() + table[:, 1].sum())) if table[1, 1] else 0.0


def _matthews(table: Values) -> float:
    return float(np.nan_to_num(_correlation(table)))


_FIGURES: dict[str, Callable[[Values], float]] = {
    "true_negatives": lambda table: int(table[0, 0]),
    "false_positives": lambda table: int(table[0, 1]),
    "false_negatives": lambda table: int(table[1, 0]),
    "true_positives": lambda table: int(table[1, 1]),
    "total_examples": lambda table: int(table.sum()),
    "precision": lambda table: float(table[1, 1] / (table[:, 1].sum() or 1)),
    "recall": lambda table: float(table[1, 1] / (table[1].sum() or 1)),
    "fscore": _f_score,
}


class _BinaryFigures:
    """The counts behind a ``micro`` average. Each of ``_FIGURES`` is an attribute, and again after ``global_``."""

    def __init__(self, metric: _Binary) -> None:
        self._metric = metric

    def _counts(self, use_global: bool) -> Values:
        table = self._metric._global if use_global else self._metric._local
        return np.zeros((2, 2)) if table is None else table

    def __getattr__(self, name: str) -> float:
        if (figure := _FIGURES.get(name.removeprefix("global_"))) is None:
            raise AttributeError(f"There is no figure {name!r}. There are {', '.join(_FIGURES)}.")
        return figure(self._counts(name.startswith("global_")))

    def matthewscc(self, use_global: bool = False) -> float:
        return _matthews(self._counts(use_global))

    def update_binary_stats(self, label: Any, pred: Any) -> None:
        self._metric._accumulate(self._metric._table(values_of(label), values_of(pred)))

    def local_reset_stats(self) -> None:
        self._metric._local = None

    def reset_stats(self) -> None:
        self._metric._local = self._metric._global = None


class _Binary(_Tabulated):
    def _table(self, label: Values, pred: Values) -> Any:
        label = label.astype(np.int32)
        count = len(np.unique(label))
        require(count <= 2, f"{type(self).__name__} is for two classes, but the labels have {count}.")
        return _confusion(label == 1, pred.argmax(1) == 1)


@register
class F1(_Binary):
    """The harmonic mean of precision and recall for class 1, by batch (``macro``) or overall (``micro``).

    Labels are 0 and 1, of shape (batch,). Predictions are scores of shape (batch, 2).

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.
        average: "macro" takes the mean of the value of each batch. "micro" computes one value over all of them.

    Example:
        >>> metric = mx.metric.F1()
        >>> metric.update(nd.array([1, 1, 0]), nd.array([[0.1, 0.9], [0.8, 0.2], [0.7, 0.3]]))
        >>> round(metric.get()[1], 3)
        0.667
    """

    def __init__(
        self, name: str = "f1", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    @cached_property
    def metrics(self) -> _BinaryFigures:
        """With ``average="micro"``: ``precision``, ``recall``, ``true_positives`` and the other counts."""
        return _BinaryFigures(self)

    def _score(self, table: Any) -> float:
        return _f_score(table)


def _correlation(table: Values) -> float:
    ones = np.ones(len(table))  # a product sums a large table several times as fast
    actual, predicted = table @ ones, ones @ table
    count = actual.sum()
    spread = (count**2 - actual @ actual) * (count**2 - predicted @ predicted)
    return float((count * table.trace() - actual @ predicted) / math.sqrt(spread)) if spread else math.nan


@register
class MCC(_Binary):
    """Matthews' correlation for two classes, by batch (``macro``) or overall (``micro``). It is 0 if undefined.

    Labels are 0 and 1, of shape (batch,). Predictions are scores of shape (batch, 2).

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.
        average: "macro" takes the mean of the value of each batch. "micro" computes one value over all of them.

    Example:
        >>> metric = mx.metric.MCC()
        >>> metric.update(nd.array([1, 1, 0]), nd.array([[0.1, 0.9], [0.8, 0.2], [0.7, 0.3]]))
        >>> round(metric.get()[1], 3)
        0.5
    """

    def __init__(
        self, name: str = "mcc", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    @cached_property
    def _metrics(self) -> _BinaryFigures:
        return _BinaryFigures(self)

    def _score(self, table: Any) -> float:
        return _matthews(table)


@register
class PCC(_Tabulated):
    """Matthews' correlation for any number of classes, over all batches.

    Labels are class numbers. Predictions are scores of shape (batch, classes), or class numbers.

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.
        has_global_stats: Keep figures that outlast ``reset_local``.

    Example:
        >>> metric = mx.metric.PCC()
        >>> metric.update(nd.array([0, 1, 2]), nd.array([0, 1, 1]))
        >>> round(metric.get()[1], 3)
        0.612
    """

    def __init__(
        self, name: str = "pcc", output_names: Names = None, label_names: Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._has_global_stats = has_global_stats

    def _table(self, label: Values, pred: Values) -> Any:
        return _confusion(label, pred if pred.shape == label.shape else pred.argmax(1))

    def _score(self, table: Any) -> float:
        return _correlation(table)


@register
@alias("pearsonr")
class PearsonCorrelation(_Tabulated):
    """The linear correlation of labels and predictions, by batch (``macro``) or overall (``micro``).

    Labels and predictions have the same shape.

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.
        average: "macro" takes the mean of the value of each batch. "micro" computes one value over all of them.

    Example:
        >>> metric = mx.metric.PearsonCorrelation()
        >>> metric.update(nd.array([1, 2, 3]), nd.array([30, 20, 10]))
        >>> round(metric.get()[1], 3)
        -1.0
    """

    def __init__(
        self, name: str = "pearsonr", output_names: Names = None, label_names: Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Take in a batch. Each output counts as a batch of its own."""
        for label, pred in pairs(labels, preds):
            super().update(*check_label_shapes(label, pred, shape=True))

    def _table(self, label: Values, pred: Values) -> Any:
        """The count, the two means, and the sums of products of deviations."""
        both = np.stack([label.ravel(), pred.ravel()]).astype(np.float64)
        deviations = both - both.mean(1, keepdims=True)
        return label.size, both.mean(1), deviations @ deviations.T

    def _joined(self, table: Any, other: Any) -> Any:
        if table is None:
            return other
        count, shift = table[0] + other[0], other[1] - table[1]
        between = np.outer(shift, shift) * table[0] * other[0] / count
        return count, table[1] + shift * other[0] / count, table[2] + other[2] + between

    def _count(self, table: Any) -> int:
        return int(table[0])

    def _score(self, table: Any) -> float:
        spread = table[2].diagonal().prod()
        return float(table[2][0, 1] / math.sqrt(spread)) if spread else math.nan
