"""The interface of modules, and the loops that are built on it."""

from __future__ import annotations

import itertools
import logging
import time
import warnings
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet import metric
from mxnet import ndarray as nd
from mxnet._frontend.types import GradReqs, MaybeNone, NumpyArray
from mxnet.base import _as_list as _as_list
from mxnet.callback import BatchEndParam, as_numbers
from mxnet.initializer import Uniform
from mxnet.io import DataBatch
from mxnet.module._logging import HasLogger
from mxnet.module._parts import _multiple_callbacks
from mxnet.module._types import (
    Batch,
    BatchCallbacks,
    Batches,
    BothParams,
    EpochCallbacks,
    Initialize,
    InputShapes,
    Log,
    Outputs,
    Params,
    RowIds,
    Settings,
    Store,
)
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import _checkpoints
from reglue.core.checks import require
from reglue.core.errors import entry_point
from reglue.formats.files import Path

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.metric._base import MetricLike
    from mxnet.module.module import Module
    from mxnet.monitor import Monitor
    from mxnet.optimizer import Optimizer
    from mxnet.symbol.symbol import Symbol

__all__ = ["BaseModule"]

_STAGES = {
    "binded": "bind",
    "params_initialized": "init_params or set_params",
    "optimizer_initialized": "init_optimizer",
}


class BaseModule(HasLogger):
    """A model that is bound to shapes, given parameters, given an optimizer, and then run batch by batch."""

    def __init__(self, logger: Log = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None
        self._total_exec_bytes = 0

    def _needs(self, stages: int) -> None:
        """Check that the first stages of setting up are done."""
        for flag, method in itertools.islice(_STAGES.items(), stages):
            require(getattr(self, flag), f"The module is not ready for this. Call {method} first.")

    def _is_repeat(self, flag: str, forced: bool, keyword: str) -> bool:
        if repeat := getattr(self, flag) and not forced:
            self.logger.warning("The call to %s is ignored, as it is a repeat. Pass %s=True.", _STAGES[flag], keyword)
        return bool(repeat)

    # Loops

    def forward_backward(self, data_batch: Batch | Sequence[Batch]) -> None:
        """Run ``forward`` for training, then ``backward``."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def _measure_batch(self, eval_metric: Any, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _predicted(self, data: Any, num_batch: int | None, reset: bool, sparse_row_id_fn: Any) -> Iterator[Any]:
        self._needs(2)
        if reset:
            data.reset()
        for batch in itertools.islice(data, num_batch):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield batch

    @entry_point
    def score(
        self,
        eval_data: Batches,
        eval_metric: MetricLike,
        num_batch: int | None = None,
        batch_end_callback: BatchCallbacks | None = None,
        score_end_callback: BatchCallbacks | None = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: RowIds | None = None,
    ) -> list[tuple[str, Any]]:
        """Evaluate on an iterator, and return a list of pairs of a metric's name and value.

        The examples that fill up a last batch count too.

        Args:
            eval_data: The batches, with labels.
            eval_metric: Anything that ``mx.metric.create`` takes, such as "acc" or a list. It is reset first.
            num_batch: Stop after this many batches.
            batch_end_callback: A function of a ``BatchEndParam``, or a list of them, to call after each batch.
            score_end_callback: Likewise, to call at the end.
            reset: Reset ``eval_data`` first.
            epoch: The number to tell the callbacks.
            sparse_row_id_fn: For row_sparse parameters in a store: a function from a batch to a dict of the rows that
                it needs, by parameter name.

        Example:
            >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1), name="out")
            >>> module = mx.mod.Module(net, label_names=["out_label"])
            >>> batches = mx.io.NDArrayIter(nd.array([[3, 4]]), {"out_label": nd.array([5])})
            >>> module.bind(batches.provide_data, batches.provide_label)
            >>> module.init_params(mx.init.One())
            >>> module.score(batches, ["mae", "mse"])
            [('mae', 2.0), ('mse', 4.0)]
        """
        eval_metric = metric.create(eval_metric)
        eval_metric.reset()
        nbatch = -1
        for nbatch, eval_batch in enumerate(self._predicted(eval_data, num_batch, reset, sparse_row_id_fn)):
            self._measure_batch(eval_metric, eval_batch)
            _multiple_callbacks(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _multiple_callbacks(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self,
        eval_data: Batches,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: RowIds | None = None,
    ) -> Iterator[tuple[list[NDArray], int, DataBatch]]:
        """Yield the outputs without their padding, the number of the batch, and the batch.

        Args:
            eval_data: The batches.
            num_batch: Stop after this many batches.
            reset: Reset ``eval_data`` first.
            sparse_row_id_fn: For row_sparse parameters in a store: a function from a batch to a dict of the rows that
                it needs, by parameter name.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> batches = mx.io.NDArrayIter(nd.ones((3, 2)), batch_size=2)
            >>> [(number, outputs[0].shape) for outputs, number, batch in module.iter_predict(batches)]
            [(0, (2, 1)), (1, (1, 1))]
        """
        for number, batch in enumerate(self._predicted(eval_data, num_batch, reset, sparse_row_id_fn)):
            yield [output[: len(output) - (batch.pad or 0)].copy() for output in self.get_outputs()], number, batch

    @entry_point
    def predict(
        self,
        eval_data: Batches | NDArray | NumpyArray,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: RowIds | None = None,
    ) -> Any:
        """Return the outputs for all the examples, without those that only fill up a batch.

        One output comes as an array, and several as a list.

        Args:
            eval_data: An iterator. An array is run as one batch, and gives the first output only.
            num_batch: Stop after this many batches.
            merge_batches: Join the batches along the first axis. If not, the result has a list of outputs for each
                batch.
            reset: Reset ``eval_data`` first.
            always_output_list: Return a list even for one output.
            sparse_row_id_fn: For row_sparse parameters in a store: a function from a batch to a dict of the rows that
                it needs, by parameter name.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.predict(mx.io.NDArrayIter(nd.ones((3, 2)), batch_size=2)).asnumpy().tolist()
            [[2.0], [2.0], [2.0]]
        """
        if isinstance(eval_data, NDArray | np.ndarray):
            self.forward(DataBatch([nd.array(eval_data)]), is_train=False)
            return self.get_outputs()[0].copy()
        require(hasattr(eval_data, "reset"), f"eval_data must be an array or a DataIter, not a {type(eval_data)}.")
        batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)]
        if not merge_batches:
            return batches
        joined = [nd.concat(*parts, dim=0) for parts in zip(*batches, strict=True)]
        return joined[0] if len(joined) == 1 and not always_output_list else joined

    @entry_point
    def fit(
        self,
        train_data: Batches,
        eval_data: Batches | None = None,
        eval_metric: MetricLike = "acc",
        epoch_end_callback: EpochCallbacks | None = None,
        batch_end_callback: BatchCallbacks | None = None,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        eval_end_callback: BatchCallbacks | None = None,
        eval_batch_end_callback: BatchCallbacks | None = None,
        initializer: Initialize | None = Uniform(0.01),
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: MetricLike | None = None,
        monitor: Monitor | None = None,
        sparse_row_id_fn: RowIds | None = None,
    ) -> None:
        """Bind the module, set up its parameters and its optimizer, and train it.

        A step of setting up that has been done already is kept. Progress is logged at the level INFO, so call
        ``logging.basicConfig(level=logging.INFO)`` to see it.

        Args:
            train_data: An iterator with ``provide_data`` and ``provide_label``. It is reset after each epoch.
            eval_data: An iterator to score after each epoch.
            eval_metric: What to measure: anything that ``mx.metric.create`` takes. It does not affect the training.
            epoch_end_callback: A function of the epoch, the symbol, the arguments and the auxiliary states, such as
                ``mx.callback.do_checkpoint`` makes. Each callback may also be a list of them.
            batch_end_callback: A function of a ``BatchEndParam``, such as ``mx.callback.Speedometer``, to call after
                each training batch.
            kvstore: The store that sums gradients over contexts and workers: a name that ``mx.kv.create`` takes, a
                store, or None. With one context, a local name makes no store.
            optimizer: A name such as "sgd" or "adam", or an Optimizer. One that is given by name divides the gradients
                by the batch size. An instance needs ``rescale_grad`` for that.
            optimizer_params: With a name, the optimizer's keywords, as a dict or as pairs.
            eval_end_callback: A function of a ``BatchEndParam``, to call after each pass over ``eval_data``.
            eval_batch_end_callback: Likewise, after each batch of it.
            initializer: For the parameters that get no value from the dicts.
            arg_params: First values for the arguments, by name, such as those of a checkpoint.
            aux_params: Likewise for the auxiliary states.
            allow_missing: Let the dicts lack some parameters.
            force_rebind: Bind again, to the shapes of ``train_data``.
            force_init: Initialize parameters that have values already.
            begin_epoch: The number of the first epoch. To go on from the checkpoint ``n``, give ``n``.
            num_epoch: The number of the epoch to stop before. It is required.
            validation_metric: What to measure on ``eval_data``, by default ``eval_metric``.
            monitor: A ``mx.monitor.Monitor``, to log statistics of the values inside the graph.
            sparse_row_id_fn: For row_sparse parameters in a store: a function from a batch to a dict of the rows that
                it needs, by parameter name.

        Example:
            >>> net = sym.LinearRegressionOutput(sym.FullyConnected(sym.var("data"), num_hidden=1), name="out")
            >>> module = mx.mod.Module(net, label_names=["out_label"])
            >>> x = nd.array([[-1], [0], [1], [2]])
            >>> batches = mx.io.NDArrayIter(x, {"out_label": 3 * x + 1}, batch_size=2)
            >>> module.fit(batches, eval_metric="mse", optimizer_params={"learning_rate": 0.3}, num_epoch=20)
            >>> module.predict(nd.array([[10]])).asnumpy().round(1).tolist()
            [[31.0]]
        """
        require(num_epoch is not None, "fit needs num_epoch.")
        if force_rebind or not self.binded:
            shapes = train_data.provide_data, train_data.provide_label  # type: ignore[attr-defined]
            self.bind(*shapes, for_training=True, force_rebind=force_rebind)
        if force_init or not self.params_initialized or arg_params or aux_params:
            self.init_params(initializer, arg_params, aux_params, allow_missing, force_init)
        self.init_optimizer(kvstore, optimizer, optimizer_params)
        callbacks = epoch_end_callback, batch_end_callback, eval_end_callback, eval_batch_end_callback
        epochs = range(begin_epoch, num_epoch or 0)
        self._run_epochs(
            train_data,
            eval_data,
            eval_metric,
            validation_metric,
            *callbacks,
            epochs,
            monitor,
            sparse_row_id_fn,
            locals(),
        )

    def _run_epochs(
        self,
        train_data: Any,
        eval_data: Any,
        eval_metric: Any,
        validation_metric: Any,
        epoch_end_callback: Any,
        batch_end_callback: Any,
        eval_end_callback: Any,
        eval_batch_end_callback: Any,
        epochs: range,
        monitor: Any,
        sparse_row_id_fn: Any,
        outer: dict[str, Any],
    ) -> None:
        """Callbacks see these variables and the caller's by name, as ``param.locals``."""
        if monitor is not None:
            self.install_monitor(monitor)
        eval_metric = metric.create(eval_metric)
        for epoch in epochs:
            tic, results = time.time(), None
            eval_metric.reset()
            self._prepare_for_epoch(epoch, train_data)
            for nbatch, data_batch in enumerate(train_data):
                self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                self._measure_batch(eval_metric, data_batch)
                if monitor is not None:
                    monitor.toc_print()
                results = eval_metric.get_global_name_value()  # now, since a callback may reset the metric
                _multiple_callbacks(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, outer | locals()))
            require(results is not None, "train_data gave no batch. Reset it, or use a smaller batch size.")
            self._log_results(epoch, "Train", results)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.time() - tic)
            params = self.get_params()
            self.set_params(*params)  # gives every context the mean of their auxiliary states
            _multiple_callbacks(epoch_end_callback, epoch, self.symbol, *params)
            if eval_data is not None:
                callbacks = eval_batch_end_callback, eval_end_callback
                scores = self.score(
                    eval_data, validation_metric or eval_metric, None, *callbacks, True, epoch, sparse_row_id_fn
                )
                self._log_results(epoch, "Validation", scores)
            train_data.reset()

    def _prepare_for_epoch(self, epoch: int, train_data: Any) -> None:
        """For a subclass that has work to do before the first batch."""

    def _log_results(self, epoch: int, phase: str, results: Any) -> None:
        for name, value in as_numbers(results):
            self.logger.info("Epoch[%d] %s-%s=%f", epoch, phase, name, value)

    # Parameters

    def set_params(
        self,
        arg_params: Params | None,
        aux_params: Params | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters these values."""
        self.init_params(None, arg_params, aux_params, allow_missing, force_init, allow_extra)

    @entry_point
    def save_params(self, fname: Path) -> None:
        """Write the arguments and auxiliary states to a file."""
        _checkpoints.write(fname, *self.get_params())

    @entry_point
    def load_params(self, fname: Path) -> None:
        """Read what ``save_params`` wrote."""
        self.set_params(*_checkpoints.read(fname))

    def get_states(self, merge_multi_context: bool = True) -> Outputs:
        """Return the arrays that are carried from batch to batch."""
        return []

    def set_states(
        self, states: Sequence[NDArray | Sequence[NDArray]] | None = None, value: float | None = None
    ) -> None:
        """Set the states to the arrays ``states``, or fill them with ``value``."""
        require(not states and not value, f"A {type(self).__name__} has no states.")

    def prepare(self, data_batch: Batch | Sequence[Batch] | None, sparse_row_id_fn: RowIds | None = None) -> None:
        """Get ready for a batch. ``sparse_row_id_fn`` names the rows of row-sparse parameters that it needs."""
        if sparse_row_id_fn is not None:
            warnings.warn("sparse_row_id_fn is not called, as every row of every parameter is at hand.", stacklevel=2)

    @property
    def symbol(self) -> Symbol | MaybeNone:
        """The graph, if there is one."""
        return self._symbol

    # What a subclass writes

    @property
    def data_names(self) -> Any:
        """The names of the data."""
        raise NotImplementedError

    @property
    def output_names(self) -> Any:
        """The names of the outputs."""
        raise NotImplementedError

    @property
    def data_shapes(self) -> Any:
        """The descriptions of the data that is bound."""
        raise NotImplementedError

    @property
    def label_shapes(self) -> Any:
        """The descriptions of the labels that are bound, or None."""
        raise NotImplementedError

    @property
    def output_shapes(self) -> Any:
        """The name and the shape of each output."""
        raise NotImplementedError

    def bind(
        self,
        data_shapes: InputShapes,
        label_shapes: InputShapes | None = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Module | None = None,
        grad_req: GradReqs = "write",
    ) -> None:
        """Make the arrays for these inputs, with gradients if ``for_training``."""
        raise NotImplementedError

    def init_params(
        self,
        initializer: Initialize | None = Uniform(0.01),
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Take each parameter from the dicts, or else from ``initializer``."""
        raise NotImplementedError

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Set the optimizer up. By default it divides gradients by the batch size."""
        raise NotImplementedError

    def get_params(self) -> BothParams:
        """Return the arguments and the auxiliary states, by name."""
        raise NotImplementedError

    def forward(self, data_batch: Batch | Sequence[Batch], is_train: bool | None = None) -> None:
        """Compute the outputs for a batch."""
        raise NotImplementedError

    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute the gradients of the last forward."""
        raise NotImplementedError

    def update(self) -> None:
        """Apply the gradients."""
        raise NotImplementedError

    def get_outputs(self, merge_multi_context: bool = True) -> Outputs:
        """Return the outputs, joined over the contexts or as a list for each."""
        raise NotImplementedError

    def get_input_grads(self, merge_multi_context: bool = True) -> Outputs:
        """Return the gradients of the data, joined over the contexts or as a list for each."""
        raise NotImplementedError

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[NDArray] | Sequence[Sequence[NDArray]], pre_sliced: bool = False
    ) -> None:
        """Give the metric the last outputs. With ``pre_sliced``, there is a list of labels for each context."""
        raise NotImplementedError

    def install_monitor(self, mon: Monitor) -> None:
        """Have ``mon`` watch the executors."""
        raise NotImplementedError
