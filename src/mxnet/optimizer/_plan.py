"""A stock optimizer's update of a whole model, worked out once and then replayed with each step's numbers."""

import operator
from collections.abc import Sequence
from typing import Any

from mxnet.optimizer._base import Stock
from reglue.array import tape
from reglue.array.array import Array
from reglue.core.storage import count_writes, storage_of
from reglue.ops.formulas import Hyperparameters, Tensors

_DATA = operator.attrgetter("_data")
_HOOKS = ("update", "_tensors", "_rate")


def _arrays(state: Any) -> list[Any]:
    return [each for each in (state if isinstance(state, tuple) else [state]) if each is not None]


def can_plan(optimizer: Any, weights: Sequence[Any], grads: Sequence[Any], states: Sequence[Any]) -> bool:
    """Whether the update is nothing but the optimizer's formula, on dense arrays of one dtype for each parameter."""
    if any(getattr(type(optimizer), name) is not getattr(Stock, name) for name in _HOOKS):
        return False
    rows = [[weight, grad, *_arrays(state)] for weight, grad, state in zip(weights, grads, states)]
    return all(
        isinstance(each, Array) and not each._is_sparse and each._data.dtype is row[0]._data.dtype
        for row in rows
        for each in row
    ) and not any(map(optimizer._has_master, weights))


class UpdatePlan:
    def __init__(self, optimizer: Any, indices: Any, weights: Any, grads: Any, states: Sequence[Any]) -> None:
        self._optimizer, self._indices = optimizer, list(indices)
        # Handles of its own: while one from ``writable`` lives, its write counts as under way.
        rows = (optimizer._tensors(*each) for each in zip(indices, weights, grads, states))
        self._rows = [[tensor.data for tensor in row] for row in rows]
        held = [array for state in states for array in _arrays(state)]
        self._given, self._arrays = [*weights, *grads, *states], [*weights, *grads, *held]
        self._tensors = list(map(_DATA, self._arrays))
        self._written = [storage_of(array._data) for array in (*weights, *held)]
        # For each parameter, the first with the same settings; and the columns of each such group.
        self._leaders: list[int] = []
        self._groups: dict[int, list[Tensors]] = {}

    def holds(self, optimizer: Any, indices: Any, weights: Any, grads: Any, states: Sequence[Any]) -> bool:
        return (
            optimizer is self._optimizer
            and list(indices) == self._indices
            and all(map(operator.is_, (*weights, *grads, *states), self._given))
            and all(map(operator.is_, map(_DATA, self._arrays), self._tensors))
        )

    def _regroup(self, settings: Sequence[Any]) -> None:
        first: dict[Any, int] = {}
        keys = ((each, row[0].dtype, row[0].device, len(row)) for each, row in zip(settings, self._rows))
        self._leaders = [first.setdefault(key, position) for position, key in enumerate(keys)]
        members: dict[int, list[Tensors]] = {}
        for leader, row in zip(self._leaders, self._rows):
            members.setdefault(leader, []).append(row)
        self._groups = {leader: list(map(list, zip(*rows))) for leader, rows in members.items()}

    def __call__(self) -> None:
        tape.leave_trace("updates a parameter")
        optimizer, indices = self._optimizer, self._indices
        optimizer._update_count(indices)
        counts = map(optimizer._index_update_count.__getitem__, indices)
        settings = list(zip(optimizer._get_lrs(indices), optimizer._get_wds(indices), counts))
        if list(map(settings.__getitem__, self._leaders)) != settings:
            self._regroup(settings)
        rescale, clip = float(optimizer.rescale_grad), float(optimizer.clip_gradient or -1)
        try:
            for leader, columns in self._groups.items():
                lr, wd, count = settings[leader]
                optimizer._apply_all(Hyperparameters(float(lr), float(wd), rescale, clip), count, *columns)
        finally:
            count_writes(self._written)
