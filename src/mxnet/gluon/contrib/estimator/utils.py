"""Argument checks that the estimator and its handlers share."""

from typing import Any

from mxnet.metric import CompositeEvalMetric, EvalMetric
from reglue.core.errors import MXNetValueError

__all__: list[str] = []


def listed(name: str, given: Any, kind: type) -> list[Any]:
    """Accept nothing, one instance of ``kind``, or several."""
    items = list(given) if isinstance(given, list | tuple) else [given] if given else []
    for item in items:
        if not isinstance(item, kind):
            raise MXNetValueError(f"{name} must be one {kind.__name__} or a list of them, but it holds {item!r}.")
    return items


def _check_metrics(metrics: Any) -> list[Any]:
    """Return the plain metrics, with each composite one replaced by its parts."""
    plain = []
    for metric in listed("metrics", metrics, EvalMetric):
        plain += _check_metrics(metric.metrics) if isinstance(metric, CompositeEvalMetric) else [metric]
    return plain
