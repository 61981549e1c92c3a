"""ONNX forms of the operators that make arrays, or move elements without computing."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

import torch

from reglue.backends.onnx.arithmetic import swapped
from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.backends.registry import Unsupported
from reglue.backends.reshapes import by_classic_codes
from reglue.ops.rules import Attrs

END = 2**62
Bounds = tuple[Size | None, Size | None, int | None]


def sliced(b: OnnxBuilder, data: str, spans: Mapping[int, Bounds]) -> str:
    """Slice some axes as Python does."""
    spans = {axis: span for axis, span in spans.items() if span != (None, None, None)}
    if not spans:
        return data
    steps = [step or 1 for _, _, step in spans.values()]
    starts = [(0 if step > 0 else -1) if s is None else s for (s, _, _), step in zip(spans.values(), steps)]
    stops = [(END if step > 0 else -END) if s is None else s for (_, s, _), step in zip(spans.values(), steps)]
    return b.add("Slice", data, b.vector(starts), b.vector(stops), b.integers(list(spans)), b.integers(steps))


@lowers("slice")
def slice_box(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return sliced(b, data, dict(enumerate(zip_longest(attrs.begin, attrs.end, attrs.step))))


@lowers("slice_axis")
def slice_axis(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return sliced(b, data, {attrs.axis: (attrs.begin, attrs.end, 1)})


@lowers("slice_like")
def slice_like(b: OnnxBuilder, attrs: Attrs, data: str, like: str) -> str:
    sizes, rank = b.sizes(1), b.rank()
    return sliced(b, data, {axis % rank: (0, sizes[axis % rank], 1) for axis in attrs.axes or range(rank)})


@lowers("Crop")
def crop(b: OnnxBuilder, attrs: Attrs, data: str, *like: str) -> str:
    spans: dict[int, Bounds] = {}
    for axis, start, size in zip((2, 3), attrs.offset, b.sizes(1)[2:] if like else attrs.h_w):
        if attrs.center_crop:
            start = b.calculate("Div", b.calculate("Sub", b.sizes()[axis], size), 2)
        spans[axis] = start, b.calculate("Add", start, size), 1
    return sliced(b, data, spans)


@lowers("reverse")
def reverse(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return sliced(b, data, dict.fromkeys(attrs.axis, (None, None, -1)))


def _squeezed(b: OnnxBuilder, attrs: Attrs, parts: Sequence[str]) -> Sequence[str]:
    return [b.add("Squeeze", part, b.integers([attrs.axis])) for part in parts] if attrs.squeeze_axis else parts


@lowers("SliceChannel")
def split(b: OnnxBuilder, attrs: Attrs, data: str) -> Sequence[str]:
    return _squeezed(b, attrs, b.add_multiple("Split", [data], attrs.num_outputs, axis=attrs.axis))


@lowers("_split_v2")
def split_at(b: OnnxBuilder, attrs: Attrs, data: str) -> Sequence[str]:
    if attrs.sections:
        if b.fixed(0, attrs.axis) % attrs.sections:
            raise Unsupported(f"the parts of {b.node.name} differ in size")
        return _squeezed(b, attrs, b.add_multiple("Split", [data], attrs.sections, axis=attrs.axis))
    bounds = zip_longest(attrs.indices, attrs.indices[1:])
    return _squeezed(b, attrs, [sliced(b, data, {attrs.axis: (start, stop, 1)}) for start, stop in bounds])


@lowers("Concat", "_rnn_param_concat")
def concat(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    return b.add("Concat", *inputs, axis=attrs.dim)


@lowers("stack")
def stack(b: OnnxBuilder, attrs: Attrs, *inputs: str) -> str:
    axis = b.integers([attrs.axis])
    return b.add("Concat", *(b.add("Unsqueeze", each, axis) for each in inputs), axis=attrs.axis)


@lowers("Flatten")
def flatten(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Flatten", data) if b.rank() else b.reshape(data, [1, 1])


@lowers("Reshape")
def reshape(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    if not attrs.shape:
        return b.reshape(
            data, [0 if attrs.keep_highest and not i else s or -1 for i, s in enumerate(attrs.target_shape)]
        )
    if min(attrs.shape) >= -1 and not attrs.reverse:  # the codes that ONNX knows
        return b.reshape(data, attrs.shape)
    return b.reshape(data, by_classic_codes(b.sizes(), attrs.shape, attrs.reverse, b.calculate))


@lowers("reshape_like")
def reshape_like(b: OnnxBuilder, attrs: Attrs, lhs: str, rhs: str) -> str:
    sizes = b.sizes(0)
    sizes[attrs.lhs_begin : attrs.lhs_end] = b.sizes(1)[attrs.rhs_begin : attrs.rhs_end]
    return b.reshape(lhs, sizes)


@lowers("expand_dims")
def expand_dims(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Unsqueeze", data, b.integers([attrs.axis]))


@lowers("squeeze")
def squeeze(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    axes = [axis for axis in range(b.rank()) if b.fixed(0, axis) == 1] if attrs.axis is None else list(attrs.axis)
    if len(axes) == b.rank():
        return b.reshape(data, [1] * b.rank(None))
    return b.add("Squeeze", data, b.integers(axes)) if axes else data


@lowers("transpose")
def transpose(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    order = [axis % b.rank() for axis in attrs.axes or range(b.rank())[::-1]]
    return b.add("Transpose", data, perm=order) if order else data


@lowers("SwapAxis")
def swap_axes(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return swapped(b, data, b.rank(), attrs.dim1, attrs.dim2)


@lowers("tile")
def tile(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    rank = b.rank(None)
    if rank > b.rank():
        data = b.add("Unsqueeze", data, b.integers(list(range(rank - b.rank()))))
    return b.add("Tile", data, b.integers([1] * (rank - len(attrs.reps)) + list(attrs.reps)))


@lowers("repeat")
def repeat(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    sizes = b.sizes()
    if attrs.axis is None:
        data, sizes = b.reshape(data, [-1]), [b.product(sizes)]
    axis = (attrs.axis or 0) % len(sizes)
    counts = [attrs.repeats if each == axis + 1 else 1 for each in range(len(sizes) + 1)]
    sizes[axis] = -1
    return b.reshape(b.add("Tile", b.add("Unsqueeze", data, b.integers([axis + 1])), b.integers(counts)), sizes)


@lowers("Pad")
def pad(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    widths = b.integers(attrs.pad_width[::2] + attrs.pad_width[1::2])
    return b.add("Pad", data, widths, b.constant(attrs.constant_value), mode=attrs.mode)


@lowers("depth_to_space", "space_to_depth")
def blocks(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add(b.node.op.title().replace("_", ""), data, blocksize=attrs.block_size)


def _stretched(b: OnnxBuilder, data: str, sizes: Mapping[int, Size]) -> str:
    by_axis = {axis % b.rank(): size for axis, size in sizes.items()}
    return b.add("Expand", data, b.vector([by_axis.get(axis, 1) for axis in range(b.rank())]))


@lowers("broadcast_to")
def broadcast_to(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Expand", data, b.integers([max(size, 1) for size in attrs.shape]))


@lowers("broadcast_axis")
def broadcast_axis(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return _stretched(b, data, dict(zip(attrs.axis, attrs.size)))


@lowers("broadcast_like")
def broadcast_like(b: OnnxBuilder, attrs: Attrs, lhs: str, rhs: str) -> str:
    sizes = b.sizes(1)
    if attrs.lhs_axes is None:
        return b.add("Expand", lhs, b.vector(sizes))
    return _stretched(b, lhs, {ours: sizes[theirs] for ours, theirs in zip(attrs.lhs_axes, attrs.rhs_axes)})


@lowers("zeros_like", "ones_like")
def filled_like(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.add("Expand", b.constant(int(b.node.op == "ones_like")), b.vector(b.sizes()))


@lowers("_zeros", "_zeros_without_dtype", "_ones", "_full")
def filled(b: OnnxBuilder, attrs: Attrs) -> str:
    """With all its sizes given, such a node is a constant, and never comes here."""
    value = b.constant(attrs.value if b.node.op == "_full" else int(b.node.op.endswith("_ones")), b.dtype(None))
    return b.add("Expand", value, b.vector(b.open_sizes()))


@lowers("_arange", "_linspace", "_eye", unless=lambda a: getattr(a, "infer_range", False) and "its range is inferred")
def constant(b: OnnxBuilder, attrs: Attrs) -> str:
    raise Unsupported(f"{b.node.name} leaves its shape open")  # otherwise it has been computed already


@lowers("shape_array")
def shape_array(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.vector(b.sizes())


@lowers("size_array")
def size_array(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return b.vector([b.product(b.sizes())])


@lowers("_contrib_arange_like")
def arange_like(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    sizes = b.sizes() if attrs.axis is None else [b.sizes()[attrs.axis]]
    counts = b.cast(b.add("Div", b.count_to(b.product(sizes)), b.integers(attrs.repeat)), torch.float64)
    step, start = (b.constant(each, torch.float64) for each in (attrs.step, attrs.start))
    return b.reshape(b.cast(b.add("Add", b.add("Mul", counts, step), start), b.dtype()), sizes)
