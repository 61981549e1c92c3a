"""Handlers that watch a metric: to keep the best model, or to stop when there is no better one."""

import math
import os
import re
import warnings
from pathlib import Path
from typing import Any

from mxnet.gluon.contrib.estimator._events import Counting, EpochEnd, TrainBegin, TrainEnd, is_due
from mxnet.metric import CompositeEvalMetric, EvalMetric
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetValueError


class _Monitoring:
    monitor: Any
    best: float

    def _watch(self, monitor: Any, mode: str) -> None:
        if not isinstance(monitor, EvalMetric) or isinstance(monitor, CompositeEvalMetric):
            raise MXNetValueError(
                f"monitor must be one of the estimator's train_metrics or val_metrics, not {monitor!r}."
            )
        one_of("mode", mode, ("auto", "min", "max"))
        if mode == "auto":
            mode = "max" if re.search("acc|f1", monitor.name, re.IGNORECASE) else "min"
            warnings.warn(
                f"Judging by its name, {monitor.name!r} gets mode={mode!r}. Pass mode to be sure.", stacklevel=3
            )
        self._sign = 1 if mode == "max" else -1
        self._forget_best()

    def _forget_best(self) -> None:
        self.best = -self._sign * math.inf

    def _improved(self, margin: float = 0) -> bool | None:
        """Tell whether the metric beats its best, which it then becomes. None if it has no value."""
        name, value = self.monitor.get()
        if math.isnan(value):
            warnings.warn(f"{name} has no value. Is it one of the estimator's metrics?", RuntimeWarning, stacklevel=2)
            return None
        better = bool(self._sign * value - margin > self._sign * self.best)
        if better:
            self.best = value
        return better


class CheckpointHandler(_Monitoring, Counting):
    """Saves the parameters and the trainer's states as ``<model_prefix>-epoch<E>batch<B>`` in ``model_dir``.

    It keeps the latest ``max_checkpoints``. With ``save_best`` it also keeps ``<model_prefix>-best``, by the metric
    ``monitor``. With ``resume_from_checkpoint``, ``fit`` goes on from the latest one.
    """

    def __init__(
        self,
        model_dir: str,
        model_prefix: str = "model",
        monitor: Any = None,
        verbose: int = 0,
        save_best: bool = False,
        mode: str = "auto",
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        max_checkpoints: int = 5,
        resume_from_checkpoint: bool = False,
    ) -> None:
        if save_best:
            self._watch(monitor, mode)
        os.makedirs(model_dir, exist_ok=True)
        self.model_dir, self.model_prefix, self.verbose = model_dir, model_prefix, verbose
        self.monitor, self.save_best = monitor, save_best
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.max_checkpoints, self.resume_from_checkpoint = max_checkpoints, resume_from_checkpoint
        self.saved_checkpoints: list[str] = []
        self._earlier_epochs = self._earlier_batches = 0

    def _files(self, stem: str) -> list[str]:
        return [os.path.join(self.model_dir, f"{stem}.{kind}") for kind in ("params", "states")]

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        super().train_begin(estimator)
        if self.save_best:
            self._forget_best()
        if self.resume_from_checkpoint:
            self._resume(estimator)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if not self.current_batch:
            self._save_graph(estimator)
        if is_due(self.current_batch + 1, self.batch_period):
            self._save(estimator)
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if is_due(self.current_epoch + 1, self.epoch_period):
            self._save(estimator)
        self.current_epoch += 1

    def _save_graph(self, estimator: Any) -> None:
        path = os.path.join(self.model_dir, f"{self.model_prefix}-symbol.json")
        if getattr(estimator.net, "_active", False) and (graph := estimator.net._cached_graph):
            graph[1].save(path)
        else:
            estimator.logger.info("Only a hybridized network has a graph to save as %s.", path)

    def _write(self, estimator: Any, stem: str) -> None:
        parameters, states = self._files(stem)
        estimator.net.save_parameters(parameters)
        estimator.trainer.save_states(states)
        if self.verbose > 0:
            estimator.logger.info("[Epoch %d] Saved %s.", self.current_epoch, parameters)

    def _save(self, estimator: Any) -> None:
        epoch, batch = self._earlier_epochs + self.current_epoch, self._earlier_batches + self.current_batch
        stem = f"{self.model_prefix}-epoch{epoch}batch{batch}"
        self._write(estimator, stem)
        self.saved_checkpoints.append(stem)
        while len(self.saved_checkpoints) > self.max_checkpoints:
            for path in self._files(self.saved_checkpoints.pop(0)):
                Path(path).unlink(missing_ok=True)
        if self.save_best and self._improved():
            self._write(estimator, f"{self.model_prefix}-best")

    def _resume(self, estimator: Any) -> None:
        by_epoch = bool(estimator.max_epoch)
        wanted, unwanted = ("epoch", "batch") if by_epoch else ("batch", "epoch")
        require(
            bool(self.epoch_period) == by_epoch != bool(self.batch_period),
            f"To resume a training that counts by {wanted}, give {wanted}_period and set {unwanted}_period to None.",
        )
        pattern = re.compile(rf"({re.escape(self.model_prefix)}-epoch(\d+)batch(\d+))\.params")
        found = [(int(m[2]), int(m[3]), m[1]) for m in map(pattern.fullmatch, os.listdir(self.model_dir)) if m]
        if not found:
            estimator.logger.info("There is no checkpoint in %s, so training starts afresh.", self.model_dir)
            return
        epoch, batch, stem = max(found)
        limit, done = (estimator.max_epoch, epoch + 1) if by_epoch else (estimator.max_batch, batch + 1)
        if done >= limit:
            raise MXNetValueError(f"{stem} has reached {wanted} {limit} already. Ask for more, or do not resume.")
        parameters, states = self._files(stem)
        estimator.net.load_parameters(parameters, ctx=estimator.context)
        estimator.trainer.load_states(states)
        setattr(estimator, f"max_{wanted}", limit - done)
        # A name holds the number of batches done if it was saved after an epoch, and else one less.
        self._earlier_epochs, self._earlier_batches = epoch + 1, batch if by_epoch else batch + 1
        estimator.logger.warning("Resuming from %s.", stem)


class EarlyStoppingHandler(_Monitoring, TrainBegin, EpochEnd, TrainEnd):
    """Ends the training once ``monitor`` has not beaten its best, or ``baseline``, for ``patience`` epochs.

    A gain counts only if it exceeds ``min_delta``.
    """

    def __init__(
        self, monitor: Any, min_delta: float = 0, patience: int = 0, mode: str = "auto", baseline: float | None = None
    ) -> None:
        self._watch(monitor, mode)
        self.monitor, self.min_delta, self.patience, self.baseline = monitor, min_delta, patience, baseline
        self._restart()

    def _restart(self) -> None:
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training = False
        self.best = -self._sign * math.inf if self.baseline is None else self.baseline

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self._restart()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        better = self._improved(self.min_delta)
        if better is not None:
            self.wait = 0 if better else self.wait + 1
            if not better and self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        if self.stop_training:
            estimator.logger.info(
                "[Epoch %d] Stopped early: %s no longer improves.", self.stopped_epoch, self.monitor.name
            )
