"""The module for one symbol."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import optimizer as optimizers
from mxnet._frontend.types import Contexts, GradReqs
from mxnet.base import _as_list
from mxnet.initializer import InitDesc, Uniform
from mxnet.io._batches import DataDesc
from mxnet.kvstore import KVStore, _choice
from mxnet.module import _parts
from mxnet.module._types import (
    Batch,
    BothParams,
    GroupContexts,
    Initialize,
    InputShapes,
    Log,
    Outputs,
    Params,
    RowIds,
    Settings,
    Store,
)
from mxnet.module.base_module import BaseModule
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol import _checkpoints
from reglue.core.checks import one_of, require
from reglue.core.devices import CPU
from reglue.core.errors import entry_point, suggestion
from reglue.formats.files import Path

if TYPE_CHECKING:
    from mxnet.metric import EvalMetric
    from mxnet.monitor import Monitor
    from mxnet.optimizer import Optimizer
    from mxnet.symbol.symbol import Symbol

__all__ = ["Module"]

Names = Sequence[str] | None


class Module(BaseModule):
    """Runs a symbol on one or more contexts, which share each batch by ``work_load_list``.

    Every argument that is not named as data, a label or a state is a parameter.
    """

    @entry_point
    def __init__(
        self,
        symbol: Symbol,
        data_names: Names = ("data",),
        label_names: Names = ("softmax_label",),
        logger: Log = logging,
        context: Contexts = CPU,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Names = None,
        state_names: Names = None,
        group2ctxs: GroupContexts | None = None,
        compression_params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(logger)
        self._symbol, self._context = symbol, list(_as_list(context))
        self._work_load_list = work_load_list or [1] * len(self._context)
        require(len(self._work_load_list) == len(self._context), "work_load_list needs a number for each context.")
        self._group2ctxs, self._compression_params = group2ctxs, compression_params
        self._data_names, self._label_names = list(data_names or ()), list(label_names or ())
        self._state_names, self._fixed_param_names = list(state_names or ()), list(fixed_param_names or ())
        for kind in ("data", "label", "state", "fixed_param"):
            _parts._check_input_names(symbol, getattr(self, f"_{kind}_names"), kind, kind != "label")
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in symbol.list_arguments() if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._arg_params: dict[str, Any] = {}
        self._aux_params: dict[str, Any] = {}
        self._params_dirty = self._update_on_kvstore = False  # dirty: the contexts have newer values than the dicts
        self._reset_bind()
        self._optimizer: Any = None
        self._kvstore: Any = None
        self._updater: Any = None
        self._preload_opt_states: str | None = None

    def _reset_bind(self) -> None:
        self.binded = False
        self._exec_group: Any = None
        self._data_shapes: Any = None
        self._label_shapes: Any = None

    @staticmethod
    def load(prefix: Path, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Module:
        """Make a module from a checkpoint. The optimizer's states are read by ``init_optimizer``."""
        symbol, args, aux = _checkpoints.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._arg_params, module._aux_params, module.params_initialized = args, aux, True
        if load_optimizer_states:
            module._preload_opt_states = _checkpoints.numbered(prefix, epoch, "states")
        return module

    def save_checkpoint(
        self, prefix: Path, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write the graph, the parameters and, if asked, the optimizer's states."""
        args, aux = self.get_params()
        _checkpoints.save_checkpoint(prefix, epoch, self._symbol, args, aux, remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(_checkpoints.numbered(prefix, epoch, "states"))

    def _group_at(self, stages: int) -> Any:
        self._needs(stages)
        return self._exec_group

    data_names = property(lambda self: self._data_names, doc="The names of the data.")
    label_names = property(lambda self: self._label_names, doc="The names of the labels.")
    output_names = property(lambda self: self._output_names, doc="The names of the outputs.")
    data_shapes = property(lambda self: self._group_at(1).data_shapes, doc="The data that is bound.")
    label_shapes = property(lambda self: self._group_at(1).label_shapes, doc="The labels that are bound.")
    output_shapes = property(
        lambda self: self._group_at(1).get_output_shapes(), doc="The name and shape of each output."
    )

    # Setting up

    def _describe_inputs(self, data_shapes: Any, label_shapes: Any) -> tuple[Any, Any]:
        both = _parts._parse_data_desc(self._data_names, self._label_names, data_shapes, label_shapes)
        self._data_shapes, self._label_shapes = both
        return both

    @entry_point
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
        """Make the arrays for these inputs. The parameters and optimizer of ``shared_module`` are used if given."""
        if self._is_repeat("binded", force_rebind, "force_rebind"):
            return
        require(for_training or not inputs_need_grad, "inputs_need_grad needs for_training=True.")
        if self.params_initialized:
            self.get_params()
        if shared_module is not None:
            shared_module._needs(2)
        self._exec_group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            *self._describe_inputs(data_shapes, label_shapes),
            self._param_names,
            for_training,
            inputs_need_grad,
            shared_module and shared_module._exec_group,
            self.logger,
            self._fixed_param_names,
            grad_req,
            self._state_names,
            self._group2ctxs,
        )
        self._total_exec_bytes = self._exec_group._total_exec_bytes
        self.for_training, self.inputs_need_grad, self._grad_req = for_training, inputs_need_grad, grad_req
        if shared_module is not None:
            self._arg_params, self._aux_params = shared_module._arg_params, shared_module._aux_params
            self.params_initialized = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)
        elif self.params_initialized:
            # A label without a name was taken for a parameter, and has the old batch size.
            args = {name: array for name, array in self._arg_params.items() if not name.endswith("label")}
            self._exec_group.set_params(args, self._aux_params)
        else:
            self._sync_params_from_devices()
        self.binded = True

    @entry_point
    def reshape(self, data_shapes: InputShapes, label_shapes: InputShapes | None = None) -> None:
        """Change the shapes of the inputs."""
        self._group_at(1).reshape(*self._describe_inputs(data_shapes, label_shapes))

    @entry_point
    def init_params(
        self,
        initializer: Initialize | None = Uniform(0.01),
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Take each parameter from its dict. Without a dict, or with ``allow_missing``, use ``initializer``."""
        if self.params_initialized and not force_init:
            warnings.warn("The parameters have values already. Pass force_init=True to replace them.", stacklevel=3)
            return
        self._needs(1)
        self._sync_params_from_devices()
        sides = (self._arg_params, arg_params), (self._aux_params, aux_params)
        for own, given in sides:
            for name, array in own.items():
                if given is not None and name in given:
                    require(
                        given[name].shape == array.shape, f"{name} is {array.shape}, but was given {given[name].shape}."
                    )
                elif not allow_missing and (given is not None or initializer is None):
                    hint = suggestion(name, set(given or ()) - set(own))
                    require(False, f"There is no value for {name}.{hint} allow_missing=True skips such parameters.")
        attrs = self._symbol.attr_dict()
        for own, given in sides:
            for name in sorted(own):
                if given is not None and name in given:
                    given[name].copyto(own[name])
                elif initializer is not None:
                    initializer(InitDesc(name, attrs.get(name)), own[name])
        self._hand_out(self._arg_params, self._aux_params, allow_extra)

    @entry_point
    def set_params(
        self,
        arg_params: Params | None,
        aux_params: Params | None,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Give the parameters these values."""
        if allow_missing and (force_init or not self.params_initialized):
            self._hand_out(arg_params, aux_params, allow_extra)
            self._params_dirty = True
        else:
            super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    def _hand_out(self, arg_params: Any, aux_params: Any, allow_extra: bool) -> None:
        self._group_at(1).set_params(arg_params, aux_params, allow_extra)
        self.params_initialized = True
        if self._update_on_kvstore and isinstance(self._kvstore, KVStore):  # which has copies of its own
            for name in self._kvstore._store.keys() & set(arg_params or ()):
                arg_params[name].copyto(self._kvstore._store[name])

    def _sync_params_from_devices(self) -> None:
        self._exec_group.get_params(self._arg_params, self._aux_params)
        for name in self._held_by_store():
            self._kvstore.pull(name, self._arg_params[name], ignore_sparse=False)
        self._params_dirty = False

    def _held_by_store(self) -> list[str]:
        """The row_sparse parameters of which the contexts have only the rows that ``prepare`` fetched."""
        return [name for name, array in self._arg_params.items() if self._update_on_kvstore and array._is_sparse]

    @entry_point
    def prepare(self, data_batch: Batch | Sequence[Batch], sparse_row_id_fn: RowIds | None = None) -> None:
        """Fetch from the store the rows that ``sparse_row_id_fn(data_batch)`` gives for each row_sparse parameter."""
        group = self._group_at(1)
        if sparse_row_id_fn is None or not self._update_on_kvstore:
            super().prepare(data_batch, sparse_row_id_fn)
            return
        for name, rows in sparse_row_id_fn(data_batch).items():
            one_of("A key of sparse_row_id_fn's result", name, self._param_names)
            arrays = group.param_arrays[self._param_names.index(name)]
            if arrays[0]._is_sparse:
                self._kvstore.row_sparse_pull(name, arrays, row_ids=rows)
            else:
                warnings.warn(f"{name} is not row_sparse, so every row of it is at hand already.", stacklevel=3)

    def get_params(self) -> BothParams:
        """Return the arguments and the auxiliary states, by name and on the CPU."""
        require(self.params_initialized, "The module has no parameters yet. Call init_params or set_params first.")
        if self._params_dirty:
            self._sync_params_from_devices()
        return self._arg_params, self._aux_params

    @entry_point
    def init_optimizer(
        self,
        kvstore: Store = "local",
        optimizer: str | Optimizer = "sgd",
        optimizer_params: Settings = (("learning_rate", 0.01),),
        force_init: bool = False,
    ) -> None:
        """Set the optimizer up. By default it divides gradients by the batch size."""
        group = self._group_at(2)
        if self._is_repeat("optimizer_initialized", force_init, "force_init"):
            return
        self._sync_params_from_devices()
        store, in_store = _choice.choose(kvstore, len(self._context), self._arg_params)
        rescale = 1 / (group.batch_size * (store.num_workers if _choice.is_distributed(store) else 1))
        copies = 1 if in_store else len(self._context)
        names = dict(enumerate(name for name in self._param_names for _ in range(copies)))
        if isinstance(optimizer, str):
            settings = {"rescale_grad": rescale, "sym": self._symbol, "param_idx2name": names, **dict(optimizer_params)}
            instance = optimizers.create(optimizer, **settings)
        else:
            instance = optimizer
            if dict(optimizer_params) not in ({}, {"learning_rate": 0.01}):
                warnings.warn("optimizer_params go with an optimizer's name. An instance ignores them.", stacklevel=3)
            if instance.rescale_grad != rescale:
                problem = f"The optimizer's rescale_grad is {instance.rescale_grad}, not 1 / batch size = {rescale}."
                warnings.warn(problem, stacklevel=3)
        instance.idx2name = instance.idx2name or names
        self._use_optimizer(instance, store, in_store)

    def _use_optimizer(self, optimizer: Any, store: Any, in_store: bool) -> None:
        group = self._exec_group
        self._optimizer, self._kvstore, self._update_on_kvstore = optimizer, store, in_store
        self._updater = None if in_store else optimizers.get_updater(optimizer)
        if store is not None:
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            if in_store:
                store.set_optimizer(optimizer)
            _parts._initialize_kvstore(store, group.param_arrays, self._arg_params, self._param_names, in_store)
        self.optimizer_initialized = True
        if self._preload_opt_states is not None:
            self.load_optimizer_states(self._preload_opt_states)
            self._preload_opt_states = None

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use the optimizer of another module, with its states."""
        require(shared_module.optimizer_initialized, "The other module has no optimizer yet.")
        for field in ("_optimizer", "_kvstore", "_update_on_kvstore", "_updater", "optimizer_initialized"):
            setattr(self, field, getattr(shared_module, field))

    @entry_point
    def save_optimizer_states(self, fname: Path) -> None:
        """Write the optimizer's states, without its settings."""
        self._needs(3)
        (self._kvstore.save_optimizer_states if self._update_on_kvstore else self._updater._save)(fname)

    @entry_point
    def load_optimizer_states(self, fname: Path) -> None:
        """Read what ``save_optimizer_states`` wrote."""
        self._needs(3)
        (self._kvstore.load_optimizer_states if self._update_on_kvstore else self._updater._load)(fname)

    # Running

    @entry_point
    def forward(self, data_batch: Batch | Sequence[Batch], is_train: bool | None = None) -> None:
        """Compute the outputs for a batch of any shape, or for a list of one batch for each context."""
        group = self._group_at(2)
        parts: list[Any] = data_batch if isinstance(data_batch, list) else [data_batch]
        data = _resized(group.data_shapes, [part.data for part in parts])
        require(len(data) == len(group.data_shapes), f"The batch must have an array for each of {group.data_names}.")
        if data != group.data_shapes:
            labels = _resized(group.label_shapes or (), [getattr(part, "label", None) or () for part in parts])
            self.reshape(data, getattr(data_batch, "provide_label", None) or labels or self._unlabelled(data_batch))
        group.forward(data_batch, is_train)

    def _unlabelled(self, batch: Any) -> Any:
        """Labels that come back after a batch without any."""
        return [
            DataDesc(name, array.shape) for name, array in zip(self._label_names, getattr(batch, "label", None) or ())
        ]

    @entry_point
    def backward(self, out_grads: NDArray | Sequence[NDArray] | None = None) -> None:
        """Compute the gradients of the last forward."""
        self._group_at(2).backward(out_grads)

    @entry_point
    def update(self) -> None:
        """Sum the gradients over the contexts, and apply them."""
        group = self._group_at(3)
        require(self.for_training, "update needs a module that was bound with for_training=True.")
        self._params_dirty = True
        arrays = group.param_arrays, group.grad_arrays
        if self._update_on_kvstore:
            _parts._update_params_on_kvstore(*arrays, self._kvstore, self._param_names)
        else:
            _parts._update_params(*arrays, self._updater, len(self._context), self._kvstore, self._param_names)

    def get_outputs(self, merge_multi_context: bool = True) -> Outputs:
        """Return the outputs, joined over the contexts or as a list for each."""
        return self._group_at(2).get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Outputs:
        """Return the gradients of the data, joined over the contexts or as a list for each."""
        return self._group_at(2).get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> Outputs:
        """Return the arrays of ``state_names``, joined over the contexts or as a list for each."""
        return self._group_at(2).get_states(merge_multi_context)

    def set_states(
        self, states: Sequence[NDArray | Sequence[NDArray]] | None = None, value: float | None = None
    ) -> None:
        """Set the states to the arrays ``states``, or fill them with ``value``."""
        self._group_at(2).set_states(states, value)

    def update_metric(
        self, eval_metric: EvalMetric, labels: Sequence[NDArray] | Sequence[Sequence[NDArray]], pre_sliced: bool = False
    ) -> None:
        """Give the metric the last outputs. With ``pre_sliced``, there is a list of labels for each context."""
        self._group_at(1).update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Monitor) -> None:
        """Have ``mon`` watch the executors."""
        self._group_at(1).install_monitor(mon)


def _resized(descs: Sequence[DataDesc], parts: Sequence[Sequence[Any]]) -> list[DataDesc]:
    """The descriptions with the shapes of a batch, which may come in parts."""
    resized = []
    for desc, arrays in zip(descs, zip(*parts)):
        axis, sizes = DataDesc.get_batch_axis(desc.layout), zip(*(array.shape for array in arrays))
        shape = tuple(sum(each) if k == axis else each[0] for k, each in enumerate(sizes))
        resized.append(desc if shape == tuple(desc.shape) else DataDesc(desc.name, shape, desc.dtype, desc.layout))
    return resized
