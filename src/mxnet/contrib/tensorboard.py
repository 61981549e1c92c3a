"""Logging metrics for TensorBoard."""

import importlib
import sys
from typing import Any

from mxnet.callback import _read

__all__ = ["LogMetricsCallback"]


class LogMetricsCallback:
    """A callback for ``fit`` that writes each metric to ``logging_dir``, as ``prefix-name``.

    It needs the ``tensorboard`` package, unless the program has imported ``mxboard``, whose writer it then uses.
    """

    def __init__(self, logging_dir: str, prefix: str | None = None) -> None:
        self.prefix = prefix
        # mxboard cannot be imported with the protobuf that ONNX needs.
        writers = sys.modules.get("mxboard") or importlib.import_module("torch.utils.tensorboard")
        self.summary_writer = writers.SummaryWriter(logging_dir)

    def __call__(self, param: Any) -> None:
        start = "" if self.prefix is None else f"{self.prefix}-"
        for name, value in _read(param.eval_metric, then_reset=False):
            self.summary_writer.add_scalar(f"{start}{name}", value, global_step=param.epoch)
