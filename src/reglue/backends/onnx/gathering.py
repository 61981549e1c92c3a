"""ONNX forms of the operators that choose elements by their positions or their order."""

import math
from collections.abc import Sequence
from typing import Any

import torch

from reglue.backends.onnx import extremes
from reglue.backends.onnx.arithmetic import reduce, without_scalar
from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.backends.onnx.moves import Bounds, slice_box, sliced
from reglue.ops.families.subscript import ARRAY, Span, spelled_out
from reglue.ops.rules import Attrs


def _positions(b: OnnxBuilder, indices: str, size: Size, mode: str) -> str:
    found = b.cast(indices, torch.int64)
    if mode == "wrap":
        return b.add("Mod", found, b.scalar(size))
    return b.add("Clip", found, b.integers(0), b.scalar(b.calculate("Sub", size, 1)))


@lowers("Embedding")
def embedding(b: OnnxBuilder, attrs: Attrs, data: str, weight: str) -> str:
    return b.add("Gather", weight, _positions(b, data, attrs.input_dim, "clip"))


@lowers("take", unless=lambda attrs: attrs.mode == "raise" and "it checks its indices")
def take(b: OnnxBuilder, attrs: Attrs, data: str, indices: str) -> str:
    return b.add("Gather", data, _positions(b, indices, b.sizes()[attrs.axis], attrs.mode), axis=attrs.axis)


@lowers("pick")
def pick(b: OnnxBuilder, attrs: Attrs, data: str, index: str) -> str:
    sizes = b.sizes()
    size, sizes[attrs.axis] = sizes[attrs.axis], 1
    picked = b.add("GatherElements", data, b.reshape(_positions(b, index, size, attrs.mode), sizes), axis=attrs.axis)
    return picked if b.rank(None) == b.rank() else b.add("Squeeze", picked, b.integers([attrs.axis]))


@lowers("one_hot")
def one_hot(b: OnnxBuilder, attrs: Attrs, indices: str) -> str:
    hot = b.add("Equal", b.add("Unsqueeze", b.cast(indices, torch.int64), b.integers([-1])), b.count_to(attrs.depth))
    return b.add("Where", hot, *(b.constant(each, b.dtype(None)) for each in (attrs.on_value, attrs.off_value)))


@lowers("gather_nd")
def gather_nd(b: OnnxBuilder, attrs: Attrs, data: str, indices: str) -> str:
    last = b.add("Transpose", b.cast(indices, torch.int64), perm=[*range(1, b.rank(1)), 0])
    return without_scalar(b, b.add("GatherND", data, last))


@lowers("where")
def where(b: OnnxBuilder, attrs: Attrs, condition: str, x: str, y: str) -> str:
    chosen = b.cast(condition, torch.bool)
    return b.add("Where", chosen if b.rank(0) == b.rank(1) else b.reshape(chosen, [-1] + [1] * (b.rank(1) - 1)), x, y)


@lowers("_index", unless=lambda attrs: ARRAY in attrs.key and "it has arrays in its index")
def index(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    key = spelled_out(attrs.key, b.rank())
    items = [item for item in key if item is not None]
    spans: list[Bounds] = [item if isinstance(item, Span) else (item, item + 1 or None, 1) for item in items]
    data = sliced(b, data, dict(enumerate(spans)))
    if added := [axis for axis, item in enumerate(key) if item is None]:
        data = b.add("Unsqueeze", data, b.integers(added))
    if dropped := [axis for axis, item in enumerate(key) if isinstance(item, int)]:
        data = b.add("Squeeze", data, b.integers(dropped))
    return without_scalar(b, data)


def _best(b: OnnxBuilder, attrs: Attrs, data: str, k: int = 0) -> Sequence[str]:
    size = b.product(b.sizes()) if attrs.axis is None else b.sizes()[attrs.axis]
    data, count = b.reshape(data, [-1]) if attrs.axis is None else data, b.vector([k if k > 0 else size])
    nan_is = -torch.inf if k == 1 and attrs.is_ascend else torch.inf  # the single smallest is NaN, as in min
    values, indices = extremes.best(b, data, count, attrs.axis or 0, not attrs.is_ascend, nan_is)
    return values, b.cast(indices, getattr(attrs, "dtype", torch.int64))


@lowers("argsort")
def argsort(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return _best(b, attrs, data)[1]


@lowers("topk")
def topk(b: OnnxBuilder, attrs: Attrs, data: str) -> Any:
    both = _best(b, attrs, data, attrs.k)
    if attrs.ret_typ == "mask":
        lines, chosen = b.reshape(data, [-1]) if attrs.axis is None else data, b.cast(both[1], torch.int64)
        zeros, ones = (b.add("Expand", b.constant(n), b.add("Shape", like)) for n, like in enumerate((lines, chosen)))
        return b.reshape(b.add("ScatterElements", zeros, chosen, ones, axis=attrs.axis or 0), b.sizes())
    return {"value": both[0], "indices": both[1], "both": both}[attrs.ret_typ]


@lowers("sort")
def sort(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return _best(b, attrs, data)[0]


@lowers("batch_take", in_regions=False)
def batch_take(b: OnnxBuilder, attrs: Attrs, data: str, indices: str) -> str:
    chosen = b.reshape(_positions(b, indices, b.sizes()[-1], "clip"), [-1, 1])
    return b.reshape(b.add("GatherElements", b.add("Flatten", data, axis=-1), chosen, axis=1), b.sizes(1))


@lowers("_contrib_index_copy", in_regions=False)
def index_copy(b: OnnxBuilder, attrs: Attrs, old: str, indices: str, new: str) -> str:
    return b.add("ScatterND", old, b.reshape(b.cast(indices, torch.int64), [-1, 1]), new)


@lowers("scatter_nd", "_scatter_set_nd", in_regions=False)
def scatter_nd(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    """As in MXNet, a negative index steps back from the place that the other indices give."""
    *base, values, indices = inputs
    count, shape = b.fixed(-1, 0), attrs.shape
    strides = b.integers([math.prod(shape[axis + 1 : count]) for axis in range(count)])
    last = b.add("Transpose", b.cast(indices, torch.int64), perm=[*range(1, b.rank(-1)), 0])
    places = reduce(b, "ReduceSum", b.add("Mul", last, strides), [b.rank(-1) - 1])
    whole = base[0] if base else b.add("Expand", b.constant(0), b.integers(shape))
    return b.reshape(b.add("ScatterND", b.reshape(whole, [-1, *shape[count:]]), places, values), shape)


@lowers("_slice_assign", "_slice_assign_scalar", in_regions=False)
def slice_assign(b: OnnxBuilder, attrs: Attrs, data: str, *value: str) -> str:
    """Number the elements, and slice the numbers to learn where the values go."""
    numbers = b.reshape(b.count_to(b.product(b.sizes())), b.sizes())
    places = b.reshape(slice_box(b, attrs, numbers), [-1])
    values = b.reshape(value[0], [-1]) if value else b.add("Expand", b.constant(attrs.scalar), b.add("Shape", places))
    return b.reshape(b.add("ScatterElements", b.reshape(data, [-1]), places, values), b.sizes())
