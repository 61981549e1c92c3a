"""``x[key]`` and ``x[key] = value``. Arrays and traces share these; export spells them with MXNet's operators."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue.core import torch_private
from reglue.core.errors import Invalid, MXNetIndexError, MXNetValueError
from reglue.ops import rules
from reglue.ops.attributes import Scalar, Shape
from reglue.ops.families.creation import constant
from reglue.ops.registry import Kernel, op
from reglue.ops.rules import Attrs, Shapes, Spec


class Span(NamedTuple):
    """A slice that can be hashed."""

    start: int | None = None
    stop: int | None = None
    step: int | None = None

    def over(self, size: int) -> range:
        return range(*slice(*self).indices(size))


ARRAY = "array"  # stands in a key for the next index array among the inputs
Key = tuple[Any, ...]  # of int, Span, None, Ellipsis and ARRAY
_INDICES = tuple(f"indices{i}" for i in range(32))


def spelled_out(key: Key, rank: int) -> Key:
    """Return the key with one item for every axis, and no Ellipsis."""
    used = sum(item is not None and item is not Ellipsis for item in key)
    if used > rank or key.count(Ellipsis) > 1:
        problem = f"it has {used} indices for {rank} axes" if used > rank else "it has more than one ellipsis"
        raise Invalid(f"the index does not fit: {problem}.", kind=MXNetIndexError)
    at = key.index(Ellipsis) if Ellipsis in key else len(key)
    return key[:at] + (Span(),) * (rank - used) + key[at + 1 :]


def gathered_position(key: Key) -> int:
    """Where the axes of the index arrays go: in their place if they stand together, else first, as in NumPy."""
    places = [place for place, item in enumerate(key) if isinstance(item, int) or item == ARRAY]
    return places[0] if places[-1] - places[0] == len(places) - 1 else 0


def _out_of_range(index: int, axis: int, size: int) -> Invalid:
    return Invalid(f"index {index} is out of range for axis {axis}, whose size is {size}.", kind=MXNetIndexError)


def selected_shape(shape: Shape, key: Key, indices: Sequence[Shape]) -> Shape:
    key = spelled_out(key, len(shape))
    result, axes = [], iter(enumerate(shape))
    for item in key:
        if item is None:
            result.append(1)
            continue
        axis, size = next(axes)
        if isinstance(item, Span):
            result.append(-1 if size == -1 else len(item.over(size)))
        elif item != ARRAY and size != -1 and not -size <= item < size:
            raise _out_of_range(item, axis, size)
    if indices:
        gathered: Shape = ()
        for each in indices:
            gathered = rules.broadcast(gathered, each)
        at = gathered_position(key)
        result[at:at] = gathered
    return tuple(result)


def _for_torch(data: Tensor, key: Key, indices: Sequence[Tensor]) -> tuple[tuple[Any, ...], list[int]]:
    """Return torch's form of the key, and the axes to flip first, since torch's slices cannot run backwards."""
    items, flips, arrays, axes = [], [], iter(indices), iter(enumerate(data.shape))
    for item in spelled_out(key, data.dim()):
        if item is not None:
            axis, size = next(axes)
            if isinstance(item, Span):
                span = item.over(size)
                if span.step < 0:
                    flips.append(axis)
                    span = range(size - 1 - span.start, size - 1 - span.stop, -span.step)
                item = slice(span.start, span.stop, span.step)
            elif item == ARRAY:
                item = next(arrays).long()
                if item.numel() and not item.is_cuda:
                    for bound in map(int, item.aminmax()):
                        if not -size <= bound < size:
                            raise _out_of_range(bound, axis, size)
            elif indices:  # beside an array, NumPy treats an integer as one more array; torch does not
                item = torch.full((1,) * max(index.dim() for index in indices), item, device=data.device)
        items.append(item)
    return tuple(items), flips


def _index_names(attrs: Attrs) -> tuple[str, ...]:
    return _INDICES[: attrs.key.count(ARRAY)]


@op(
    "_index",
    dtype=rules.dtype_of("data"),
    input_names=lambda attrs: ("data", *_index_names(attrs)),
    no_gradient=_INDICES,
    internal=True,
    title="indexing",
)
def index(data: Tensor, *indices: Tensor, key: Any, scalars: bool = False) -> Tensor:
    """Select as NumPy does. Without ``scalars``, a single element has the shape (1,)."""
    items, flips = _for_torch(data, key, indices)
    result = (data.flip(flips) if flips else data)[items]
    return result if scalars or result.dim() else result.reshape(1)


@index.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    indices = [shapes.ranked(name) for name in _index_names(attrs)]
    return selected_shape(shapes.ranked("data"), attrs.key, indices) or (() if attrs.scalars else (1,))


@index.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    shape = inputs[0].shape or ()
    backwards = any(isinstance(item, Span) and (item.step or 1) < 0 for item in attrs.key)
    if len(inputs) > 1 or backwards or not selected_shape(shape, attrs.key, ()):
        return None
    items = tuple(slice(*item) if isinstance(item, Span) else item for item in attrs.key)
    return lambda data: data[items]


def assign(data: Tensor, key: Key, indices: Sequence[Tensor], value: Tensor | float) -> None:
    """Write ``value`` into the selected elements of ``data``."""
    if isinstance(value, Tensor):
        value = value.to(data.device, data.dtype)
        if torch_private.is_alias(value, data):
            value = value.clone()
    else:
        value = constant(value, data.dtype, data.device)
    items, flips = _for_torch(data, key, indices)
    target = data.flip(flips) if flips else data
    target[items] = value
    if flips:
        data.copy_(target.flip(flips))


@op(
    "_index_assign",
    dtype=rules.dtype_of("data"),
    input_names=lambda attrs: ("data", *["value"] * (attrs.scalar is None), *_index_names(attrs)),
    no_gradient=_INDICES,
    internal=True,
    title="assignment",
)
def index_assign(data: Tensor, *others: Tensor, key: Any, scalar: Scalar | None = None) -> Tensor:
    """Return a copy of ``data`` in which the selected elements are ``scalar``, or else the second input."""
    result = data.clone(memory_format=torch.contiguous_format)
    assign(result, key, others[scalar is None :], others[0] if scalar is None else scalar)
    return result


@index_assign.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.same("data")
    target = selected_shape(shapes.known("data"), attrs.key, [shapes.known(name) for name in _index_names(attrs)])
    if "value" in shapes:
        value = shapes.known("value")
        padded = (1,) * (len(value) - len(target)) + target
        if any(have not in (1, want) for have, want in zip(value[::-1], padded[::-1])):
            raise Invalid(f"a value of shape {value} cannot fill a selection of shape {target}.", kind=MXNetValueError)
    return shapes["data"]
