"""Applies an optimizer to Gluon parameters."""

import functools
import itertools
import operator
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import optimizer as optimizers
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon.parameter import Parameter
from mxnet.kvstore import _choice
from mxnet.kvstore.base import KVStoreBase, create
from mxnet.kvstore.kvstore import KVStore
from reglue.core import random
from reglue.core.checks import require
from reglue.core.devices import CPU
from reglue.core.errors import MXNetValueError, entry_point
from reglue.formats import files

__all__ = ["Trainer"]

Columns = tuple[tuple[Any, ...], ...]
_ARRAYS, _IS_FRESH = operator.attrgetter("_data", "_grad"), operator.attrgetter("_fresh_grad")


class Trainer:
    """Update parameters from their gradients, with an optimizer.

    Initialize the parameters first. Weight decay applies to all of them, biases too, unless their ``wd_mult`` is 0.

    Args:
        params: The result of ``collect_params()``, or a dict or a list of parameters. All must have the same contexts.
        optimizer: An ``mx.optimizer.Optimizer``, or the name of one, such as "sgd" or "adam".
        optimizer_params: The arguments that go with a name, such as ``{"learning_rate": 0.1, "wd": 1e-4}``.
        kvstore: What sums the gradients over contexts and workers: a store, or its type, such as "device", "local" or
            "dist_sync". With None, they are not summed.
        compression_params: How to compress the gradients, as for the store's ``set_gradient_compression``.
        update_on_kvstore: Whether the store updates one copy of each weight and hands it out. If False, each context
            updates its own. None leaves the choice to the store.

    Example:
        >>> net = nn.Dense(1, in_units=1, use_bias=False)
        >>> net.initialize(mx.init.Zero())
        >>> trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.5})
        >>> x, y = nd.array([[1], [2]]), nd.array([3, 6])
        >>> for _ in range(20):
        ...     with autograd.record():
        ...         loss = gluon.loss.L2Loss()(net(x), y)
        ...     loss.backward()
        ...     trainer.step(batch_size=2)
        >>> print(net.weight.data().asnumpy().round(3))
        [[3.]]
    """

    _amp_loss_scaler: Any = None
    _listed: tuple[list[Any], list[Columns]] | None = None

    @entry_point
    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Sequence[Parameter],
        optimizer: optimizers.Optimizer | str,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: KVStoreBase | str | None = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        # Saved states identify a parameter by its index in this order.
        given: Any = params
        listed = [given[name] for name in sorted(given.keys())] if hasattr(given, "keys") else given
        if not isinstance(listed, list | tuple) or not all(isinstance(each, Parameter) for each in listed):
            raise MXNetValueError(f"params must be Parameters, as from collect_params(), but it is {params!r:.200}.")
        self._params: list[Any] = list(listed)
        self._param2idx = {param.name: index for index, param in enumerate(self._params)}
        self._contexts = self._params[0].list_ctx() if self._params else []
        for param in self._params:
            contexts = param.list_ctx()
            require(contexts == self._contexts, f"{param.name} is on {contexts}, but others are on {self._contexts}.")
            param._set_trainer(self)
        if isinstance(optimizer, optimizers.Optimizer):
            require(not optimizer_params, "optimizer_params go with the name of an optimizer, not with an instance.")
            optimizer.param_dict = dict(enumerate(self._params))
        else:
            optimizer = optimizers.create(optimizer, param_dict=dict(enumerate(self._params)), **optimizer_params or {})
        self._optimizer = optimizer
        self._updaters = [optimizers.get_updater(optimizer) for _ in self._contexts]
        self._scale = optimizer.rescale_grad
        self._compression_params = compression_params
        self._kvstore_params: dict[str, Any] = {"kvstore": kvstore, "update_on_kvstore": update_on_kvstore}
        self._reset_kvstore()
        if _choice.is_distributed(kvstore):
            self._synchronize_initial_weights()

    @functools.cached_property
    def _param_indices(self) -> dict[Any, int]:
        """Keyed by identity: a parameter listed twice is updated once, and deep copies with one name stay apart."""
        return {param: index for index, param in enumerate(self._params)}

    def _synchronize_initial_weights(self) -> None:
        """Give every worker the weights of worker 0 now, so that the first gradients are already for the same model."""
        store: Any = self._kvstore_params["kvstore"]
        store = self._kvstore_params["kvstore"] = create(store) if isinstance(store, str) else store
        store._copy_from_first([copy for param in self._params for copy in param._data or ()])
        # Deferred parameters cannot be broadcast yet, so every worker will draw them from the same random state.
        stream = random.generator(CPU).clone_state()
        position = stream.get_state()
        store._workers.copy_from_first([position])
        stream.set_state(position)
        for param in self._params:
            param._init_stream = stream if param._deferred_init else None

    @property
    def optimizer(self) -> optimizers.Optimizer:
        """The optimizer in use."""
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The optimizer's present rate."""
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the learning rate. This is refused if the optimizer has an ``lr_scheduler``.

        Args:
            lr: The new rate.

        Example:
            >>> trainer = gluon.Trainer([], "sgd", {"learning_rate": 0.5})
            >>> trainer.set_learning_rate(trainer.learning_rate / 2)
            >>> trainer.learning_rate
            0.25
        """
        self._optimizer.set_learning_rate(lr)

    # The store. It is made at the first step, when parameters with deferred shapes have values.

    def _reset_kvstore(self) -> None:
        self._kvstore: Any = None
        self._update_on_kvstore: bool | None = None
        self._kv_initialized = False
        self._params_to_init = list(self._param_indices)

    def _parameter_was_set(self, param: Parameter) -> None:
        """A store that updates weights has its own copies, which are now out of date."""
        if self._update_on_kvstore and param not in self._params_to_init:
            self._reset_kvstore()

    def _init_kvstore(self) -> None:
        arrays = {param.name: param._copies()[0] for param in self._params if not param._deferred_init}
        asked, wanted = self._kvstore_params["kvstore"], self._kvstore_params["update_on_kvstore"]
        if any(param._stype == "row_sparse" for param in self._params):
            require(asked is not None and wanted in (None, True), "row_sparse parameters are updated on the kvstore.")
            asked, wanted = create(asked) if isinstance(asked, str) else asked, True
            require(isinstance(asked, KVStore), f"A {asked.type} store cannot hold row_sparse parameters.")
        elif wanted is None and any(param._grad_stype != "default" for param in self._params):
            wanted = False  # updating on the store would copy the whole dense weight back at each step
        store, updates = _choice.choose(asked, len(self._contexts), arrays)
        if store is not None:
            if wanted and not store.is_capable(store.OPTIMIZER):
                raise MXNetValueError(f"A {store.type} store cannot run an optimizer. Pass update_on_kvstore=False.")
            self._kvstore, self._update_on_kvstore = store, updates if wanted is None else wanted
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            if self._update_on_kvstore:
                store.set_optimizer(self._optimizer)
        self._kv_initialized = True

    def _init_params(self) -> None:
        waiting = []
        for param in self._params_to_init if self._kvstore is not None else ():
            if param._deferred_init:
                waiting.append(param)
            elif param._stype == "row_sparse":
                self._kvstore._adopt(self._param_indices[param], param._copies()[0])
            else:
                copies = param.list_data()
                self._kvstore.broadcast(self._param_indices[param], copies[0], copies)
        self._params_to_init = waiting

    def _prepare(self) -> None:
        if not self._kv_initialized:
            self._init_kvstore()
        if self._params_to_init:
            self._init_params()

    def _prepare_half_step(self, name: str) -> None:
        self._prepare()
        require(not self._update_on_kvstore, f"{name}() needs a Trainer that was made with update_on_kvstore=False.")

    # Steps

    @entry_point
    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sum the gradients over the contexts, divide them by ``batch_size``, and update the parameters.

        Call it after ``backward``, outside ``autograd.record()``. It does not clear the gradients.

        Args:
            batch_size: What to divide the gradients by: the number of samples if the loss is one value for each or
                their sum, and 1 if it is their mean.
            ignore_stale_grad: Skip the parameters that no ``backward`` has reached since the last step. Otherwise they
                are an error.

        Example:
            >>> weight = gluon.Parameter("weight", shape=(1,), init="ones")
            >>> weight.initialize()
            >>> trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
            >>> with autograd.record():
            ...     loss = weight.data() * 2
            >>> loss.backward()
            >>> trainer.step(8)
            >>> weight.data().asnumpy().tolist()
            [0.75]
        """
        self._optimizer.rescale_grad = self._scale / batch_size
        self._prepare()
        self._allreduce_grads()
        self._update(ignore_stale_grad)

    @entry_point
    def allreduce_grads(self) -> None:
        """The first half of ``step``: leave the sum over the contexts in each gradient.

        Change the gradients after this, for example by clipping them, and then call ``update``. It needs
        ``update_on_kvstore=False``.

        Example:
            >>> weight = gluon.Parameter("weight", shape=(1,))
            >>> weight.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
            >>> trainer = gluon.Trainer([weight], "sgd", update_on_kvstore=False)
            >>> with autograd.record():
            ...     losses = [copy * 2 for copy in weight.list_data()]
            >>> autograd.backward(losses)
            >>> trainer.allreduce_grads()
            >>> weight.grad(mx.cpu(1)).asnumpy().tolist()
            [4.0]
        """
        self._prepare_half_step("allreduce_grads")
        self._allreduce_grads()

    @entry_point
    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of ``step``, after ``allreduce_grads``: update the parameters from the gradients as they are.

        Args:
            batch_size: What to divide the gradients by: the number of samples if the loss is one value for each or
                their sum, and 1 if it is their mean.
            ignore_stale_grad: Skip the parameters that no ``backward`` has reached since the last step. Otherwise they
                are an error.

        Example:
            >>> weight = gluon.Parameter("weight", shape=(1,), init="ones")
            >>> weight.initialize()
            >>> trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1}, update_on_kvstore=False)
            >>> with autograd.record():
            ...     loss = weight.data() * 100
            >>> loss.backward()
            >>> trainer.allreduce_grads()
            >>> norm = gluon.utils.clip_global_norm([weight.grad()], 0.5)
            >>> trainer.update(1)
            >>> print(weight.data().asnumpy().round(3))
            [0.5]
        """
        self._prepare_half_step("update")
        self._optimizer.rescale_grad = self._scale / batch_size
        self._update(ignore_stale_grad)

    def _allreduce_grads(self) -> None:
        if self._kvstore is not None:
            learned = {index: param for param, index in self._param_indices.items() if param.grad_req != "null"}
            weights = [param._copies() for param in learned.values()] if self._update_on_kvstore else None
            _choice.sum_gradients(
                self._kvstore, list(learned), [param.list_grad() for param in learned.values()], weights
            )

    def _update(self, ignore_stale_grad: bool = False) -> None:
        if self._amp_loss_scaler is not None and self._amp_loss_scaler.has_overflow(self._params):
            return
        work = [each if all(map(_IS_FRESH, each[2])) else self._fresh(each, ignore_stale_grad) for each in self._work()]
        if self._update_on_kvstore:
            return
        for updater, (indices, grads, weights) in zip(self._updaters, work):
            for weight in weights:
                weight._leaf.sink.fresh = False
            updater(indices, grads, weights)

    def _work(self) -> list[Columns]:
        """Return the indices, gradients and weights for each context. Cached until a parameter gets new arrays."""
        held = list(itertools.chain.from_iterable(map(_ARRAYS, self._param_indices)))
        if self._listed is None or not all(map(operator.is_, held, self._listed[0])):
            learned = {index: param for param, index in self._param_indices.items() if param.grad_req != "null"}
            weights = zip(*[param._copies() for param in learned.values()])
            grads = zip(*[param.list_grad() for param in learned.values()])
            self._listed = held, [(tuple(learned), *pair) for pair in zip(grads, weights)]
        return self._listed[1]

    def _fresh(self, columns: Columns, ignore_stale_grad: bool) -> Columns:
        """Leave out the parameters that backward has not reached, if that is allowed."""
        fresh = [weight._fresh_grad for weight in columns[2]]
        if not ignore_stale_grad:
            index, _, weight = (column[fresh.index(False)] for column in columns)
            raise UserWarning(
                f"The gradient of parameter {self._params[index].name!r} on {weight.context} has not been updated by "
                "backward since the last step, so the loss does not depend on it. If that is intended, "
                "pass ignore_stale_grad=True to leave such parameters as they are."
            )
        return tuple(tuple(itertools.compress(column, fresh)) for column in columns)

    # Checkpoints

    @entry_point
    def save_states(self, fname: files.Path) -> None:
        """Write the optimizer and its states, such as momenta and step counts, so that training can resume.

        The parameters are not included, nor their ``lr_mult`` and ``wd_mult``. Use ``Block.save_parameters`` too.

        Args:
            fname: The file.

        Example:
            >>> import os
            >>> net = nn.Dense(2, in_units=3)
            >>> net.initialize()
            >>> gluon.Trainer(net.collect_params(), "adam").save_states("net.states")
            >>> os.path.exists("net.states")
            True
        """
        self._prepare()
        if self._update_on_kvstore:
            self._kvstore.save_optimizer_states(fname, dump_optimizer=True)
        else:
            self._updaters[0]._save(fname, dump_optimizer=True)

    @entry_point
    def load_states(self, fname: files.Path) -> None:
        """Take over the optimizer and the states that ``save_states`` wrote, its learning rate included.

        The parameters keep their ``lr_mult`` and ``wd_mult``. If the optimizer or its scheduler is of a class of your
        own, import that first.

        Args:
            fname: The file.

        Example:
            >>> net = nn.Dense(2, in_units=3)
            >>> net.initialize()
            >>> gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.25}).save_states("net.states")
            >>> trainer = gluon.Trainer(net.collect_params(), "adam")
            >>> trainer.load_states("net.states")
            >>> trainer.learning_rate
            0.25
        """
        self._prepare()
        updaters = [self._kvstore._updater] if self._update_on_kvstore else self._updaters
        for updater in updaters:
            updater._load(fname)
            self._optimizer = updater.optimizer = updaters[0].optimizer
        counts = self._optimizer._all_index_update_counts
        for ctx in self._contexts:  # the states may have been saved on other devices
            counts.setdefault(ctx.device_id, dict(self._optimizer._index_update_count))
