"""A module with a graph for each length of input."""

from __future__ import annotations

import functools
import logging
import os
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet._frontend.types import Contexts, GradReqs
from mxnet.base import _as_list
from mxnet.initializer import Uniform
from mxnet.module._types import (
    BothParams,
    GroupContexts,
    Initialize,
    InputShapes,
    Log,
    Params,
    RowIds,
    Settings,
    Store,
)
from mxnet.module.base_module import BaseModule
from mxnet.module.module import Module
from mxnet.name import NameManager
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import _checkpoints
from reglue.core.checks import Refused, require
from reglue.core.devices import CPU
from reglue.formats.files import Path

if TYPE_CHECKING:
    from mxnet.monitor import Monitor
    from mxnet.optimizer import Optimizer
    from mxnet.symbol.symbol import Symbol

__all__ = ["BucketingModule"]


def _of_current(name: str) -> Any:
    """A method or property that is that of the current bucket's module."""
    original = getattr(Module, name)
    if isinstance(original, property):
        return property(lambda self: getattr(self._curr_module, name), doc=original.__doc__)
    return functools.wraps(original)(lambda self, *args, **kwargs: getattr(self._curr_module, name)(*args, **kwargs))


class BucketingModule(BaseModule):
    """Runs each batch on the graph for its ``bucket_key``, which is usually the length of its sequences.

    All the graphs share the default one's parameters, and its memory for outputs: copy an output to keep it beyond the
    next batch. A batch needs ``bucket_key``, ``provide_data`` and, with labels, ``provide_label``, as those of
    ``mx.rnn.BucketSentenceIter`` have. The methods are those of ``Module``.

    Args:
        sym_gen: A function from a key to a symbol, its data names and its label names.
        default_bucket_key: The key of the largest graph, which has all the parameters. It is required.
        logger: Where progress and warnings go.
        context: A context, or a list of them. Each gets a copy of the parameters and a part of each batch.
        work_load_list: The relative sizes of those parts, by default equal.
        fixed_param_names: The parameters that are not trained.
        state_names: Inputs that are neither data nor parameters, and that ``set_states`` sets.
        group2ctxs: The context for each value of the annotation ``ctx_group``: a dict, or a list with one for each
            context.
        compression_params: For the store's ``set_gradient_compression``.

    Example:
        >>> def network(length):
        ...     return sym.Embedding(sym.var("words"), input_dim=50, output_dim=8, name="table"), ["words"], None
        >>> module = mx.mod.BucketingModule(network, default_bucket_key=10)
        >>> module.bind([("words", (2, 10))])
        >>> module.init_params()
        >>> module.forward(mx.io.DataBatch([nd.ones((2, 4))], bucket_key=4, provide_data=[("words", (2, 4))]))
        >>> module.get_outputs()[0].shape
        (2, 4, 8)
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], Any],
        default_bucket_key: Hashable | None = None,
        logger: Log = logging,
        context: Contexts = CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: GroupContexts | None = None,
        compression_params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(logger)
        require(default_bucket_key is not None, "BucketingModule needs a default_bucket_key.")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._context, self._work_load_list = _as_list(context), work_load_list
        self._fixed_param_names, self._state_names = list(fixed_param_names or ()), list(state_names or ())
        self._group2ctxs, self._compression_params = group2ctxs, compression_params
        self._monitor: Any = None
        self._buckets: dict[Any, Module] = {default_bucket_key: self._make(default_bucket_key)}
        self._curr_bucket_key = default_bucket_key

    def _call_sym_gen(self, *args: Any, **kwargs: Any) -> Any:
        with NameManager():  # so that unnamed parameters get the same names in each bucket
            return self._sym_gen(*args, **kwargs)

    def _make(self, key: Any, symbol: Any = None) -> Module:
        generated, data_names, label_names = self._call_sym_gen(key)
        return Module(generated if symbol is None else symbol, data_names, label_names, **self._settings)

    @property
    def _settings(self) -> dict[str, Any]:
        names = "context", "work_load_list", "fixed_param_names", "state_names", "group2ctxs", "compression_params"
        return {"logger": self.logger, **{name: getattr(self, f"_{name}") for name in names}}

    @property
    def _params_dirty(self) -> bool:
        return self._default._params_dirty

    @_params_dirty.setter
    def _params_dirty(self, dirty: bool) -> None:
        self._default._params_dirty = dirty

    @property
    def _curr_module(self) -> Module:
        return self._buckets[self._curr_bucket_key]

    @property
    def _default(self) -> Module:
        return self._buckets[self._default_bucket_key]

    if not TYPE_CHECKING:  # a type checker uses the signatures of BaseModule
        data_names = _of_current("data_names")
        output_names = _of_current("output_names")
        data_shapes = _of_current("data_shapes")
        label_shapes = _of_current("label_shapes")
        output_shapes = _of_current("output_shapes")
        symbol = _of_current("symbol")
        backward = _of_current("backward")
        get_outputs = _of_current("get_outputs")
        get_input_grads = _of_current("get_input_grads")
        get_states = _of_current("get_states")
        set_states = _of_current("set_states")
        update_metric = _of_current("update_metric")
    save_optimizer_states = _of_current("save_optimizer_states")
    load_optimizer_states = _of_current("load_optimizer_states")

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
        """Bind the default bucket. The others are bound as batches for them come."""
        if self._is_repeat("binded", force_rebind, "force_rebind"):
            return
        require(shared_module is None, "A BucketingModule cannot share another module.")
        self._default.bind(data_shapes, label_shapes, for_training, inputs_need_grad, True, None, grad_req)
        for module in self._buckets.values():
            module.binded = module is self._default
        self.for_training, self.inputs_need_grad, self._grad_req = for_training, inputs_need_grad, grad_req
        self._curr_bucket_key, self.binded = self._default_bucket_key, True

    def switch_bucket(
        self, bucket_key: Hashable, data_shapes: InputShapes, label_shapes: InputShapes | None = None
    ) -> None:
        """Make a bucket the current one, and bind it to these shapes if it is new."""
        self._needs(1)
        module = self._buckets.get(bucket_key) or self._make(bucket_key)
        if not module.binded:
            settings = self.for_training, self.inputs_need_grad, False, self._default, self._grad_req
            module.bind(data_shapes, label_shapes, *settings)
            for own, default in zip(module._exec_group.execs, self._default._exec_group._default_execs):
                own._put_outputs_in(default)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
        self._buckets[bucket_key], self._curr_bucket_key = module, bucket_key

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
        self._default.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = True

    def set_params(
        self,
        arg_params: Params | None,
        aux_params: Params | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters these values."""
        self._default.set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = True

    def get_params(self) -> BothParams:
        """Return the arguments and the auxiliary states, by name and on the CPU."""
        return self._default.get_params()

    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Set up one optimizer for all the buckets."""
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def prepare(self, data_batch: Any, sparse_row_id_fn: RowIds | None = None) -> None:
        """Bind the batch's bucket, without making it the current one."""
        current = self._curr_bucket_key
        self.switch_bucket(data_batch.bucket_key, data_batch.provide_data, data_batch.provide_label)
        self._curr_module.prepare(data_batch, sparse_row_id_fn)
        self._curr_bucket_key = current

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Switch to the batch's bucket, and compute the outputs."""
        self.switch_bucket(data_batch.bucket_key, data_batch.provide_data, data_batch.provide_label)
        self._curr_module.forward(data_batch, is_train)

    def update(self) -> None:
        """Apply the gradients."""
        self._curr_module.update()
        self._params_dirty = True

    def install_monitor(self, mon: Monitor) -> None:
        """Have ``mon`` watch every bucket, present and future."""
        self._needs(1)
        self._monitor = mon
        for module in self._buckets.values():
            if module.binded:
                module.install_monitor(mon)

    def save_checkpoint(self, prefix: Path, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write the parameters, each bucket's graph, and the list of the keys, which must be integers."""
        keys = nd.array(list(self._buckets), dtype="int32")
        self.save_params(_checkpoints.numbered(prefix, epoch))
        for key, module in self._buckets.items():
            module.symbol.save(f"{os.fspath(prefix)}-{key}-symbol.json", remove_amp_cast)
        nd.save(f"{os.fspath(prefix)}.buckets", keys)

    @staticmethod
    def load(
        prefix: Path,
        epoch: int,
        sym_gen: Callable[[Any], Any] | None = None,
        default_bucket_key: Hashable | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Make a module from what ``save_checkpoint`` wrote."""
        keys = nd.load(f"{os.fspath(prefix)}.buckets")[0].asnumpy().tolist()
        symbols = {key: sym.load(f"{os.fspath(prefix)}-{key}-symbol.json") for key in keys}
        return BucketingModule.load_dict(
            symbols, sym_gen, default_bucket_key, *_checkpoints.load_params(prefix, epoch), **kwargs
        )

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Symbol] | None = None,
        sym_gen: Callable[[Any], Any] | None = None,
        default_bucket_key: Hashable | None = None,
        arg_params: dict[str, NDArray] | None = None,
        aux_params: dict[str, NDArray] | None = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Make a module from a symbol for each key, and the parameters."""
        if sym_dict is None or sym_gen is None or arg_params is None or aux_params is None:
            raise Refused("The symbols, sym_gen and both dicts are needed.")
        loaded = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        loaded._buckets.update({key: loaded._make(key, symbol) for key, symbol in sym_dict.items()})
        loaded._default._arg_params, loaded._default._aux_params = arg_params, aux_params
        loaded.params_initialized = loaded._default.params_initialized = True
        return loaded
