"""Functions for ``fit`` to call after each batch or epoch. Their log lines are MXNet's, which tools parse."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mxnet.symbol._checkpoints import save_checkpoint

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.module import BucketingModule, Module

from mxnet._frontend.types import MaybeNone, Path

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


class BatchEndParam(NamedTuple):
    """What a callback is told after a batch."""

    epoch: int
    nbatch: int
    eval_metric: EvalMetric | MaybeNone
    locals: dict[str, Any] | MaybeNone


def every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    """Make an epoch callback that passes on the number of finished epochs, whenever ``period`` divides it."""

    def callback(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % max(int(period), 1) == 0:
            save(iter_no + 1, sym, arg, aux)

    return callback


def do_checkpoint(prefix: Path, period: int = 1) -> Callable[..., None]:
    """Return an epoch callback that saves a checkpoint every ``period`` epochs."""
    return every(period, lambda *checkpoint: save_checkpoint(prefix, *checkpoint))


def module_checkpoint(
    mod: Module | BucketingModule, prefix: Path, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Return an epoch callback that has ``mod`` save itself every ``period`` epochs."""
    return every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, save_optimizer_states))


def as_numbers(results: Iterable[tuple[str, Any]]) -> list[tuple[str, float]]:
    """A metric may be an array of one value, which NumPy 2 does not format as a number."""
    return [(name, np.asarray(value).item()) for name, value in results]


def _read(metric: Any, then_reset: bool) -> list[tuple[str, float]]:
    values = [] if metric is None else as_numbers(metric.get_name_value())
    if values and then_reset:
        metric.reset_local()
    return values


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """Return a batch callback that logs the metric every ``period`` batches, and may then reset it."""

    def callback(param: Any) -> None:
        for pair in _read(param.eval_metric, auto_reset) if param.nbatch % period == 0 else ():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, *pair)

    return callback


class Speedometer:
    """Logs the speed and the metric every ``frequent`` batches. With ``auto_reset`` the metric covers only those."""

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0  # subclasses use these

    def __call__(self, param: BatchEndParam) -> None:
        count, now = param.nbatch, time.time()
        running, self.last_count = self.init and count >= self.last_count, count
        if running:
            if count % self.frequent:
                return
            speed = self.frequent * self.batch_size / max(now - self.tic, 1e-9)
            first = count - self.frequent if self.auto_reset else 0
            place = "Iter[{0}] Batch [{2}]" if param.eval_metric is None else "Epoch[{0}] Batch [{1}-{2}]"
            values = "".join(f"\t{name}={value:f}" for name, value in _read(param.eval_metric, self.auto_reset))
            logging.info("%s\tSpeed: %.2f samples/sec%s", place.format(param.epoch, first, count), speed, values)
        self.init, self.tic = True, now


class ProgressBar:
    """Logs a bar of ``length`` characters that fills over ``total`` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = ("=" * round(self.bar_len * param.nbatch / self.total)).ljust(self.bar_len, "-")
        logging.info("[%s] %d%%\r", bar, math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """Logs the metric at the end of an evaluation."""

    def __call__(self, param: BatchEndParam) -> None:
        for pair in _read(param.eval_metric, False):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, *pair)
