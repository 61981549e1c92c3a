"""Logging metrics for TensorBoard."""

import importlib
from typing import Any

from mxnet.callback import _read

__all__ = ["LogMetricsCallback"]


class LogMetricsCallback:
    """A callback for ``fit`` that writes each metric to ``logging_dir``, as ``prefix-name``. It needs ``mxboard``."""

    def __init__(self, logging_dir: str, prefix: str | None = None) -> None:
        self.prefix = prefix
        self.summary_writer = importlib.import_module("mxboard").SummaryWriter(logging_dir)

    def __call__(self, param: Any) -> None:
        start = "" if self.prefix is None else f"{self.prefix}-"
        for name, value in _read(param.eval_metric, then_reset=False):
            self.summary_writer.add_scalar(f"{start}{name}", value, global_step=param.epoch)
