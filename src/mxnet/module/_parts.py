"""The steps of ``Module`` as functions. Detection and face projects carry their own Module, which imports these."""

import warnings
from collections.abc import Sequence
from typing import Any

from mxnet.base import _as_list
from mxnet.io._batches import DataDesc, described
from mxnet.kvstore._choice import sum_gradients
from reglue.core.checks import require
from reglue.core.errors import suggestion


def _complain(problem: str, fatal: bool) -> None:
    require(not fatal, problem)
    warnings.warn(problem, stacklevel=5)


def _check_input_names(symbol: Any, names: Sequence[str], typename: str, throw: bool) -> None:
    arguments = symbol.list_arguments()
    for name in set(names).difference(arguments):
        _complain(f"{typename}_names has {name!r}, but the symbol does not.{suggestion(name, arguments)}", throw)


def _parse_data_desc(
    data_names: Sequence[str], label_names: Sequence[str], data_shapes: Any, label_shapes: Any
) -> tuple[list[DataDesc], list[DataDesc] | None]:
    data, labels = described(data_shapes), described(label_shapes)
    for kind, names, given in (("data", data_names, data), ("label", label_names, labels)):
        if (given or kind == "data") and sorted(names) != sorted(desc.name for desc in given):
            _complain(f"{kind}_names is {names}, but {kind}_shapes is {given}.", kind == "data")
    return data, labels or None


def _multiple_callbacks(callbacks: Any, *args: Any, **kwargs: Any) -> None:
    for callback in _as_list(callbacks or ()):
        callback(*args, **kwargs)


def _initialize_kvstore(
    kvstore: Any, param_arrays: Any, arg_params: Any, param_names: Sequence[str], update_on_kvstore: bool
) -> None:
    """Every context starts from the store's values, wherever the optimizer runs."""
    for name, arrays in zip(param_names, param_arrays):
        kvstore.broadcast(name, arg_params[name], arrays)
        if arrays[0]._is_sparse:
            kvstore.pull(name, arrays, ignore_sparse=False)


def _learned(grad_arrays: Any) -> list[int]:
    return [index for index, copies in enumerate(grad_arrays) if copies[0] is not None]


def _update_params_on_kvstore(param_arrays: Any, grad_arrays: Any, kvstore: Any, param_names: Sequence[str]) -> None:
    if learned := _learned(grad_arrays):
        names, gradients, weights = ([each[i] for i in learned] for each in (param_names, grad_arrays, param_arrays))
        sum_gradients(kvstore, names, gradients, weights)


def _update_params(
    param_arrays: Any, grad_arrays: Any, updater: Any, num_device: int, kvstore: Any = None, param_names: Any = None
) -> None:
    if not (learned := _learned(grad_arrays)):
        return
    if kvstore is not None:
        keys = [param_names[i] for i in learned] if param_names else learned
        sum_gradients(kvstore, keys, [grad_arrays[i] for i in learned], None)
    for k in range(num_device):
        updater(*zip(*((i * num_device + k, grad_arrays[i][k], param_arrays[i][k]) for i in learned)))


def _load_general(data: Any, targets: Any, major_axis: Any = None) -> None:
    """Copy each array to its target: an array, or pairs of a slice of the batch and an array."""
    for source, places, axis in zip(data, targets, major_axis or [0] * len(targets)):
        if not isinstance(places, list | tuple):
            source.copyto(places)
            continue
        for number, (rows, target) in enumerate(places):
            if isinstance(source, list | tuple):
                source[number].copyto(target)
            else:
                (source if axis < 0 else source[(*[slice(None)] * axis, rows)]).copyto(target)


def _field(batch: Any, name: str) -> Any:
    return list(zip(*(getattr(part, name) for part in batch))) if isinstance(batch, list) else getattr(batch, name)


def _load_data(batch: Any, targets: Any, major_axis: Any = None) -> None:
    _load_general(_field(batch, "data"), targets, major_axis)


def _load_label(batch: Any, targets: Any, major_axis: Any = None) -> None:
    _load_general(_field(batch, "label"), targets, major_axis)
