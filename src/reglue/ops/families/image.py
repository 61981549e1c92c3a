"""Operators on images. Unless they say otherwise, the last three axes are height, width and channel."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from reglue.core import dtypes, pictures
from reglue.core.errors import Invalid
from reglue.ops.attributes import AtLeast, Count, Positive, Shape
from reglue.ops.registry import Kernel, Op, Run, op
from reglue.ops.rules import Attrs, Shapes

Floats = tuple[float, ...]
Amount = Annotated[float, AtLeast(0)]


def _image_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    shapes.ranked(0, 3, 4)
    return shapes.same()


def _colour_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    if (channels := shapes.ranked(0, 3, 4)[-1]) not in (1, 3, -1):
        raise Invalid(f"an image has 1 or 3 channels in its last axis, but this has {channels}.")
    return shapes.same()


def _image_op(name: str, **facts: Any) -> Callable[[Kernel], Op]:
    return op(f"_image_{name}", aliases=[f"_npx__image_{name}"], **facts)


def _channels_first(shapes: Shapes, attrs: Attrs) -> Shape:
    *batch, height, width, channels = shapes.ranked(0, 3, 4)
    return *batch, channels, height, width


@_image_op("to_tensor", shape=_channels_first, dtype=lambda types, attrs: torch.float32)
def to_tensor(data: Tensor) -> Tensor:
    """Put the channels before the height and the width, and bring 0 to 255 down to float32 from 0 to 1."""
    return data.movedim(-1, -3).to(torch.float32, memory_format=torch.contiguous_format) / 255


def _normalized_shape(shapes: Shapes, attrs: Attrs) -> Shape | None:
    channels = shapes.ranked(0, 3, 4)[-3]
    if channels not in (1, 3, -1):
        raise Invalid(f"data must have 1 or 3 channels before its height and width, but it has {channels}.")
    for name in ("mean", "std"):
        if len(getattr(attrs, name)) not in (1, channels) and channels != -1:
            raise Invalid(f"{name} must have 1 or {channels} values, but it is {getattr(attrs, name)}.")
    return shapes.same()


@_image_op("normalize", shape=_normalized_shape, widen="integers")
def normalize(data: Tensor, *, mean: Floats = (0.0,), std: Floats = (1.0,)) -> Tensor:
    """Compute ``(data - mean) / std`` for each channel of what ``to_tensor`` gave."""
    return (data - data.new_tensor(mean).view(-1, 1, 1)) / data.new_tensor(std).view(-1, 1, 1)


def _cropped_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    *batch, height, width, channels = shapes.ranked(0, 3, 4)
    if 0 <= width < attrs.x + attrs.width or 0 <= height < attrs.y + attrs.height:
        raise Invalid(f"the crop reaches {attrs.x + attrs.width} x {attrs.y + attrs.height}, past {width} x {height}.")
    return *batch, attrs.height, attrs.width, channels


@_image_op("crop", shape=_cropped_shape)
def crop(data: Tensor, *, x: Count, y: Count, width: Positive, height: Positive) -> Tensor:
    """Cut out the rectangle whose top left corner is at ``x``, ``y``."""
    return data[..., y : y + height, x : x + width, :]


def _target(height: int, width: int, size: Shape, keep_ratio: bool) -> tuple[int, int]:
    if len(size) not in (1, 2) or min(size) < 1 or min(height, width) < 1:
        raise Invalid(f"size must be one positive number, or a width and a height, but it is {size}.")
    return pictures.short_side(height, width, size[0]) if keep_ratio and len(size) == 1 else (size[0], size[-1])


def _resized_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.ranked(0, 3, 4)
    *batch, height, width, channels = shapes.known(0)
    return *batch, *_target(height, width, attrs.size, attrs.keep_ratio)[::-1], channels


def _through_numpy(function: Callable[..., pictures.Pixels], image: Tensor, *args: Any) -> Tensor:
    return dtypes.from_numpy(function(dtypes.to_numpy(image), *args)).to(image.device)


Interpolation = Annotated[int, AtLeast(0)]


@_image_op("resize", shape=_resized_shape, differentiable=False)
def resize(data: Tensor, *, size: Shape = (), keep_ratio: bool = False, interp: Interpolation = 1) -> Tensor:
    """Resize to ``(width, height)``, to a square, or with ``keep_ratio`` so that the shorter side is ``size``.

    ``interp`` is OpenCV's: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos.
    """
    settings = *_target(data.shape[-3], data.shape[-2], size, keep_ratio), interp
    if data.dim() == 3:
        return _through_numpy(pictures.resize, data, *settings)
    return torch.stack([_through_numpy(pictures.resize, image, *settings) for image in data])


@op(
    "_cvimresize",
    aliases=["_npi_cvimresize"],
    shape=lambda shapes, attrs: (attrs.h, attrs.w, shapes.ranked(0, 3)[2]),
    differentiable=False,
)
def cvimresize(src: Tensor, *, w: Positive, h: Positive, interp: Interpolation = 1) -> Tensor:
    """Resize one image with OpenCV."""
    return _through_numpy(pictures.resize, src, w, h, interp)


def _bordered_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    shapes.ranked(0, 3)
    height, width, channels = shapes.known(0)
    return height + attrs.top + attrs.bot, width + attrs.left + attrs.right, channels


@op("_cvcopyMakeBorder", shape=_bordered_shape, differentiable=False)
def cvcopy_make_border(
    src: Tensor,
    *,
    top: Count,
    bot: Count,
    left: Count,
    right: Count,
    type: int = 0,
    value: float = 0.0,
    values: Floats = (),
) -> Tensor:
    """Pad an image by one of OpenCV's border types. Type 0 fills with ``values`` by channel, or else ``value``."""

    def pad(image: pictures.Pixels) -> pictures.Pixels:
        colour = values or (value,) * 4
        return pictures.with_channels(
            pictures.opencv().copyMakeBorder(image, top, bot, left, right, type, value=colour)
        )

    return _through_numpy(pad, src.contiguous())


_DECODES: dict[str, Any] = {"dtype": lambda types, attrs: torch.uint8, "dynamic": True, "differentiable": False}


@op("_cvimdecode", aliases=["_npi_cvimdecode"], **_DECODES)
def cvimdecode(buf: Tensor, *, flag: int = 1, to_rgb: bool = True) -> Tensor:
    """Decode the bytes of an image file: in colour, or grey if ``flag`` is 0. Without ``to_rgb`` it is BGR."""
    pixels = pictures.decode(dtypes.to_numpy(buf.contiguous()), flag, to_rgb, turns="exif")
    return torch.from_numpy(pixels if pixels.dtype == np.uint8 else (pixels // 257).astype(np.uint8))


@op("_cvimread", aliases=["_npi_cvimread"], **_DECODES)
def cvimread(*, filename: str, flag: int = 1, to_rgb: bool = True) -> Any:
    """Read and decode an image file."""
    try:
        if not Path(filename).is_file():
            raise Invalid("there is no such file.")
        return cvimdecode(torch.from_numpy(np.fromfile(filename, np.uint8)), flag=flag, to_rgb=to_rgb)
    except (Invalid, OSError) as error:
        raise Invalid(f"{filename}: {error}") from None


@_image_op("flip_left_right", shape=_image_shape)
def flip_left_right(data: Tensor) -> Tensor:
    """Mirror an image."""
    return data.flip(-2)


@_image_op("flip_top_bottom", shape=_image_shape)
def flip_top_bottom(data: Tensor) -> Tensor:
    """Turn an image upside down."""
    return data.flip(-3)


def _uniform(low: float, high: float, run: Run) -> float:
    return low + (high - low) * float(torch.rand((), generator=run.generator, device=run.device))


@_image_op("random_flip_left_right", shape=_image_shape, random=True)
def random_flip_left_right(data: Tensor, *, run: Run) -> Tensor:
    """Mirror an image half of the time."""
    return data.flip(-2) if _uniform(0, 1, run) < 0.5 else data


@_image_op("random_flip_top_bottom", shape=_image_shape, random=True)
def random_flip_top_bottom(data: Tensor, *, run: Run) -> Tensor:
    """Turn an image upside down half of the time."""
    return data.flip(-3) if _uniform(0, 1, run) < 0.5 else data


def _adjusted(data: Tensor, change: Callable[[Tensor, Any], Tensor], amount: Any) -> Tensor:
    if data.shape[-1] == 1 and change not in (_brightness, _contrast):
        return data
    result = change(data.float(), amount)
    return (result.clamp(0, 255) if data.dtype is torch.uint8 else result).to(data.dtype)


def _brightness(image: Tensor, factor: float) -> Tensor:
    return image * factor


def _contrast(image: Tensor, factor: float) -> Tensor:
    grey = image if image.shape[-1] == 1 else image @ image.new_tensor(pictures.LUMA)[:, None]
    return image * factor + (1 - factor) * grey.mean((-3, -2), keepdim=True)


def _saturation(image: Tensor, factor: float) -> Tensor:
    # MXNet's grey has only the blue term. Training recipes were tuned with that, so it stays.
    return image * factor + (1 - factor) * pictures.LUMA[2] * image[..., 2:]


def _hue(image: Tensor, turns: float) -> Tensor:
    """Turn the hue, which leaves each pixel's largest and smallest channel values as they are."""
    (high, top), low = image.max(-1, keepdim=True), image.amin(-1, keepdim=True)
    chroma = high - low
    lead = image.gather(-1, (top + 1) % 3) - image.gather(-1, (top + 2) % 3)
    sixths = 2 * top + lead / chroma.clamp_min(1e-12) + 6 * turns
    phase = (sixths + image.new_tensor([5, 3, 1])) % 6
    return high - chroma * torch.minimum(phase, 4 - phase).clamp(0, 1)


def _lighting(image: Tensor, alpha: Sequence[float]) -> Tensor:
    return image + image.new_tensor(pictures.EIGENVECTORS @ (pictures.EIGENVALUES * alpha))


def _random_adjustment(name: str, change: Callable[[Tensor, float], Tensor], doc: str) -> None:
    @_image_op(f"random_{name}", doc=doc, shape=_colour_shape, random=True)
    def kernel(data: Tensor, *, min_factor: Amount, max_factor: Amount, run: Run) -> Tensor:
        return _adjusted(data, change, _uniform(min_factor, max_factor, run))


_random_adjustment("brightness", _brightness, "Multiply an image by a random factor.")
_random_adjustment("contrast", _contrast, "Scale the distance from the mean grey by a random factor.")
_random_adjustment("saturation", _saturation, "Scale each pixel's distance from its grey by a random factor.")
_random_adjustment("hue", _hue, "Rotate the hue by a random number of whole turns.")


@_image_op("random_color_jitter", shape=_colour_shape, random=True)
def random_color_jitter(
    data: Tensor, *, brightness: Amount, contrast: Amount, saturation: Amount, hue: Amount, run: Run
) -> Tensor:
    """Change each of the four by a random amount up to the one given, in random order."""
    changes = (_brightness, brightness), (_contrast, contrast), (_saturation, saturation), (_hue, hue)
    for index in torch.randperm(4, generator=run.generator, device=run.device).tolist():
        change, reach = changes[index]
        if reach:
            data = _adjusted(data, change, _uniform(1 - reach, 1 + reach, run))
    return data


@_image_op("adjust_lighting", shape=_colour_shape)
def adjust_lighting(data: Tensor, *, alpha: Floats) -> Tensor:
    """Add ``alpha`` times each of the three principal components of natural colours."""
    if len(alpha) != 3:
        raise Invalid(f"alpha must have 3 values, but it is {alpha}.")
    return _adjusted(data, _lighting, alpha)


@_image_op("random_lighting", shape=_colour_shape, random=True)
def random_lighting(data: Tensor, *, alpha_std: float = 0.05, run: Run) -> Tensor:
    """``adjust_lighting`` by normal amounts."""
    return _adjusted(data, _lighting, (torch.randn(3, generator=run.generator, device=run.device) * alpha_std).tolist())
