"""Boolean indices, which ``nd`` does not have. They become arrays of positions, as NumPy defines them."""

from typing import Any

import numpy as onp

from mxnet._frontend.methods import Methods
from mxnet.numpy._calls import call, operand, parts

_PLAIN = (int, slice, type(None), type(...))


def is_mask(item: Any) -> bool:
    return isinstance(item, Methods) and item._has_dtype(bool)


def without_masks(array: Any, key: Any) -> tuple[Any, Any]:
    """Return a key without booleans, and the array or the view of it to which that applies."""
    given = key if isinstance(key, tuple) else (key,)
    if all(type(item) in _PLAIN for item in given):
        return array, key
    items = []
    for item in given:
        if isinstance(item, bool | onp.bool_ | list | tuple | onp.ndarray):
            item = onp.asarray(item)
            item = operand(item, array) if item.dtype == bool else item
        items.append(item)
    if not any(map(is_mask, items)):
        return array, tuple(items)
    widths = [item.ndim if is_mask(item) else int(item is not None and item is not ...) for item in items]
    axis, rest = 0, array.ndim - sum(widths)
    found: list[Any] = []
    for item, width in zip(items, widths):
        if is_mask(item):
            if not width:  # one truth value selects all or nothing of a new axis
                array, item, width = array[(*[slice(None)] * axis, None)], item.reshape(1), 1
            coordinates = call("_mask_positions", array, item, axis=axis)
            found += parts(call("split", coordinates, num_outputs=width, squeeze_axis=True))
        else:
            found.append(item)
        axis += rest if item is ... else width
    return array, tuple(found)
