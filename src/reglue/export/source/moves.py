"""PyTorch forms of the operators that make arrays, or move elements without computing."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest
from typing import Any

import torch

from reglue.backends.registry import Unsupported
from reglue.backends.reshapes import Size, by_classic_codes
from reglue.export.source.writer import Writer, alike, call, literal, writes
from reglue.ops.rules import Attrs

Bounds = tuple[Size | None, Size | None, int | None]


def sizes_of(w: Writer, name: str, position: int = 0) -> list[Size]:
    return [f"{name}.shape[{axis}]" for axis in range(w.rank(position))]


def key_of(spans: Mapping[int, Bounds], rank: int) -> str:
    """What stands between the brackets. It is empty if it would select everything."""

    def item(start: Any, stop: Any, step: int | None) -> str:
        return f"{start or ''}:{'' if stop is None else stop}" + f":{step}" * (step not in (None, 1))

    by_axis = {axis % rank: item(*span) for axis, span in spans.items()}
    items = [by_axis.get(axis, ":") for axis in range(rank)]
    if rank > 2 and set(items[:-1]) == {":"} and items[-1] != ":":
        return f"..., {items[-1]}"
    while items and items[-1] == ":":
        items.pop()
    return ", ".join(items)


def forwards(spans: Mapping[int, Bounds]) -> tuple[str, dict[int, Bounds]]:
    """torch has no negative steps. Return the calls that flip such axes, and the slices to take after those."""
    flips, turned = "", dict(spans)
    for axis, (start, stop, step) in spans.items():
        if step and step < 0:
            flips += f".flip({axis})"
            start, stop = (None if end is None else -1 - int(end) for end in (start, stop))
            turned[axis] = start, stop, -step
    return flips, turned


def sliced(w: Writer, data: str, spans: Mapping[int, Bounds]) -> str:
    flips, spans = forwards(spans)
    return f"{data}{flips}[{key}]" if (key := key_of(spans, w.rank())) else data + flips


def box(attrs: Attrs) -> dict[int, Bounds]:
    return dict(enumerate(zip_longest(attrs.begin, attrs.end, attrs.step)))


@writes("slice")
def slice_box(w: Writer, attrs: Attrs, data: str) -> str:
    return sliced(w, data, box(attrs))


@writes("slice_axis")
def slice_axis(w: Writer, attrs: Attrs, data: str) -> str:
    return sliced(w, data, {attrs.axis: (attrs.begin, attrs.end, 1)})


@writes("slice_like")
def slice_like(w: Writer, attrs: Attrs, data: str, like: str) -> str:
    axes = [axis % w.rank() for axis in attrs.axes or range(w.rank())]
    return sliced(w, data, {axis: (None, f"{like}.shape[{axis}]", 1) for axis in axes})


@writes("Crop")
def crop(w: Writer, attrs: Attrs, data: str, *like: str) -> str:
    size = f"{like[0]}.shape[2:]" if like else attrs.h_w
    return call("crop", data, size, offset=(None if attrs.center_crop else attrs.offset, (0, 0)))


@writes("reverse")
def reverse(w: Writer, attrs: Attrs, data: str) -> str:
    return call(f"{data}.flip", *attrs.axis)


@writes("SliceChannel")
def split(w: Writer, attrs: Attrs, data: str) -> str:
    if attrs.num_outputs == 1:
        return f"{data}.squeeze({attrs.axis})" if attrs.squeeze_axis else data
    if attrs.squeeze_axis and w.rank() > w.rank(None):
        return f"{data}.unbind({attrs.axis})"
    return f"{data}.chunk({attrs.num_outputs}, dim={attrs.axis})"


@writes("_split_v2")
def split_at(w: Writer, attrs: Attrs, data: str) -> Sequence[str] | str:
    squeezed = f".squeeze({attrs.axis})" * (attrs.squeeze_axis and w.rank() > w.rank(None))
    if attrs.sections:
        parts = w.let(f"{data}.tensor_split({attrs.sections}, dim={attrs.axis})")
        return [f"{parts}[{index}]{squeezed}" for index in range(attrs.sections)]
    bounds = zip_longest(attrs.indices, attrs.indices[1:])
    return [sliced(w, data, {attrs.axis: (start, stop, 1)}) + squeezed for start, stop in bounds]


def joined(inputs: Sequence[str], axis: int, function: str = "torch.cat") -> str:
    return call(function, f"[{', '.join(inputs)}]", dim=(axis, 0))


@writes("Concat", "_rnn_param_concat")
def concat(w: Writer, attrs: Attrs, *inputs: str) -> str:
    return joined(inputs, attrs.dim) if len(inputs) > 1 else inputs[0]


@writes("stack", "_npi_stack")
def stack(w: Writer, attrs: Attrs, *inputs: str) -> str:
    return joined(inputs, attrs.axis, "torch.stack")


@writes("Flatten")
def flatten(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}.flatten(1)" if w.rank() > 1 else f"{data}.reshape(-1, 1)"


def reshaped(data: str, sizes: Sequence[Size]) -> str:
    return call(f"{data}.reshape", *(sizes or ["()"]))


def calculated(operation: str, a: Size, b: Size) -> Size:
    return f"{a} {'*' if operation == 'Mul' else '//'} {b}"


@writes("Reshape")
def reshape(w: Writer, attrs: Attrs, data: str) -> str:
    codes = attrs.shape or [0 if attrs.keep_highest and not i else n or -1 for i, n in enumerate(attrs.target_shape)]
    kept = len(codes) - 1
    if codes and codes[-1] == -1 and not any(codes[:-1]) and kept < w.rank() and not attrs.reverse:
        return call(f"{data}.flatten", *[kept] * bool(kept))
    if all(code > 0 or code == -1 for code in codes):
        data = w.before("Reshape")
    return reshaped(data, by_classic_codes(sizes_of(w, data), codes, attrs.reverse, calculated))


@writes("reshape_like")
def reshape_like(w: Writer, attrs: Attrs, lhs: str, rhs: str) -> str:
    if (attrs.lhs_begin, attrs.lhs_end, attrs.rhs_begin, attrs.rhs_end) == (None,) * 4:
        return f"{lhs}.reshape_as({rhs})"
    sizes = sizes_of(w, lhs)
    sizes[attrs.lhs_begin : attrs.lhs_end] = sizes_of(w, rhs, 1)[attrs.rhs_begin : attrs.rhs_end]
    return reshaped(lhs, sizes)


@writes("expand_dims")
def expand_dims(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}.unsqueeze({attrs.axis})"


@writes("squeeze", "_np_squeeze")
def squeeze(w: Writer, attrs: Attrs, data: str) -> str:
    result = f"{data}.squeeze()" if attrs.axis is None else call(f"{data}.squeeze", alike(attrs.axis or (0,)))
    if attrs.axis == ():
        return data
    return f"torch.atleast_1d({result})" if w.shape(None) == (1,) else result


@writes("transpose", "_np_transpose")
def transpose(w: Writer, attrs: Attrs, data: str) -> str:
    order = [axis % w.rank() for axis in attrs.axes or range(w.rank())[::-1]]
    moved = [axis for axis, source in enumerate(order) if axis != source]
    return call(f"{data}.transpose", *moved) if len(moved) == 2 else call(f"{data}.permute", *order) if moved else data


@writes("SwapAxis")
def swap_axes(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}.transpose({attrs.dim1}, {attrs.dim2})"


@writes("tile")
def tile(w: Writer, attrs: Attrs, data: str) -> str:
    return call(f"{data}.tile", attrs.reps)


@writes("repeat")
def repeat(w: Writer, attrs: Attrs, data: str) -> str:
    return call(f"{data}.repeat_interleave", attrs.repeats, dim=(attrs.axis, None))


@writes("Pad")
def pad(w: Writer, attrs: Attrs, data: str) -> str:
    widths = [attrs.pad_width[2 * axis + side] for axis in reversed(range(w.rank())) for side in (0, 1)]
    if attrs.mode != "constant":
        return call("F.pad", data, widths[:-4], mode=(repr("replicate" if attrs.mode == "edge" else "reflect"), None))
    while widths[-2:] == [0, 0]:
        del widths[-2:]
    return call("F.pad", data, widths, value=(attrs.constant_value, 0)) if widths else data


@writes("depth_to_space", "space_to_depth")
def blocks(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{w.node.op}({data}, {attrs.block_size})"


def stretched(w: Writer, data: str, sizes: Mapping[int, Size]) -> str:
    by_axis = {axis % w.rank(None): size for axis, size in sizes.items()}
    return call(f"{data}.expand", *[by_axis.get(axis, -1) for axis in range(w.rank(None))] or ["()"])


@writes("broadcast_to", "_npi_broadcast_to")
def broadcast_to(w: Writer, attrs: Attrs, data: str) -> str:
    least = 1 if w.node.op == "broadcast_to" else 0
    return stretched(w, data, {axis: size for axis, size in enumerate(attrs.shape) if size >= least})


@writes("broadcast_axis")
def broadcast_axis(w: Writer, attrs: Attrs, data: str) -> str:
    return stretched(w, data, dict(zip(attrs.axis, attrs.size)))


@writes("broadcast_like")
def broadcast_like(w: Writer, attrs: Attrs, lhs: str, rhs: str) -> str:
    if attrs.lhs_axes is None:
        return f"{lhs}.expand_as({rhs})"
    return stretched(w, lhs, {ours: f"{rhs}.shape[{theirs}]" for ours, theirs in zip(attrs.lhs_axes, attrs.rhs_axes)})


@writes("zeros_like", "ones_like")
def filled_like(w: Writer, attrs: Attrs, data: str) -> str:
    return f"torch.{w.node.op}({data})"


@writes("_zeros", "_zeros_without_dtype", "_npi_zeros", "_ones", "_npi_ones")
def filled(w: Writer, attrs: Attrs) -> str:
    return w.made("torch.zeros" if "zeros" in w.node.op else "torch.ones")


@writes("_full")
def full(w: Writer, attrs: Attrs) -> str:
    return w.made("torch.full", repr(float(attrs.value)) if abs(attrs.value) < 1e15 else attrs.value)


@writes("_arange", "_npi_arange", unless=lambda a: a.infer_range and a.stop is None and "its range is inferred")
def arange(w: Writer, attrs: Attrs) -> str:
    start, stop = (0, attrs.start) if attrs.stop is None else (attrs.start, attrs.stop)
    if not w.shape(None)[0]:
        return w.made("torch.zeros")
    bounds = [stop] if (start, attrs.step) == (0, 1) else [start, stop, attrs.step]
    counted = call("torch.arange", *bounds) + f".to({w.dtype(None)})"
    return w.constant(counted + f".repeat_interleave({attrs.repeat})" * (attrs.repeat != 1))


@writes("_linspace")
def linspace(w: Writer, attrs: Attrs) -> str:
    spaced = call("torch.linspace", attrs.start, attrs.stop, attrs.num + (not attrs.endpoint), dtype=(torch.float64, 0))
    return w.constant(f"{spaced}{'[:-1]' * (not attrs.endpoint)}.to({w.dtype(None)})")


@writes("_eye", "_npi_eye", "_npi_identity")
def eye(w: Writer, attrs: Attrs) -> str:
    if w.rank(None) != 2:
        raise Unsupported("it is not a matrix")
    k = getattr(attrs, "k", 0)
    return w.constant(
        call("torch.ones", *w.shape(None), dtype=(w.dtype(None), torch.float32)) + f".tril({k}).triu({k})"
    )


@writes("shape_array", "size_array")
def shape_array(w: Writer, attrs: Attrs, data: str) -> str:
    return (
        f"torch.tensor({f'{data}.shape' if w.node.op == 'shape_array' else f'[{data}.numel()]'}, device={data}.device)"
    )


@writes("_contrib_arange_like")
def arange_like(w: Writer, attrs: Attrs, data: str) -> str:
    count = f"{data}.numel()" if attrs.axis is None else f"{data}.shape[{attrs.axis}]"
    counts = w.let(f"torch.arange({count}, device={data}.device)" + f" // {attrs.repeat}" * (attrs.repeat != 1))
    if (attrs.start, attrs.step) != (0, 1):
        counts = w.let(f"{counts}.double() * {literal(attrs.step)} + {literal(attrs.start)}")
    return w.cast(counts, w.dtype()) + f".reshape_as({data})" * (attrs.axis is None and w.rank() != 1)


@writes("_image_to_tensor")
def to_tensor(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}.movedim(-1, -3).float() / 255"


@writes("_image_normalize")
def normalize(w: Writer, attrs: Attrs, data: str) -> str:
    mean, std = (w.let(f"{data}.new_tensor({literal(each)}).view(-1, 1, 1)") for each in (attrs.mean, attrs.std))
    return f"({data} - {mean}) / {std}"


@writes("_image_crop")
def crop_image(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}[..., {attrs.y}:{attrs.y + attrs.height}, {attrs.x}:{attrs.x + attrs.width}, :]"


@writes("_image_flip_left_right", "_image_flip_top_bottom")
def flip_image(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}.flip({-2 if w.node.op.endswith('right') else -3})"


@writes("_image_resize", unless=lambda attrs: attrs.interp > 2 and "only OpenCV has its interpolation")
def resize_image(w: Writer, attrs: Attrs, data: str) -> str:
    size = attrs.size[0] if attrs.keep_ratio and len(attrs.size) == 1 else (attrs.size[-1], attrs.size[0])
    return call("resize_image", data, size, repr(("nearest", "bilinear", "bicubic")[attrs.interp]))
