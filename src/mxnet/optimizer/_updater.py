"""An optimizer together with its states."""

import pickle
from typing import Any

from mxnet.ndarray.ndarray import NDArray
from mxnet.optimizer import _saved_states
from mxnet.optimizer._base import Optimizer, Stock
from mxnet.optimizer._plan import UpdatePlan, can_plan
from reglue.core.devices import Context
from reglue.core.errors import entry_point
from reglue.core.modes import state as modes
from reglue.core.modes import switched
from reglue.formats import files
from reglue.trace.tree import mapped

__all__ = ["Updater", "get_updater"]


class Updater:
    """Applies an optimizer, and keeps its state for each parameter."""

    _plans: Any = None  # by first index, since a Module's devices share one updater

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self.states_synced: dict[Any, bool] = {}
        self.aggregate_updates = optimizer.aggregate_num > 0

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        """Update a weight from its gradient, or lists of them. This is never recorded for autograd."""
        if modes.recording:
            with switched(recording=False):
                return Updater.__call__(self, index, grad, weight)
        indices, grads, weights = (
            (index, grad, weight) if isinstance(index, list | tuple) else ([index], [grad], [weight])
        )
        if not indices:
            return None
        optimizer, synced = self.optimizer, self.states_synced
        if weights[0]._is_numpy and not type(optimizer).__module__.startswith("mxnet."):  # MXNet gave them nd arrays
            weights, grads = ([each.as_nd_ndarray() for each in group] for group in (weights, grads))
        optimizer._set_current_context(weights[0]._ctx.device_id)
        states = [
            self.states[i] if synced.get(i) and i in self.states else self._state(i, w)
            for i, w in zip(indices, weights)
        ]
        size = optimizer._batch_size()
        if size <= 0:
            for each in zip(indices, weights, grads, states):
                optimizer.update_multi_precision(*each)
        elif size == Stock.ALL:
            self._update_all(indices, weights, grads, states)
        else:
            by_dtype: dict[Any, list[Any]] = {}
            for each in zip(indices, weights, grads, states):
                by_dtype.setdefault(each[1].dtype, []).append(each)
            for rows in by_dtype.values():
                for start in range(0, len(rows), size):
                    optimizer.update_multi_precision(*zip(*rows[start : start + size]))
        return None

    def _update_all(self, *lists: Any) -> None:
        """``lists`` are the indices, weights, gradients and states."""
        plans = self._plans = self._plans or {}
        plan = plans.get(first := lists[0][0])
        if plan is None or not plan.holds(self.optimizer, *lists):
            if not can_plan(self.optimizer, *lists[1:]):
                plans.pop(first, None)
                self.optimizer.update_multi_precision(*lists)
                return
            plan = plans[first] = UpdatePlan(self.optimizer, *lists)
        plan()

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plans"}

    def _state(self, index: Any, weight: Any) -> Any:
        if index in self.states:
            self.states[index] = self.sync_state_context(self.states[index], weight.context)
        else:
            self.states[index] = self.optimizer.create_state_multi_precision(index, weight.as_nd_ndarray())
        self.states_synced[index] = True
        return self.states[index]

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """Return ``state`` with each of its arrays on ``context``."""
        return mapped(lambda each: each.as_in_context(context) if isinstance(each, NDArray) else each, state)

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """Return the states as bytes, with the optimizer's settings and counts if ``dump_optimizer``."""
        return pickle.dumps((self.states, self.optimizer) if dump_optimizer else self.states, protocol=4)

    @entry_point
    def set_states(self, states: bytes) -> None:
        """Take over what ``get_states`` returned. Nothing in the bytes is run as code."""
        self._restore(states, "the optimizer states")

    def _restore(self, content: bytes, source: str) -> None:
        self.states, optimizer = _saved_states.loads(content, source, Optimizer)
        self.optimizer, self._plans = optimizer or self.optimizer, None
        self.states_synced = dict.fromkeys(self.states, False)

    def _save(self, path: files.Path, dump_optimizer: bool = False) -> None:
        with files.replacing(path) as file:
            file.write(self.get_states(dump_optimizer))

    def _load(self, path: files.Path) -> None:
        parameters = self.optimizer.param_dict
        self._restore(files.read_bytes(path, "a pickle"), str(path))
        self.optimizer.param_dict = parameters


def get_updater(optimizer: Optimizer) -> Updater:
    """Return an ``Updater`` that has no states yet."""
    return Updater(optimizer)
