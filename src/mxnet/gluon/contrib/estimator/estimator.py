"""The training loop."""

import copy
import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mxnet import metric
from mxnet.context import Context, cpu, gpu, num_gpus
from mxnet.gluon.contrib.estimator import event_handler as events
from mxnet.gluon.contrib.estimator.batch_processor import BatchProcessor
from mxnet.gluon.contrib.estimator.utils import _check_metrics, listed
from mxnet.gluon.data import DataLoader
from mxnet.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from mxnet.gluon.trainer import Trainer
from reglue.core.checks import require
from reglue.core.errors import MXNetValueError

__all__ = ["Estimator"]


class _Listeners(NamedTuple):
    """The handlers that hear of each event."""

    train_begin: list[Any]
    epoch_begin: list[Any]
    batch_begin: list[Any]
    batch_end: list[Any]
    epoch_end: list[Any]
    train_end: list[Any]


class Estimator:
    """Trains ``net`` on ``loss``, initializing it first if need be. Progress goes to ``logger``.

    The default metrics are the loss and, for softmax cross-entropy, accuracy. Validation uses copies of the training
    metrics, and the same network and loss, unless it is given its own. The default trainer is SGD at a rate of 0.001.
    """

    max_epoch: int | None = None
    max_batch: int | None = None
    batch_axis = 0

    def __init__(
        self,
        net: Any,
        loss: Loss,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Trainer | None = None,
        context: Any = None,
        val_net: Any = None,
        val_loss: Loss | None = None,
        batch_processor: Any = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss = _instance("loss", loss, Loss)
        self.val_loss = loss if val_loss is None else _instance("val_loss", val_loss, Loss)
        self._train_metrics = _check_metrics(train_metrics) or _default_metrics(loss)
        self._val_metrics = _check_metrics(val_metrics) or copy.deepcopy(self._train_metrics)
        for role, metrics in (("training", self._train_metrics), ("validation", self._val_metrics)):
            for each in metrics:
                each.name = f"{role} {each.name.removeprefix('training ')}"
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self.context = _contexts(context)
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified, so it is SGD with a learning rate of 0.001.", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = _instance("trainer", trainer, Trainer)
        self.batch_processor = batch_processor or BatchProcessor()
        if not all(callable(getattr(self.batch_processor, name, None)) for name in ("fit_batch", "evaluate_batch")):
            raise MXNetValueError("batch_processor must have the methods fit_batch and evaluate_batch.")

    def _initialize(self, initializer: Any) -> None:
        if not all(map(_is_initialized, self.net.collect_params().values())):
            self.net.initialize(ctx=self.context, **({"init": initializer} if initializer else {}))
        elif initializer:
            warnings.warn("Network already fully initialized, so initializer is not used.", stacklevel=3)

    @property
    def train_metrics(self) -> list[Any]:
        """The metrics that training updates. Handlers must be given these very objects."""
        return self._train_metrics

    @property
    def val_metrics(self) -> list[Any]:
        """The metrics that ``evaluate`` updates."""
        return self._val_metrics

    def evaluate(self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None) -> None:
        """Make one pass over ``val_data``, and leave the results in ``val_metrics``."""
        _instance("val_data", val_data, DataLoader)
        for each in self.val_metrics:
            each.reset()
        handlers = self._categorize_handlers(self._prepare_default_validation_handlers(event_handlers))
        self._run_epoch(handlers, val_data, self.batch_processor.evaluate_batch, batch_axis)

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for a number of ``epochs`` or of ``batches``.

        Handlers for updates, metrics, validation and logging are added, unless ``event_handlers`` has its own.
        """
        _instance("train_data", train_data, DataLoader)
        if bool(epochs) == bool(batches):
            raise MXNetValueError(f"Give either epochs or batches, but they are {epochs} and {batches}.")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        handlers = self._categorize_handlers(self._prepare_default_handlers(val_data, event_handlers))
        self._announce(handlers, "train_begin")
        while not self._run_epoch(handlers, train_data, self.batch_processor.fit_batch, batch_axis):
            pass
        self._announce(handlers, "train_end")

    def _run_epoch(self, handlers: _Listeners, data: Any, process: Callable[..., Any], batch_axis: int) -> bool:
        self._announce(handlers, "epoch_begin")
        for batch in data:
            self._announce(handlers, "batch_begin", batch=batch)
            results = dict(zip(("label", "pred", "loss"), process(self, batch, batch_axis)[1:]))
            if self._announce(handlers, "batch_end", batch=batch, **results):
                break
        return self._announce(handlers, "epoch_end")

    def _categorize_handlers(self, event_handlers: Sequence[Any]) -> _Listeners:
        kinds = (getattr(events, event.title().replace("_", "")) for event in _Listeners._fields)
        return _Listeners(*([each for each in event_handlers if isinstance(each, kind)] for kind in kinds))

    def _announce(self, handlers: _Listeners, event: str, **facts: Any) -> bool:
        """Call every handler of an event, and tell whether any of them asks to stop."""
        answers = [getattr(each, event)(self, **facts) for each in getattr(handlers, event)]
        return any(answers)

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[Any]:
        validation = [events.ValidationHandler(val_data, self.evaluate)] if val_data else []
        defaults = [
            events.GradientUpdateHandler(),
            events.MetricHandler(self.train_metrics),
            *validation,
            events.LoggingHandler(metrics=self.train_metrics),
        ]
        stop = events.StoppingHandler()
        return _completed(
            [*listed("event_handlers", event_handlers, events.EventHandler), stop],
            defaults,
            self.train_metrics + self.val_metrics,
        )

    def _prepare_default_validation_handlers(self, event_handlers: Any) -> list[Any]:
        defaults = [events.MetricHandler(self.val_metrics), events.LoggingHandler(metrics=self.val_metrics)]
        return _completed(listed("event_handlers", event_handlers, events.EventHandler), defaults, self.val_metrics)


def _instance(name: str, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        raise MXNetValueError(f"{name} must be a Gluon {kind.__name__}, but it is a {type(value).__name__}.")
    return value


def _default_metrics(loss: Loss) -> list[Any]:
    accuracy = [metric.Accuracy()] if isinstance(loss, SoftmaxCrossEntropyLoss) else []
    return [*accuracy, metric.Loss(loss.name.rstrip("0123456789"))]


def _contexts(given: Any) -> list[Context]:
    contexts, gpus = listed("context", given, Context), num_gpus()
    for ctx in contexts:
        require(ctx.device_type != "gpu" or ctx.device_id < gpus, f"context has {ctx}, but there are {gpus} GPUs.")
    if not contexts and gpus > 1:
        warnings.warn(f"Only the first of {gpus} GPUs is used. Pass a list as context to use more.", stacklevel=3)
    return contexts or [gpu(0) if gpus else cpu()]


def _is_initialized(parameter: Any) -> bool:
    try:
        return bool(parameter.list_ctx())
    except RuntimeError:
        return False


def _completed(given: list[Any], defaults: list[Any], metrics: list[Any]) -> list[Any]:
    """Add the default handlers of which there is none yet, and put all in order."""
    added = [default for default in defaults if not any(isinstance(each, type(default)) for each in given)]
    for handler in given if added else ():
        for name, held in vars(handler).items():
            for each in (held if isinstance(held, list) else [held]) if "metric" in name else ():
                if isinstance(each, metric.EvalMetric) and each not in metrics:
                    raise MXNetValueError(
                        f"{type(handler).__name__} has a metric {each.name!r} that the estimator does not update. "
                        "Give it one of estimator.train_metrics or estimator.val_metrics."
                    )
    return sorted(given + added, key=lambda handler: getattr(handler, "priority", 0))
