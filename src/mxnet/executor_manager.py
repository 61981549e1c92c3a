"""The interface for training on several contexts that came before Module."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mxnet.module import executor_group
from mxnet.module._types import Log, Params
from mxnet.module.executor_group import split_batch as _split_input_slice
from reglue.core.checks import require

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.monitor import Monitor
    from mxnet.symbol.symbol import Symbol

__all__ = ["DataParallelExecutorGroup", "DataParallelExecutorManager", "_split_input_slice"]


def _check_arguments(symbol: Any) -> None:
    for names in (symbol.list_arguments(), symbol.list_auxiliary_states()):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        require(not repeated, f"Several variables share each of the names {repeated}.")


class DataParallelExecutorGroup:
    """An executor for each context, which takes one of ``slices`` from each batch like ``train_data``."""

    def __init__(
        self,
        sym: Symbol,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        ctx: Sequence[Any],
        slices: Sequence[slice],
        train_data: Any,
        shared_group: Any = None,
    ) -> None:
        shapes = train_data.provide_data, train_data.provide_label
        loads, learned = [part.stop - part.start for part in slices], set(param_names)
        self.param_names = [name for name in arg_names if name in learned]
        self._group: Any = executor_group.DataParallelExecutorGroup(
            sym, ctx, loads, *shapes, self.param_names, True, False, shared_group and shared_group._group
        )
        self.train_execs, self.slices = self._group.execs, self._group.slices
        for field in (
            "param_arrays",
            "grad_arrays",
            "aux_arrays",
            "data_arrays",
            "label_arrays",
            "aux_names",
            "data_names",
            "label_names",
        ):
            setattr(self, field, getattr(self._group, field))

    def load_data_batch(self, data_batch: Any) -> None:
        """Give each context its part of a batch."""
        self._group._load_batch(data_batch)

    def forward(self, is_train: bool = False) -> None:
        """Compute the outputs for the batch that is loaded."""
        for each in self.train_execs:
            each.forward(is_train)

    def backward(self) -> None:
        """Compute the gradients."""
        self._group.backward()

    def update_metric(self, metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Give the metric each context's labels and outputs."""
        self._group.update_metric(metric, labels, pre_sliced)


class DataParallelExecutorManager:
    """Keeps a group of executors for ``symbol``, and with ``sym_gen`` one for each bucket."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Sequence[Any],
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Log | None = None,
        sym_gen: Callable[[Any], Any] | None = None,
    ) -> None:
        (logger or logging).info("Start training with %s", ctx)
        self.symbol, self.ctx, self.sym_gen = symbol, ctx, sym_gen
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self.slices = _split_input_slice(train_data.batch_size, work_load_list or [1] * len(ctx))
        self.execgrp = self.curr_execgrp = self._bind(symbol, train_data, None)
        self.execgrp_bucket = {train_data.default_bucket_key: self.execgrp} if sym_gen else {}

    def _bind(self, symbol: Any, data: Any, shared: Any) -> Any:
        return DataParallelExecutorGroup(symbol, self.arg_names, self.param_names, self.ctx, self.slices, data, shared)

    param_arrays = property(lambda self: self.execgrp.param_arrays, doc="Each parameter, on each context.")
    grad_arrays = property(lambda self: self.execgrp.grad_arrays, doc="Each gradient, on each context.")
    aux_arrays = property(lambda self: self.execgrp.aux_arrays, doc="Each auxiliary state, on each context.")

    def install_monitor(self, monitor: Monitor) -> None:
        """Have ``monitor`` watch the executors of ``symbol``."""
        self.execgrp._group.install_monitor(monitor)

    def set_params(self, arg_params: Params, aux_params: Params) -> None:
        """Copy values to every context."""
        self.execgrp._group.set_params(arg_params, aux_params)

    def copy_to(self, arg_params: Params, aux_params: Params) -> None:
        """Copy the mean over the contexts into the two dicts."""
        self.execgrp._group.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: Any) -> None:
        """Switch to the batch's bucket, and give each context its part."""
        if self.sym_gen is not None:
            key = data_batch.bucket_key
            if key not in self.execgrp_bucket:
                self.execgrp_bucket[key] = self._bind(self.sym_gen(key), data_batch, self.execgrp)
            self.curr_execgrp = self.execgrp_bucket[key]
        self.curr_execgrp.load_data_batch(data_batch)

    def forward(self, is_train: bool = False) -> None:
        """Compute the outputs for the batch that is loaded."""
        self.curr_execgrp.forward(is_train)

    def backward(self) -> None:
        """Compute the gradients."""
        self.curr_execgrp.backward()

    def update_metric(self, metric: EvalMetric, labels: Any, pre_sliced: bool = False) -> None:
        """Give the metric each context's labels and outputs."""
        self.curr_execgrp.update_metric(metric, labels, pre_sliced)
