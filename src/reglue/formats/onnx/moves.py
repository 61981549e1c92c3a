"""MXNet's form of the ONNX operators that move elements."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from reglue.formats.onnx.reader import Known, OnnxReader, Value, reads, require
from reglue.formats.onnx.windows import interpolated
from reglue.graph.node import Entry


def _reshaped(r: OnnxReader, data: Value, targets: Sequence[Sequence[int]]) -> Entry:
    """Find Reshape's codes for the shape in each run."""
    kept, codes = list(zip(*r.shapes(data))), []
    for axis, sizes in enumerate(zip(*targets)):
        codes.append(sizes[0] if sizes[0] == sizes[1] else 0 if kept[axis : axis + 1] == [sizes] else -1)
    require(codes.count(-1) <= 1, "a reshape that moves two dynamic sizes")
    return r.add("Reshape", data, shape=codes or (1,))


@reads("Reshape")
def reshape(r: OnnxReader, data: Value, shape: Value = None) -> Entry:
    if not isinstance(shape, Known) or np.array_equal(shape.first, shape.second):
        sizes = r.setting("shape", shape)
        require(not (r.attrs.get("allowzero") and 0 in sizes), "a reshape to an empty array")
        return r.add("Reshape", data, shape=sizes or (1,))
    targets = []
    for source, wanted in zip(r.shapes(data), shape[1:]):
        sizes = [int(size) or source[axis] for axis, size in enumerate(wanted)]
        targets.append([math.prod(source) // -math.prod(sizes) if size == -1 else size for size in sizes])
    return _reshaped(r, data, targets)


@reads("Flatten")
def flatten(r: OnnxReader, data: Value) -> Entry:
    axis = r.attrs.get("axis", 1)
    if axis == 1:
        return r.add("Flatten", data)
    return _reshaped(r, data, [(math.prod(shape[:axis]), math.prod(shape[axis:])) for shape in r.shapes(data)])


@reads("Squeeze")
def squeeze(r: OnnxReader, data: Value, axes: Value = None) -> Entry:
    return r.add("squeeze", data, axis=r.setting("axes", axes))


@reads("Unsqueeze")
def unsqueeze(r: OnnxReader, data: Value, axes: Value = None) -> Entry:
    added = np.ravel(r.setting("axes", axes))
    require(len(added) <= 32, "an array with more than 32 axes")
    order = sorted(int(axis) % (len(r.shape(data)) + len(added)) for axis in added)
    return functools.reduce(lambda each, axis: r.add("expand_dims", each, axis=axis), order, r.entry(data))


@reads("Transpose")
def transpose(r: OnnxReader, data: Value) -> Entry:
    return r.add("transpose", data, axes=r.attrs.get("perm", ()))


@reads("Concat")
def concat(r: OnnxReader, *inputs: Value) -> Entry:
    return r.add("Concat", *inputs, dim=r.attrs["axis"])


@reads("Split")
def split(r: OnnxReader, data: Value, sizes: Value = None) -> Sequence[Entry]:
    axis, count = r.attrs.get("axis", 0), r.output_count
    lengths, size = r.setting("split", sizes), r.shape(data)[axis]
    if lengths is None and size % count == 0:
        return r.add("SliceChannel", data, num_outputs=count, axis=axis).node.outputs
    require(lengths or r.is_fixed(data, axis), "an uneven split of a dynamic size")
    starts = [0, *np.cumsum(lengths or [-(-size // count)] * count).tolist()[:-1]]
    return [r.add("slice_axis", data, axis=axis, begin=a, end=b) for a, b in zip(starts, [*starts[1:], None])]


@reads("Slice")
def slice_box(
    r: OnnxReader, data: Value, starts: Value = None, ends: Value = None, axes: Value = None, steps: Value = None
) -> Entry:
    begin, rank = r.setting("starts", starts), len(r.shape(data))
    given = begin, r.setting("ends", ends), r.setting("steps", steps, [1] * len(begin))
    spans: list[Any] = [(None, None, None)] * rank
    for axis, start, end, step in zip(r.setting("axes", axes, range(len(begin))), *given):
        spans[axis] = *(None if abs(each) >= 2**31 - 1 else each for each in (start, end)), step
    return r.add("slice", data, **dict(zip(("begin", "end", "step"), zip(*spans))))


@reads("Gather")
def gather(r: OnnxReader, data: Value, indices: Value) -> Entry:
    axis = r.attrs.get("axis", 0)
    taken = r.add("take", data, indices, axis=axis, mode="wrap")
    return taken if r.shape(indices) else r.add("squeeze", taken, axis=axis)


@reads("Expand")
def expand(r: OnnxReader, data: Value, shape: Value) -> Entry:
    sizes = r.setting("shape", shape)
    return r.add("broadcast_add", data, r.add("_zeros", shape=sizes or (1,), dtype=r.dtype(data)))


@reads("Tile")
def tile(r: OnnxReader, data: Value, repeats: Value) -> Entry:
    return r.add("tile", data, reps=r.setting("repeats", repeats))


@reads("DepthToSpace", "SpaceToDepth")
def blocks(r: OnnxReader, data: Value) -> Entry:
    size = r.attrs["blocksize"]
    if r.attrs.get("mode") == "CRD":
        channels = r.add("Reshape", data, shape=(0, -4, -1, size * size, -2))
        data = r.add("Reshape", r.add("SwapAxis", channels, dim1=1, dim2=2), shape=(0, -3, -2))
    return r.add("depth_to_space" if r.op_type == "DepthToSpace" else "space_to_depth", data, block_size=size)


@reads("Resize", "Upsample")
def resize(r: OnnxReader, data: Value, *others: Value) -> Entry:
    scales, sizes = (*others[r.opset >= 11 :], None, None)[:2]
    mode, places = r.attrs.get("mode", "nearest"), r.attrs.get("coordinate_transformation_mode", "half_pixel")
    places = places if r.opset >= 11 else "asymmetric"
    require(len(r.shape(data)) == 4 and "axes" not in r.attrs, "a resize of anything but images")
    require(not r.attrs.get("antialias"), "a resize with antialiasing")
    require(r.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch", "a resize that keeps the aspect ratio")
    if isinstance(sizes, Known):
        factors, again = (list(np.divide(each, shape)) for each, shape in zip(sizes[1:], r.shapes(data)))
    else:
        factors = again = r.setting("scales", scales)
    require(factors[:2] == again[:2] == [1, 1], "a resize of the batch or the channels")
    if mode == "nearest":
        require(r.attrs.get("nearest_mode") != "ceil", "a resize that rounds positions up")
        floors = r.opset < 11 or r.attrs.get("nearest_mode") == "floor"
        whole = factors == again and factors[2] == factors[3] == int(factors[2])
        require(whole and places == ("asymmetric" if floors else "half_pixel"), "this resize by the nearest pixel")
        return r.add("UpSampling", data, scale=int(factors[2]), sample_type="nearest")
    known = mode == "linear" and places in ("align_corners", "half_pixel", "pytorch_half_pixel")
    require(known, f"a {mode} resize with {places} coordinates")
    if isinstance(sizes, Known) and np.array_equal(sizes.first[2:], sizes.second[2:]):
        wanted = {"height": int(sizes.first[2]), "width": int(sizes.first[3])}
    else:
        require(factors == again, "a resize by factors that vary")
        wanted = {"scale_height": factors[2], "scale_width": factors[3]}
    result = r.add("_contrib_BilinearResize2D", data, align_corners=places == "align_corners", **wanted)
    # MXNet spaces its samples by the ratio of the two sizes, and takes a single one from the first pixel.
    ratio_holds = isinstance(sizes, Known) or all(
        float(factors[axis] * (r.shape(data)[axis] if r.is_fixed(data, axis) else 1)).is_integer() for axis in (2, 3)
    )
    if places == "align_corners" or (ratio_holds and (places != "half_pixel" or 1 not in r.shape(result)[2:])):
        return result
    require(factors == again, "a resize by factors that vary")
    like = r.add("_contrib_BilinearResize2D", r.add("slice", data, begin=(0, 0), end=(1, 1)), **wanted)
    return r.entry(interpolated(r, data, like, factors[2:], places == "pytorch_half_pixel"))
