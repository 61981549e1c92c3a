"""What happens around each batch and epoch of an ``Estimator``."""

import math
import time
from collections.abc import Callable
from typing import Any

from mxnet import metric
from mxnet.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    Counting,
    EpochBegin,
    EpochEnd,
    TrainBegin,
    TrainEnd,
    is_due,
)
from mxnet.gluon.contrib.estimator._events import EventHandler as EventHandler
from mxnet.gluon.contrib.estimator._monitoring import CheckpointHandler, EarlyStoppingHandler
from mxnet.gluon.contrib.estimator.utils import _check_metrics
from reglue.core.errors import MXNetValueError

__all__ = [
    "BatchBegin",
    "BatchEnd",
    "CheckpointHandler",
    "EarlyStoppingHandler",
    "EpochBegin",
    "EpochEnd",
    "GradientUpdateHandler",
    "LoggingHandler",
    "MetricHandler",
    "StoppingHandler",
    "TrainBegin",
    "TrainEnd",
    "ValidationHandler",
]


class StoppingHandler(Counting):
    """Ends the training after a number of epochs or batches. A limit that is not given is that of ``fit``."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self._limits = self.max_epoch, self.max_batch = max_epoch, max_batch
        self.stop_training = False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        super().train_begin(estimator)
        self.max_epoch, self.max_batch = self._limits[0] or estimator.max_epoch, self._limits[1] or estimator.max_batch
        self.stop_training = False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        self.stop_training |= self.current_batch == self.max_batch
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch == self.max_epoch
        return self.stop_training


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step after each batch, whose size is the number of losses."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        losses = kwargs["loss"]
        estimator.trainer.step(sum(map(len, losses)) if isinstance(losses, list) else len(losses))


class MetricHandler(EpochBegin, BatchEnd):
    """Resets ``metrics`` for each epoch, and updates them after each batch."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = _check_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        for each in self.metrics:
            each.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        for each in self.metrics:
            each.update(kwargs["label"], kwargs["loss" if isinstance(each, metric.Loss) else "pred"])


class ValidationHandler(Counting):
    """Calls ``eval_fn`` on ``val_data``, with ``event_handlers``, every so many epochs or batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.event_handlers = val_data, eval_fn, event_handlers
        self.epoch_period, self.batch_period, self.priority = epoch_period, batch_period, priority

    def _validate_if(self, due: bool, estimator: Any) -> None:
        if due:
            self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1
        self._validate_if(is_due(self.current_batch, self.batch_period), estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1
        self._validate_if(is_due(self.current_epoch, self.epoch_period), estimator)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Logs times and ``metrics`` after each epoch, and every ``log_interval`` batches if that is a number.

    The lines keep MXNet's format, since people parse them.
    """

    def __init__(self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise MXNetValueError(f"log_interval must be 'epoch' or a number of batches, but it is {log_interval!r}.")
        self.log_interval, self.metrics, self.priority = log_interval, _check_metrics(metrics), priority
        self._restart()

    def _restart(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.log_interval_time = 0.0
        self.train_start = self.epoch_start = self.batch_start = time.time()

    def _report(self, estimator: Any, heading: str) -> None:
        values = ", ".join(f"{name}: {value:.4f}" for each in self.metrics for name, value in each.get_name_value())
        estimator.logger.info(f"{heading} {values}".rstrip(", "))

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._restart()
        name, rate = type(estimator.trainer.optimizer).__name__, estimator.trainer.learning_rate
        estimator.logger.info(f"Training begin: using optimizer {name} with current learning rate {rate:.4f} ")
        span = f"{estimator.max_epoch} epochs" if estimator.max_epoch else f"{estimator.max_batch} batches"
        estimator.logger.info(f"Train for {span}.")

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.epoch_start = time.time()
        line = f"[Epoch {self.current_epoch}] Begin, current learning rate: {estimator.trainer.learning_rate:.4f}"
        estimator.logger.info(line if any("training" in each.name for each in self.metrics) else "Validation Begin")

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.batch_start = time.time()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(self.log_interval, int):
            self.log_interval_time += time.time() - self.batch_start
            self.processed_samples += len(kwargs["batch"][0])
            if is_due(self.batch_index, self.log_interval):
                place = f"[Epoch {self.current_epoch}][Batch {self.batch_index}][Samples {self.processed_samples}]"
                self._report(estimator, f"{place} time/interval: {self.log_interval_time:.3f}s")
                self.log_interval_time = 0
        self.batch_index += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._report(estimator, f"[Epoch {self.current_epoch}] Finished in {time.time() - self.epoch_start:.3f}s,")
        self.current_epoch, self.batch_index = self.current_epoch + 1, 0

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        seconds = int(time.time() - self.train_start)
        self._report(estimator, f"Train finished using total {seconds}s with {self.current_epoch} epochs.")
