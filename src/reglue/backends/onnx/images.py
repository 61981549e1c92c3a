"""ONNX forms of the operators that prepare images."""

from typing import Any

import torch

from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.backends.onnx.moves import sliced
from reglue.ops.rules import Attrs

# By OpenCV's number.
_INTERPOLATIONS: list[dict[str, Any]] = [
    {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
    {"mode": "linear"},
    {"mode": "cubic"},
]


@lowers("_image_to_tensor", in_regions=False)
def to_tensor(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    planes = b.add("Transpose", b.cast(data, torch.float32), perm=[0, 3, 1, 2] if b.rank() == 4 else [2, 0, 1])
    return b.add("Div", planes, b.constant(255, torch.float32))


@lowers("_image_normalize", in_regions=False)
def normalize(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    mean, std = (b.constant([[[each]] for each in values]) for values in (attrs.mean, attrs.std))
    return b.add("Div", b.add("Sub", data, mean), std)


@lowers("_image_crop", in_regions=False)
def crop(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return sliced(b, data, {-3: (attrs.y, attrs.y + attrs.height, 1), -2: (attrs.x, attrs.x + attrs.width, 1)})


@lowers("_image_flip_left_right", "_image_flip_top_bottom", in_regions=False)
def flip(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    return sliced(b, data, {-2 if b.node.op.endswith("right") else -3: (None, None, -1)})


@lowers("_image_resize", unless=lambda a: a.interp > 2 and "only OpenCV has its interpolation", in_regions=False)
def resize(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    """OpenCV computes uint8 in fixed point, so there a pixel may differ by 1."""
    *batch, height, width, channels = b.sizes()
    size: list[Size] = [attrs.size[-1], attrs.size[0]]
    if attrs.keep_ratio and len(attrs.size) == 1:
        shorter = b.add("Min", b.vector([height]), b.vector([width]))
        size = [b.calculate("Div", b.calculate("Mul", each, attrs.size[0]), shorter) for each in (height, width)]
    planes = b.add(
        "Transpose", b.reshape(b.cast(data, torch.float32), [-1, height, width, channels]), perm=[0, 3, 1, 2]
    )
    wanted = b.vector([*batch, channels, *size] if batch else [1, channels, *size])
    resized = b.add(
        "Transpose", b.add("Resize", planes, "", "", wanted, **_INTERPOLATIONS[attrs.interp]), perm=[0, 2, 3, 1]
    )
    if not b.dtype().is_floating_point:
        limits = (b.constant(each, torch.float32) for each in (torch.iinfo(b.dtype()).min, torch.iinfo(b.dtype()).max))
        resized = b.add("Clip", b.add("Floor", b.add("Add", resized, b.constant(0.5, torch.float32))), *limits)
    return b.cast(resized if batch else b.add("Squeeze", resized, b.integers([0])), b.dtype())
