"""Checkpoints, and ``FeedForward``, the oldest way to train a symbol."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet import io, metric
from mxnet import kvstore as kvs
from mxnet._frontend.types import Contexts, MaybeNone, NumpyArray, Path
from mxnet.base import _as_list
from mxnet.callback import BatchEndParam, LogValidationMetricsCallback
from mxnet.initializer import Uniform
from mxnet.kvstore._choice import choose as _create_kvstore
from mxnet.module import BucketingModule, Module
from mxnet.module._parts import _multiple_callbacks
from mxnet.module._types import BatchCallbacks, Batches, EpochCallbacks, Initialize, Log, Params, Store
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol._checkpoints import load_checkpoint, load_params, save_checkpoint
from mxnet.symbol.symbol import Symbol
from reglue.core.checks import require
from reglue.core.devices import CPU

if TYPE_CHECKING:
    from mxnet.metric._base import MetricLike
    from mxnet.monitor import Monitor
    from mxnet.optimizer import Optimizer

__all__ = ["BatchEndParam", "FeedForward", "_create_kvstore", "load_checkpoint", "load_params", "save_checkpoint"]


class FeedForward:
    """A model to fit, predict and score on NumPy arrays or iterators. Other keywords are the optimizer's.

    ``symbol`` may be a function from a bucket key to a symbol. ``epoch_size`` fixes the number of batches in an epoch.
    """

    def __init__(
        self,
        symbol: Symbol | Callable[[Any], Symbol],
        ctx: Contexts | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Initialize | None = Uniform(0.01),
        numpy_batch_size: int = 128,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        warnings.warn("mx.mod.Module replaces FeedForward.", DeprecationWarning, stacklevel=2)
        self.symbol: Any = symbol if isinstance(symbol, Symbol) else None
        self.sym_gen = None if isinstance(symbol, Symbol) else symbol
        self.ctx, self.optimizer, self.initializer, self.kwargs = _as_list(ctx or CPU), optimizer, initializer, kwargs
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.arg_params: Params | MaybeNone = arg_params
        self.aux_params: Params | MaybeNone = aux_params
        self.allow_extra_params = allow_extra_params
        self.numpy_batch_size = numpy_batch_size
        self._predictor: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_predictor": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _batches(self, X: Any, y: Any = None, training: bool = False) -> Any:
        if not hasattr(X, "shape"):
            return X
        require(y is not None or not training, "Training on an array X needs the labels y.")
        labels = np.zeros(len(X)) if y is None else y.reshape(-1) if y.size == len(y) else y
        return io.NDArrayIter(
            X, labels, min(len(X), self.numpy_batch_size), training, "roll_over" if training else "pad"
        )

    def _module(self, data: Any, training: bool, labelled: bool = True, **settings: Any) -> Any:
        """Return a module that is bound to ``data`` and has the parameters."""
        labels = data.provide_label if labelled else None
        inputs = [desc[0] for desc in data.provide_data], [desc[0] for desc in labels or ()]
        module: Any
        with warnings.catch_warnings(action="default" if training else "ignore"):  # prediction has no use for labels
            if self.sym_gen is None:
                module = Module(self.symbol, *inputs, **settings)
            else:
                generate = self.sym_gen
                module = BucketingModule(lambda key: (generate(key), *inputs), data.default_bucket_key, **settings)
            module.bind(data.provide_data, labels, training)
        self.symbol = module.symbol
        if training:
            module.init_params(self.initializer, self.arg_params, self.aux_params, allow_missing=True)
        else:
            require(self.arg_params is not None, "The model has no parameters yet. Call fit or load first.")
            module.set_params(self.arg_params, self.aux_params, True, allow_extra=self.allow_extra_params)
        return module

    def _predicting(self, data: Any) -> Any:
        """The labels are not bound, since an iterator for prediction often has dummies of any shape."""
        key = data.provide_data, id(self.arg_params)
        if self._predictor is None or self._predictor[0] != key:
            self._predictor = key, self._module(data, False, labelled=False, context=self.ctx[0])
        return self._predictor[1]

    def _init_predictor(self, input_shapes: Any, type_dict: Any = None) -> None:
        """Bind ``_pred_exec``, which programs then run themselves."""
        types = type_dict or {}
        data = [io.DataDesc(name, shape, types.get(name, np.float32)) for name, shape in input_shapes]
        self._predicting(SimpleNamespace(provide_data=data))

    @property
    def _pred_exec(self) -> Any:
        """The executor of the last prediction."""
        return self._predictor and self._predictor[1]._exec_group.execs[0]

    def predict(
        self,
        X: Batches | NDArray | NumpyArray,
        num_batch: int | None = None,
        return_data: bool = False,
        reset: bool = True,
    ) -> Any:
        """Return the outputs as NumPy arrays, and with ``return_data`` the data and the labels too."""
        data = self._batches(X)
        rows = []
        for outputs, _, batch in self._predicting(data).iter_predict(data, num_batch, reset):
            inputs = ([a[: len(a) - (batch.pad or 0)] for a in side or ()] for side in (batch.data, batch.label))
            rows.append((outputs, *inputs) if return_data else (outputs,))
        joined = [[np.concatenate([part.asnumpy() for part in parts]) for parts in zip(*side)] for side in zip(*rows)]
        results = tuple(arrays[0] if len(arrays) == 1 else arrays for arrays in joined)
        return results[0] if len(results) == 1 else results

    def score(
        self,
        X: Batches | NDArray | NumpyArray,
        eval_metric: MetricLike = "acc",
        num_batch: int | None = None,
        batch_end_callback: BatchCallbacks | None = None,
        reset: bool = True,
    ) -> Any:
        """Return the value of a metric over the iterator ``X``."""
        data, measure = self._batches(X), metric.create(eval_metric)
        measure.reset()
        module = self._predicting(data)
        for nbatch, batch in enumerate(module._predicted(data, num_batch, reset, None)):
            measure.update(batch.label, module.get_outputs())
            _multiple_callbacks(batch_end_callback, BatchEndParam(0, nbatch, measure, locals()))
        return measure.get()[1]

    def fit(
        self,
        X: Batches | NDArray | NumpyArray,
        y: NDArray | NumpyArray | None = None,
        eval_data: Any = None,
        eval_metric: MetricLike = "acc",
        epoch_end_callback: EpochCallbacks | None = None,
        batch_end_callback: BatchCallbacks | None = None,
        kvstore: Store = "local",
        logger: Log | None = None,
        work_load_list: Sequence[float] | None = None,
        monitor: Monitor | None = None,
        eval_end_callback: BatchCallbacks = LogValidationMetricsCallback(),
        eval_batch_end_callback: BatchCallbacks | None = None,
    ) -> None:
        """Train on an iterator, or on the arrays ``X`` and ``y``. ``eval_data`` is an iterator or such a pair."""
        data = self._batches(X, y, training=True)
        data.reset()
        require(self.num_epoch is not None, "fit needs a model that was made with num_epoch.")
        if isinstance(eval_data, tuple | list):
            eval_data = self._batches(np.asarray(eval_data[0]), np.asarray(eval_data[1]))
        module = self._module(data, True, context=self.ctx, logger=logger or logging, work_load_list=work_load_list)
        module.init_optimizer(kvstore, self.optimizer, self.kwargs)
        callbacks = epoch_end_callback, batch_end_callback, eval_end_callback, eval_batch_end_callback
        self._train(module, data, eval_data, eval_metric, monitor, *callbacks)

    def _train(
        self,
        module: Any,
        data: Any,
        eval_data: Any,
        eval_metric: Any,
        monitor: Any,
        epoch_end_callback: Any,
        batch_end_callback: Any,
        eval_end_callback: Any,
        eval_batch_end_callback: Any,
    ) -> None:
        if self.epoch_size is not None:
            data = io.ResizeIter(data, self.epoch_size, reset_internal=False)

        def after_batch(param: BatchEndParam) -> None:  # FeedForward counts batches from 1
            _multiple_callbacks(batch_end_callback, param._replace(nbatch=param.nbatch + 1))

        if type(eval_end_callback) is LogValidationMetricsCallback:
            eval_end_callback = None  # the module logs the same lines
        callbacks = epoch_end_callback, after_batch, eval_end_callback, eval_batch_end_callback
        module._run_epochs(
            data,
            eval_data,
            eval_metric,
            None,
            *callbacks,
            range(self.begin_epoch, self.num_epoch or 0),
            monitor,
            None,
            locals(),
        )
        (self.arg_params, self.aux_params), self._predictor = module.get_params(), None

    def save(self, prefix: Path, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default numbered ``num_epoch``."""
        number = self.num_epoch if epoch is None else epoch
        require(number is not None, "save needs an epoch.")
        save_checkpoint(prefix, number or 0, self.symbol, self.arg_params, self.aux_params, remove_amp_cast)

    @staticmethod
    def load(prefix: Path, epoch: int, ctx: Contexts | None = None, **kwargs: Any) -> FeedForward:
        """Make a model from a checkpoint."""
        symbol, args, aux = load_checkpoint(prefix, epoch)
        return FeedForward(symbol, ctx, arg_params=args, aux_params=aux, begin_epoch=epoch, **kwargs)

    @staticmethod
    def create(
        symbol: Symbol | Callable[[Any], Symbol],
        X: Batches | NDArray | NumpyArray,
        y: NDArray | NumpyArray | None = None,
        ctx: Contexts | None = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: str | Optimizer = "sgd",
        initializer: Initialize | None = Uniform(0.01),
        eval_data: Any = None,
        eval_metric: MetricLike = "acc",
        epoch_end_callback: EpochCallbacks | None = None,
        batch_end_callback: BatchCallbacks | None = None,
        kvstore: Store = "local",
        logger: Log | None = None,
        work_load_list: Sequence[float] | None = None,
        eval_end_callback: BatchCallbacks = LogValidationMetricsCallback(),
        eval_batch_end_callback: BatchCallbacks | None = None,
        **kwargs: Any,
    ) -> FeedForward:
        """Make a model and ``fit`` it."""
        model = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        settings = epoch_end_callback, batch_end_callback, kvstore, logger, work_load_list, None
        model.fit(X, y, eval_data, eval_metric, *settings, eval_end_callback, eval_batch_end_callback)
        return model


def _create_sparse_kvstore(kvstore: Any) -> tuple[Any, bool]:
    """Return a store for row_sparse parameters, which always runs the optimizer."""
    store = kvs.create(kvstore) if isinstance(kvstore, str) else kvstore
    require(isinstance(store, kvs.KVStore), f"Sparse parameters need a KVStore or its name, not {kvstore!r}.")
    return store, True


def _train_multi_device(
    symbol: Any,
    ctx: Any,
    arg_names: Sequence[str],
    param_names: Sequence[str],
    aux_names: Sequence[str],
    arg_params: Any,
    aux_params: Any,
    begin_epoch: int,
    end_epoch: int,
    epoch_size: int | None,
    optimizer: Any,
    kvstore: Any,
    update_on_kvstore: bool,
    train_data: Any,
    eval_data: Any = None,
    eval_metric: Any = None,
    epoch_end_callback: Any = None,
    batch_end_callback: Any = None,
    logger: Any = None,
    work_load_list: Any = None,
    monitor: Any = None,
    eval_end_callback: Any = None,
    eval_batch_end_callback: Any = None,
    sym_gen: Any = None,
) -> None:
    """The loop of ``FeedForward.fit``, for programs that make the store themselves. It trains the dicts in place."""
    with warnings.catch_warnings(action="ignore"):
        model = FeedForward(sym_gen or symbol, ctx, end_epoch, epoch_size, arg_params=arg_params, aux_params=aux_params)
    model.begin_epoch = begin_epoch
    fixed = [name for name in arg_names if name not in param_names]
    settings = {"logger": logger or logging, "work_load_list": work_load_list, "fixed_param_names": fixed}
    module = model._module(train_data, True, context=model.ctx, **settings)
    (module._default if sym_gen else module)._use_optimizer(optimizer, kvstore, update_on_kvstore)
    module.optimizer_initialized = True
    train_data.reset()
    callbacks = epoch_end_callback, batch_end_callback, eval_end_callback, eval_batch_end_callback
    model._train(module, train_data, eval_data, eval_metric, monitor, *callbacks)
    for names, trained, given in zip((param_names, aux_names), module.get_params(), (arg_params, aux_params)):
        for name in names:
            trained[name].copyto(given[name])
