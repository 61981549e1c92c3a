"""Putting two copies of a block, one eager and one hybridized, through the same calls and training steps."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from mxnet import autograd
from mxnet.debug._comparison import difference, uneven
from mxnet.gluon import HybridBlock
from mxnet.gluon._compiler import Compiler
from reglue.array.array import version_of
from reglue.core import random
from reglue.core.modes import switched
from reglue.core.storage import writable
from reglue.trace.arguments import Arguments, input_names
from reglue.trace.places import array_in
from reglue.trace.snapshot import Snapshot

# Each call is (training, batch size multiple). Kinds are repeated, so that cached traces are checked too.
CALLS = [(False, 1), (False, 1), (True, 1), (True, 1), (True, 1), (False, 1), (False, 2), (True, 2), (False, 1)]
_MOST_KEPT = 2**14  # how many elements of each array are sampled after a call
_STEP = 0.01  # relative to a parameter's largest magnitude; small, so that rounding errors do not grow
_PLAIN = (bool, int, float, type(None))

Observed = dict[str, Any]


class NotCompared(Exception):
    """The text says why."""


@contextmanager
def restoring(*blocks: HybridBlock) -> Iterator[None]:
    """Put back all that the blocks' code can reach, their parameters, and the random streams."""
    snapshot = Snapshot(blocks)
    fields = [(each, dict(vars(each))) for block in blocks for _, each in block._blocks_by_path()]
    arrays = [*snapshot.reach.arrays, *(array for block in blocks for _, array in parameter_arrays(block))]
    saved = [(array, version_of(array), array._data.clone()) for array in arrays if not array._is_sparse]
    try:
        with random.rewinding():
            yield
    finally:
        snapshot.restore()
        for each, before in fields:
            vars(each).clear()
            vars(each).update(before)
        for array, version, values in saved:
            if version_of(array) != version:
                writable(array._data).copy_(values)


def parameter_arrays(block: HybridBlock) -> Iterator[tuple[str, Any]]:
    """Name them by path, since a block and its deep copy have parameters of the same names."""
    for path, each in block._blocks_by_path():
        own = {parameter: name for name, parameter in (*each._params.items(), *each._reg_params.items())}
        for parameter, name in own.items():
            if parameter._data is not None:
                yield f"{path}.{name}".lstrip("."), parameter._data[0]


def _sample(array: Any) -> Tensor:
    data: Tensor = array.tostype("default")._data if array.stype != "default" else array._data
    return data.clone() if data.numel() <= _MOST_KEPT else data.flatten()[:: data.numel() // _MOST_KEPT | 1].clone()


def _varied(array: Any, number: int, times: int) -> Any:
    """Make an input that differs from call to call. Whole numbers may be indices, so they only change places."""
    if array.stype != "default" or array._data.dim() == 0:
        return array.copy()
    data = torch.cat([array._data.roll(number, 0)] * times)
    if data.is_floating_point() and not torch.equal(data, data.round()):
        data *= 1 - number / 32
    return array._wrap(data, array._ctx)


def _call(block: HybridBlock, arguments: Arguments, number: int, training: bool, times: int) -> Observed:
    inputs = [_varied(each, number, times) for each in arguments.leaves]
    args, kwargs = arguments.rebuilt(inputs)
    with switched(recording=training, training=training):
        outputs = Arguments.of((block(*args, **kwargs),), {}).leaves
    seen: Observed = {f"output {index}": _sample(each) for index, each in enumerate(outputs)}
    seen |= {f"the input {name}": _sample(each) for name, each in zip(input_names(len(inputs)), inputs)}
    for path, each in block._blocks_by_path():
        for name, value in vars(each).items():
            if name not in each._unwatched and not name.startswith("_"):
                kept = _sample(array) if (array := array_in(value)) is not None else value
                seen |= (
                    {f"the attribute {f'{path}.{name}'.lstrip('.')}": kept}
                    if isinstance(kept, (Tensor, *_PLAIN))
                    else {}
                )
    parameters = dict(parameter_arrays(block))
    if heads := [each for each in outputs if each._tape is not None and each._data.is_floating_point()]:
        autograd.backward(heads, [head._wrap(uneven(head._data), head._ctx) for head in heads])
        for name, array in parameters.items():
            if array._fresh_grad:
                seen[f"the gradient of {name}"] = _sample(array.grad)
                _step(array)
    return seen | {f"the parameter {name}": _sample(array) for name, array in parameters.items()}


def _step(array: Any) -> None:
    """Shrink the weights. A step along a gradient that is only rounding noise would part the two copies."""
    array._fresh_grad = False
    if array.stype == "default":
        writable(array._data).mul_(1 - _STEP)


def _history(block: HybridBlock, arguments: Arguments, compiled: bool) -> list[Observed | Exception]:
    try:
        twin = copy.deepcopy(block)
    except (TypeError, RuntimeError) as error:
        raise NotCompared(f"it cannot be copied: {error}") from error
    if compiled and not (twin._active and twin._compiler):
        vars(twin).update(_active=True, _compiler=Compiler())
    history: list[Observed | Exception] = []
    with restoring(block), switched(compiling=compiled), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for number, call in enumerate(CALLS):
            try:
                history.append(_call(twin, arguments, number, *call))
            except Exception as error:
                history.append(error)
    return history


def _problem(got: Observed | Exception, want: Observed) -> str | None:
    if isinstance(got, Exception):
        return f"it fails: {got}"
    for name in want | got:
        ours, theirs = got.get(name, "missing"), want.get(name, "missing")
        if isinstance(ours, Tensor) and isinstance(theirs, Tensor):
            if text := difference(ours, theirs):
                return f"{name} {text}"
        elif isinstance(ours, Tensor) or isinstance(theirs, Tensor) or repr(ours) != repr(theirs):
            return f"{name} is {_shown(ours)} instead of {_shown(theirs)}"
    return None


def _shown(value: Any) -> str:
    return "an array" if isinstance(value, Tensor) else str(value)


def first_problem(block: HybridBlock, arguments: Arguments) -> str | None:
    """Say where a hybridized copy first parts from an eager one. Raise NotCompared if there can be no copy."""
    eager, compiled = _history(block, arguments, False), _history(block, arguments, True)
    for number, ((training, times), got, want) in enumerate(zip(CALLS, compiled, eager), 1):
        if not isinstance(want, Exception) and (text := _problem(got, want)):
            kind = ("a training step" if training else "a prediction") + " on twice the batch" * (times > 1)
            return f"in call {number}, {kind}, {text}"
    return None
