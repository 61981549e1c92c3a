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
from mxnet.io._batches import DataDesc as DataDesc
from mxnet.kvstore import KVStore, _choice
from mxnet.module import _parts
from mxnet.module._running import Running
from mxnet.module._types import (
    Batch,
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
from mxnet.module.base_module import BaseModule as BaseModule
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.symbol import _checkpoints
from reglue.core.checks import one_of, require
from reglue.core.devices import CPU
from reglue.core.errors import entry_point, suggestion
from reglue.formats.files import Path

if TYPE_CHECKING:
    from mxnet.optimizer import Optimizer
    from mxnet.symbol.symbol import Symbol

__all__ = ["Module"]

Names = Sequence[str] | None


class Module(Running):
    """Trains and runs a symbol, on one or more contexts.

    ``fit`` does everything. For a loop of your own, call ``bind``, ``init_params`` and ``init_optimizer`` once, and
    then ``forward``, ``backward`` and ``update`` for each batch.

    Args:
        symbol: The graph. Each argument that is not named as data, a label or a state is a parameter.
        data_names: The inputs that a batch's ``data`` goes to.
        label_names: The inputs that its ``label`` goes to, or None if there are none.
        logger: Where progress and warnings go.
        context: A context, or a list of them. Each gets a copy of the parameters and a part of each batch.
        work_load_list: The relative sizes of those parts, by default equal.
        fixed_param_names: The parameters that are not trained.
        state_names: Inputs that are neither data nor parameters, and that ``set_states`` sets.
        group2ctxs: The context for each value of the annotation ``ctx_group``: a dict, or a list with one for each
            context.
        compression_params: For the store's ``set_gradient_compression``.

    Example:
        >>> net = sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=2), name="softmax")
        >>> batches = mx.io.NDArrayIter(nd.array([[-1], [1]]), nd.array([0, 1]), batch_size=2)
        >>> module = mx.mod.Module(net)
        >>> module.fit(batches, optimizer_params={"learning_rate": 1}, num_epoch=3)
        >>> module.score(batches, "acc")
        [('accuracy', 1.0)]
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
        """Make a module from a checkpoint. It has the parameters, and must still be bound. Other keywords go to
        ``Module``.

        Args:
            prefix: The start of the files' names.
            epoch: The number that the checkpoint was saved with.
            load_optimizer_states: Have ``init_optimizer`` read ``<prefix>-<epoch>.states`` too.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.save_checkpoint("model", 3)
            >>> loaded = mx.mod.Module.load("model", 3, label_names=None)
            >>> loaded.bind([("data", (1, 2))], for_training=False)
            >>> loaded.predict(nd.array([[3, 4]])).asnumpy().tolist()
            [[7.0]]
        """
        symbol, args, aux = _checkpoints.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._arg_params, module._aux_params, module.params_initialized = args, aux, True
        if load_optimizer_states:
            module._preload_opt_states = _checkpoints.numbered(prefix, epoch, "states")
        return module

    def save_checkpoint(
        self, prefix: Path, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write the graph to ``<prefix>-symbol.json``, and the parameters to ``<prefix>-<epoch>.params``.

        Args:
            prefix: The start of the files' names, which may include a folder.
            epoch: The number to put in the name, with four digits.
            save_optimizer_states: Also write ``<prefix>-<epoch>.states``, so that training can go on exactly.
            remove_amp_cast: Leave out the casts that mixed precision added.

        Example:
            >>> import os
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.save_checkpoint("model", 3)
            >>> sorted(os.listdir())
            ['model-0003.params', 'model-symbol.json']
        """
        args, aux = self.get_params()
        _checkpoints.save_checkpoint(prefix, epoch, self._symbol, args, aux, remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(_checkpoints.numbered(prefix, epoch, "states"))

    data_names = property(lambda self: self._data_names, doc="The names of the data.")
    label_names = property(lambda self: self._label_names, doc="The names of the labels.")
    output_names = property(lambda self: self._output_names, doc="The names of the outputs.")

    # Setting up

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
        """Make the arrays for inputs of these shapes. This comes before every other step.

        Args:
            data_shapes: A pair of name and shape, or a ``DataDesc``, for each of ``data_names``. The shapes include the
                batch axis. An iterator has them as ``provide_data``.
            label_shapes: Likewise for the labels. Prediction needs none.
            for_training: Make arrays for the gradients.
            inputs_need_grad: Compute the gradients of the data too, for ``get_input_grads``.
            force_rebind: Bind again, and keep the parameters. Without this, a second call only logs a warning.
            shared_module: A module that has parameters already. This one then uses them, and its optimizer.
            grad_req: "write", "add" or "null", for all parameters, or as a dict or a list by argument.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.output_shapes
            [('fc_output', (1, 1))]
        """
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
            # A label that label_names leaves out counts as a parameter. Skip it, as it has the old batch size.
            args = {name: array for name, array in self._arg_params.items() if not name.endswith("label")}
            self._exec_group.set_params(args, self._aux_params)
        else:
            self._sync_params_from_devices()
        self.binded = True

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
        """Give each parameter its first value, from a dict or else from ``initializer``.

        Args:
            initializer: For the parameters that get no value from a dict. A variable's own ``init`` comes first.
            arg_params: Values for the arguments, by name.
            aux_params: Values for the auxiliary states, by name.
            allow_missing: Let a dict lack some parameters, as when a new head is put on a trained model.
            force_init: Replace values that are there already. Without this, a second call only warns.
            allow_extra: Let a loaded module hold parameters that its graph lacks. Extra names in the dicts are always
                passed over.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One(), arg_params={"fc_bias": nd.array([5])}, allow_missing=True)
            >>> {name: array.asnumpy().tolist() for name, array in module.get_params()[0].items()}
            {'fc_weight': [[1.0, 1.0]], 'fc_bias': [5.0]}
        """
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
        """Copy these values into the parameters.

        Args:
            arg_params: Values for the arguments, by name.
            aux_params: Values for the auxiliary states, by name.
            allow_missing: Let the dicts lack some parameters, which then stay as they are.
            force_init: Replace values that are there already.
            allow_extra: With ``allow_missing``, pass over names that the graph lacks. Without it they always are.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.set_params({"fc_weight": nd.array([[1, 10]]), "fc_bias": nd.zeros(1)}, {})
            >>> module.predict(nd.array([[3, 4]])).asnumpy().tolist()
            [[43.0]]
        """
        if allow_missing and (force_init or not self.params_initialized):
            self._hand_out(arg_params, aux_params, allow_extra)
            self._params_dirty = True
        else:
            super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    def _hand_out(self, arg_params: Any, aux_params: Any, allow_extra: bool) -> None:
        self._group_at(1).set_params(arg_params, aux_params, allow_extra)
        self.params_initialized = True
        if self._update_on_kvstore and isinstance(self._kvstore, KVStore):  # the store has its own copies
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
    def prepare(self, data_batch: Batch | Sequence[Batch] | None, sparse_row_id_fn: RowIds | None = None) -> None:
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
        """Return two dicts by name: the arguments, and the auxiliary states.

        The arrays are on the CPU. A later call writes the newer values to the same arrays, so copy one to keep it.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> arguments, auxiliary = module.get_params()
            >>> list(arguments), auxiliary
            (['fc_weight', 'fc_bias'], {})
        """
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
        """Set the optimizer up. This comes after ``init_params``, and before ``update``.

        Args:
            kvstore: The store that sums gradients over contexts and workers: a name that ``mx.kv.create`` takes, a
                store, or None. With one context, a local name makes no store.
            optimizer: A name such as "sgd" or "adam", or an Optimizer. One that is given by name divides the gradients
                by the batch size. An instance needs ``rescale_grad`` for that.
            optimizer_params: With a name, the optimizer's keywords, as a dict or as pairs.
            force_init: Replace the optimizer that is there. Without this, a second call only logs a warning.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.init_optimizer(optimizer="adam", optimizer_params={"learning_rate": 0.001})
            >>> module.optimizer_initialized
            True
        """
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

    @entry_point
    def update(self) -> None:
        """Sum the gradients over the contexts, and apply them.

        Example:
            >>> module = mx.mod.Module(sym.FullyConnected(sym.var("data"), num_hidden=1, name="fc"), label_names=None)
            >>> module.bind([("data", (1, 2))])
            >>> module.init_params(mx.init.One())
            >>> module.init_optimizer(optimizer_params={"learning_rate": 0.5})
            >>> module.forward_backward(mx.io.DataBatch([nd.array([[3, 4]])]))
            >>> module.update()
            >>> module.get_params()[0]["fc_weight"].asnumpy().tolist()
            [[-0.5, -1.0]]
        """
        group = self._group_at(3)
        require(self.for_training, "update needs a module that was bound with for_training=True.")
        self._params_dirty = True
        arrays = group.param_arrays, group.grad_arrays
        if self._update_on_kvstore:
            _parts._update_params_on_kvstore(*arrays, self._kvstore, self._param_names)
        else:
            _parts._update_params(*arrays, self._updater, len(self._context), self._kvstore, self._param_names)
