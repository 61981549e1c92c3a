"""Turns what stands between square brackets into a key and index arrays."""

import operator
from typing import Any

import numpy as np
import torch

from mxnet._frontend.dispatch import Symbolic
from reglue.array.array import Array
from reglue.core.devices import Context
from reglue.core.errors import MXNetIndexError, MXNetValueError
from reglue.core.modes import state
from reglue.ops.families.subscript import ARRAY, Key, Span


def _bound(value: Any) -> int | None:
    return value if value is None or type(value) is int else operator.index(value)


def parse_key(key: Any, cls: type[Array], ctx: Context) -> tuple[Key, list[Any]]:
    items, indices = [], []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, slice):
            item = Span(_bound(item.start), _bound(item.stop), _bound(item.step))
            if item.step == 0:
                raise MXNetValueError("The step of a slice cannot be 0.")
        elif isinstance(item, int | np.integer):
            item = int(item)
        elif isinstance(item, Array | Symbolic):
            indices.append(item)
            item = ARRAY
        elif isinstance(item, list | tuple | range | np.ndarray):
            indices.append(cls._wrap(torch.from_numpy(np.array(item).astype(np.int64)).to(ctx.device), ctx))
            if state.trace is not None:
                state.trace.constant(indices[-1], item)
            item = ARRAY
        elif item is not None and item is not Ellipsis:
            raise MXNetIndexError(
                f"An index must be an integer, a slice, None, an ellipsis, a list or an array, but it is {item!r}."
            )
        items.append(item)
    return tuple(items), indices
