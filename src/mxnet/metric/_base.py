"""What all metrics share, and the two that are built from other things."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy

from mxnet import registry
from mxnet.base import _as_list
from mxnet.ndarray.ndarray import NDArray
from reglue.array.array import Array
from reglue.core import dtypes
from reglue.core.errors import MXNetValueError

Names = Sequence[str] | None
Values = numpy.ndarray[Any, Any]
Arrays = NDArray | Values | Sequence[NDArray | Values]
# What ``create`` takes.
MetricLike: TypeAlias = "str | EvalMetric | Callable[[Values, Values], Any] | dict[str, Any] | Sequence[MetricLike]"


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Check that both have one length, or with ``shape`` one shape. ``wrap`` puts a bare array into a list."""
    sizes = [each.shape if shape else len(each) for each in (labels, preds)]
    if sizes[0] != sizes[1]:
        measure = "shape" if shape else "length"
        raise MXNetValueError(f"The labels have {measure} {sizes[0]}, but the predictions have {measure} {sizes[1]}.")
    return (_listed(labels), _listed(preds)) if wrap else (labels, preds)


def _listed(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, NDArray | numpy.ndarray) else arrays


def values_of(array: Any) -> Values:
    """The values may share the memory of ``array``, which saves copying a large prediction."""
    if isinstance(array, Array) and not array._is_sparse:
        values = dtypes.to_numpy(array._read())
    else:
        values = array.asnumpy() if hasattr(array, "asnumpy") else numpy.asarray(array)
    return values.astype(numpy.float32) if values.dtype == numpy.float16 else values


def pairs(labels: Any, preds: Any) -> Iterator[tuple[Values, Values]]:
    labels, preds = check_label_shapes(_listed(labels), _listed(preds))
    return zip(map(values_of, labels), map(values_of, preds))


class EvalMetric:
    """A running average over batches: ``update`` takes in a batch, ``get`` gives the value, and ``reset`` starts again.

    A subclass writes ``update``, which adds to ``sum_metric`` and ``num_inst``. The built-in metrics also keep global
    figures, which outlast ``reset_local``, so that a callback can show recent batches and ``fit`` the whole epoch.

    Args:
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> class Bias(mx.metric.EvalMetric):
        ...     def update(self, labels, preds):
        ...         for label, pred in zip(labels, preds):
        ...             self.sum_metric += float((pred - label).sum())
        ...             self.num_inst += label.size
        >>> metric = Bias("bias")
        >>> metric.update([nd.array([1, 2])], [nd.array([2, 4])])
        >>> metric.get()
        ('bias', 1.5)
    """

    def __init__(self, name: str, output_names: Names = None, label_names: Names = None, **kwargs: Any) -> None:
        self.name, self.output_names, self.label_names = str(name), output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """Return the keywords from which ``create`` makes this metric again."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def update(self, labels: Any, preds: Any) -> None:  # Any, so that a subclass may declare what it takes
        """Take in a batch: an array or a list of them for each side."""
        raise NotImplementedError(f"{type(self).__name__} must define update(self, labels, preds).")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """Take in a batch whose arrays have names."""
        sides = (label, self.label_names), (pred, self.output_names)
        self.update(*([arrays[name] for name in (arrays if names is None else names)] for arrays, names in sides))

    def _add_to_sums(self, total: Any, count: Any) -> None:
        total, count = (each.item() if isinstance(each, numpy.generic) else each for each in (total, count))
        self.sum_metric += total
        self.num_inst += count
        self.global_sum_metric += total
        self.global_num_inst += count

    def reset(self) -> None:
        """Forget everything."""
        self.sum_metric: Any = 0.0
        self.num_inst: Any = 0
        self.global_sum_metric: Any = 0.0
        self.global_num_inst: Any = 0

    def reset_local(self) -> None:
        """Forget everything but the global figures."""
        self.sum_metric, self.num_inst = 0.0, 0

    def _value_of_sums(self, total: Any, count: Any) -> Any:
        return total / count if count else float("nan")

    def get(self) -> tuple[Any, Any]:
        """Return the name and the value, which is NaN before the first batch."""
        return self.name, self._value_of_sums(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """Return the name and the value since the last full ``reset``."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._value_of_sums(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """Return what ``get`` does, as a list of pairs."""
        return _paired(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """Return what ``get_global`` does, as a list of pairs."""
        return _paired(*self.get_global()) if self._has_global_stats else self.get_name_value()


def _paired(names: Any, values: Any) -> list[tuple[Any, Any]]:
    return list(zip(names, _as_list(values))) if isinstance(names, list | tuple) else [(names, values)]


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")


def create(metric: MetricLike, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric.

    Args:
        metric: The name of a class in any case, or "acc", "top_k_acc", "ce", "nll_loss" or "pearsonr"; a function of a
            label and a prediction; what ``get_config`` returned; a metric, which is returned itself; or a list of
            these, which gives a ``CompositeEvalMetric``.
        *args: For the metric's class, as are other keywords.

    Example:
        >>> mx.metric.create("top_k_acc", top_k=5).name
        'top_k_accuracy_5'
        >>> mx.metric.create(["acc", "ce"]).get()
        (['accuracy', 'cross-entropy'], [nan, nan])
    """
    if isinstance(metric, list):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    make: Callable[..., EvalMetric] = (
        CustomMetric if callable(metric) else registry.get_create_func(EvalMetric, "metric")
    )
    return make(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics, fed together. ``get`` returns a list of names and a list of values.

    Args:
        metrics: A list of anything that ``create`` takes. ``add`` appends another.
        name: What ``get`` and the log call it.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.CompositeEvalMetric(["mae", "mse"])
        >>> metric.update(nd.array([1]), nd.array([4]))
        >>> metric.get()
        (['mae', 'mse'], [3.0, 9.0])
    """

    def __init__(
        self,
        metrics: Sequence[MetricLike] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics = [create(each) for each in metrics or ()]

    def add(self, metric: MetricLike) -> None:
        """Add anything that ``create`` accepts."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        """Return one of the metrics."""
        return self.metrics[index]

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Give a batch to each metric."""
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: Mapping[str, NDArray], preds: Mapping[str, NDArray]) -> None:
        """Give each metric the arrays that this one's names select."""
        sides = (labels, self.label_names), (preds, self.output_names)
        chosen = [{key: arrays[key] for key in arrays if names is None or key in names} for arrays, names in sides]
        for metric in self.metrics:
            metric.update_dict(*chosen)

    def reset(self) -> None:
        """Reset each metric."""
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        """Reset each metric, but for its global figures."""
        for metric in self.metrics:
            metric.reset_local()

    def _gathered(self, results: Iterator[tuple[Any, Any]]) -> tuple[Any, Any]:
        found = [pair for result in results for pair in _paired(*result)]
        return [name for name, _ in found], [value for _, value in found]

    def get(self) -> tuple[Any, Any]:
        """Return the list of names and the list of values."""
        return self._gathered(metric.get() for metric in self.metrics)

    def get_global(self) -> tuple[Any, Any]:
        """Return the list of names and the list of global values."""
        return self._gathered(metric.get_global() for metric in self.metrics)

    def get_config(self) -> dict[str, Any]:
        """Return the keywords from which ``create`` makes this metric again."""
        return {**super().get_config(), "metrics": [metric.get_config() for metric in self.metrics]}


@register
class CustomMetric(EvalMetric):
    """The average of a function of your own.

    Args:
        feval: Takes a label and a prediction as NumPy arrays. It returns the value of the batch, or a sum and a count.
        name: What ``get`` and the log call it, by default the function's name.
        allow_extra_outputs: Pass over outputs that have no label.
        output_names: The outputs that ``update_dict`` takes, by default all. A Module calls that method.
        label_names: Likewise, the labels.

    Example:
        >>> metric = mx.metric.CustomMetric(lambda label, pred: abs(label - pred).max(), "worst")
        >>> metric.update(nd.array([1, 2]), nd.array([1, 5]))
        >>> metric.get()
        ('worst', 3.0)
    """

    def __init__(
        self,
        feval: Callable[..., Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = f"custom({feval.__name__})" if "<" in feval.__name__ else feval.__name__
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Arrays, preds: Arrays) -> None:
        """Call the function on each label and its prediction."""
        if self._allow_extra_outputs:
            count = min(len(_listed(labels)), len(_listed(preds)))
            labels, preds = _listed(labels)[:count], _listed(preds)[:count]
        for label, pred in pairs(labels, preds):
            result = self._feval(label.copy(), pred.copy())  # it may write to them, or keep them
            self._add_to_sums(*(result if isinstance(result, tuple) else (result, 1)))

    def get_config(self) -> dict[str, Any]:
        """A function has no config."""
        raise NotImplementedError("A CustomMetric holds a function, which cannot be written as a config.")


def np(numpy_feval: Callable[..., Any], name: str | None = None, allow_extra_outputs: bool = False) -> CustomMetric:
    """Make a ``CustomMetric``."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
