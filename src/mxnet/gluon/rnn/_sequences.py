"""A sequence is either one array with a time axis, or a list of steps. This converts between the two."""

import functools
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from mxnet import ndarray, symbol
from mxnet.ndarray import NDArray
from mxnet.symbol import Symbol
from reglue.core.checks import require
from reglue.core.modes import state


def is_merged(sequence: Any) -> bool:
    """Tell one array from a list of them. A group of symbols counts as a list."""
    return isinstance(sequence, NDArray) or (isinstance(sequence, Symbol) and len(sequence._values) == 1)


def as_list(arrays: Any) -> list[Any]:
    return [arrays] if is_merged(arrays) else list(arrays)


def sample_of(sequence: Any) -> Any:
    return sequence if is_merged(sequence) else sequence[0]


def api_of(sequence: Any) -> Any:
    return symbol if isinstance(sample_of(sequence), Symbol) else ndarray


def time_axis(layout: str) -> int:
    require("T" in layout and "N" in layout, f"layout must name the axes T and N, as 'NTC' does, but it is {layout!r}.")
    return layout.index("T")


def as_steps(sequence: Any, length: int | None, axis: int) -> list[Any]:
    if is_merged(sequence) and not isinstance(sequence, NDArray):
        return list(symbol.split(sequence, num_outputs=length or sequence.shape[axis], axis=axis, squeeze_axis=1))
    found = sequence.shape[axis] if is_merged(sequence) else len(sequence)
    require(length in (None, found), f"length is {length}, but the inputs have {found} steps.")
    if is_merged(sequence):
        return as_list(ndarray.split(sequence, num_outputs=found, axis=axis, squeeze_axis=1))
    return list(sequence)


def merged(sequence: Any, axis: int) -> Any:
    return sequence if is_merged(sequence) else api_of(sequence).stack(*sequence, axis=axis)


def arranged(sequence: Any, length: int | None, axis: int, merge: bool | None) -> Any:
    """Return one array if ``merge``, a list if it is False, and whichever it was if it is None."""
    if merge is None:
        return sequence
    return merged(sequence, axis) if merge else as_steps(sequence, length, axis)


def masked(sequence: Any, valid_length: Any, axis: int) -> Any:
    """Return one array, with zeros beyond each sample's length."""
    return api_of(sequence).SequenceMask(merged(sequence, axis), valid_length, use_sequence_length=True, axis=axis)


def reversed_steps(steps: list[Any], valid_length: Any) -> list[Any]:
    if valid_length is None:
        return steps[::-1]
    flipped = api_of(steps).SequenceReverse(merged(steps, 0), valid_length, use_sequence_length=True)
    return as_steps(flipped, len(steps), 0)


def zeros_like_batch(sample: Any, batch_axis: int) -> tuple[int, Callable[..., Any]]:
    """The batch size and the function with which ``begin_state`` makes states that suit ``sample``.

    A Symbol's batch size is left to inference, so that one trace serves every size.
    """
    if isinstance(sample, NDArray):
        return sample.shape[batch_axis], functools.partial(_zeros, ndarray, ctx=sample.context, like=sample)
    return -1 if state.np_shape else 0, functools.partial(_zeros, symbol, like=sample if sample._has_value else None)


def _zeros(F: ModuleType, *args: Any, like: Any, **options: Any) -> Any:
    # Integer inputs are indices for an embedding, and say nothing about the states.
    if like is not None and np.dtype(like.dtype).kind == "f":
        options["dtype"] = like.dtype
    return F.zeros(*args, **options)
