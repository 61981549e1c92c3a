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
    """What a callback is told after a batch.

    Args:
        epoch: The number of the epoch, from 0.
        nbatch: The number of the batch in it, from 0.
        eval_metric: The metric, with the batches so far.
        locals: The variables of the loop by name, such as ``self`` for the module, and ``data_batch``.

    Example:
        >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), name="out")
        >>> module = mx.mod.Module(net, label_names=["out_label"])
        >>> batches = mx.io.NDArrayIter(nd.ones((2, 3)), {"out_label": nd.ones(2)})
        >>> module.fit(batches, num_epoch=1, batch_end_callback=lambda param: print(param.epoch, param.nbatch))
        0 0
        0 1
    """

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
    """Return an ``epoch_end_callback`` that saves a checkpoint, numbered by how many epochs are done.

    Args:
        prefix: The start of the files' names.
        period: Save after every this many epochs.

    Example:
        >>> import os
        >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), name="out")
        >>> module = mx.mod.Module(net, label_names=["out_label"])
        >>> batches = mx.io.NDArrayIter(nd.ones((2, 3)), {"out_label": nd.ones(2)})
        >>> module.fit(batches, num_epoch=4, epoch_end_callback=mx.callback.do_checkpoint("model", period=2))
        >>> sorted(os.listdir())
        ['model-0002.params', 'model-0004.params', 'model-symbol.json']
    """
    return every(period, lambda *checkpoint: save_checkpoint(prefix, *checkpoint))


def module_checkpoint(
    mod: Module | BucketingModule, prefix: Path, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Return an ``epoch_end_callback`` that has a module save itself, which can include its optimizer.

    Args:
        mod: The module that is trained.
        prefix: The start of the files' names.
        period: Save after every this many epochs.
        save_optimizer_states: Also write ``<prefix>-<epoch>.states``.

    Example:
        >>> import os
        >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), name="out")
        >>> module = mx.mod.Module(net, label_names=["out_label"])
        >>> batches = mx.io.NDArrayIter(nd.ones((2, 3)), {"out_label": nd.ones(2)})
        >>> module.fit(batches, num_epoch=1, epoch_end_callback=mx.callback.module_checkpoint(module, "model", 1, True))
        >>> sorted(os.listdir())
        ['model-0001.params', 'model-0001.states', 'model-symbol.json']
    """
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
    """Return a ``batch_end_callback`` that logs the metric, at the level INFO.

    Args:
        period: Log after every this many batches.
        auto_reset: Reset the metric each time, so that it covers only the batches since.

    Example:
        >>> import logging, sys
        >>> logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
        >>> metric = mx.metric.Loss()
        >>> metric.update(None, nd.array([0.5]))
        >>> mx.callback.log_train_metric(10)(mx.model.BatchEndParam(0, 20, metric, None))
        Iter[0] Batch[20] Train-loss=0.500000
    """

    def callback(param: Any) -> None:
        for pair in _read(param.eval_metric, auto_reset) if param.nbatch % period == 0 else ():
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, *pair)

    return callback


class Speedometer:
    """A ``batch_end_callback`` that logs the examples per second and the metric, at the level INFO.

    Args:
        batch_size: The examples in a batch.
        frequent: Log after every this many batches.
        auto_reset: Reset the metric each time, so that it covers only the batches since.

    Example:
        >>> import logging, sys
        >>> logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="%(message)s")
        >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), name="out")
        >>> module = mx.mod.Module(net, label_names=["out_label"])
        >>> batches = mx.io.NDArrayIter(nd.ones((3, 3)), {"out_label": nd.ones(3)})
        >>> module.fit(batches, eval_metric="mse", num_epoch=1, batch_end_callback=mx.callback.Speedometer(1, 2))
        Epoch[0] Batch [0-2] Speed: ... samples/sec mse=...
        Epoch[0] Train-mse=...
        Epoch[0] Time cost=...
    """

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
