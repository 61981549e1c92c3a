"""Decoding, resizing, cropping and rotating. An image is height, width and channel; a size is (width, height)."""

from __future__ import annotations

import math
import os
import random
import warnings
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import ArrayLike, NumpyArray, Path
from mxnet.ndarray import _internal
from mxnet.ndarray.ndarray import NDArray, in_mode
from reglue.core import pictures
from reglue.core.checks import require
from reglue.core.devices import CPU
from reglue.core.errors import MXNetTypeError, entry_point

__all__ = [
    "center_crop",
    "color_normalize",
    "copyMakeBorder",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "imrotate",
    "random_crop",
    "random_rotate",
    "random_size_crop",
    "resize_short",
    "scale_down",
]

Size = tuple[int, int]
Crop = tuple[NDArray, tuple[int, int, int, int]]


@entry_point
def imread(filename: Path, *args: Any, **kwargs: Any) -> NDArray:
    """Read an image file as uint8, of shape (height, width, channels), on the CPU.

    Args:
        filename: The path of a JPEG, a PNG, or another format that OpenCV reads.
        *args: ``flag`` and ``to_rgb``, usually as keywords. ``flag=0`` gives one grey channel, and ``to_rgb=False``
            gives BGR instead of RGB.

    Example:
        >>> import cv2
        >>> _ = cv2.imwrite("black.png", np.zeros((4, 6, 3), np.uint8))
        >>> mx.image.imread("black.png").shape, mx.image.imread("black.png", flag=0).shape
        ((4, 6, 3), (4, 6, 1))
    """
    with CPU:
        return in_mode(_internal._cvimread(os.fspath(filename), *args, **kwargs))


@entry_point
def imdecode(buf: bytes | bytearray | memoryview | NumpyArray | NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """Decode an image as uint8, of shape (height, width, channels).

    Args:
        buf: The bytes of an image file.
        *args: ``flag`` and ``to_rgb``, as for ``imread``.

    Example:
        >>> import cv2
        >>> blue = cv2.imencode(".png", np.array([[[255, 0, 0]]], np.uint8))[1].tobytes()
        >>> mx.image.imdecode(blue).asnumpy().tolist()
        [[[0, 0, 255]]]
    """
    if not isinstance(buf, NDArray):
        require(isinstance(buf, bytes | bytearray | memoryview | np.ndarray), f"buf must be bytes, not {type(buf)}.")
        buf = nd.array(np.frombuffer(buf, np.uint8), CPU, np.uint8)
    return in_mode(_internal._cvimdecode(buf, *args, **kwargs))


@entry_point
def imresize(src: NDArray, w: int, h: int, *args: Any, **kwargs: Any) -> NDArray:
    """Resize an image. Note that the width comes first.

    Args:
        src: An image of shape (height, width, channels).
        w: The new width.
        h: The new height.
        *args: ``interp``, usually as a keyword: 0 nearest, 1 bilinear (the default), 2 bicubic, 3 area or 4 Lanczos.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> mx.image.imresize(image, 30, 10).shape
        (10, 30, 3)
    """
    return _internal._cvimresize(src, w, h, *args, **kwargs)


@entry_point
def copyMakeBorder(src: NDArray, top: int, bot: int, left: int, right: int, *args: Any, **kwargs: Any) -> NDArray:
    """Pad an image by OpenCV's border ``type``. The default fills with ``values``, one for each channel."""
    return _internal._cvcopyMakeBorder(src, top, bot, left, right, *args, **kwargs)


def _get_interp_method(interp: int, sizes: tuple[int, ...] = ()) -> int:
    return pictures.interpolation(interp, sizes, random)


def resized(src: NDArray, size: Size, interp: int) -> NDArray:
    return imresize(src, *size, interp=_get_interp_method(interp, (*src.shape[:2], size[1], size[0])))


def scale_down(src_size: Sequence[int], size: Size) -> Size:
    """Shrink ``size``, keeping its proportions, until it fits in ``src_size``."""
    sides: list[float] = list(size)
    for axis in (1, 0):
        if sides[axis] > src_size[axis]:
            sides[1 - axis], sides[axis] = sides[1 - axis] * src_size[axis] / sides[axis], src_size[axis]
    return int(sides[0]), int(sides[1])


def resize_short(src: NDArray, size: int, interp: int = 2) -> NDArray:
    """Resize an image, and keep its proportions.

    Args:
        src: An image of shape (height, width, channels).
        size: The new length of the shorter side.
        interp: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 to suit the change of size, or 10 for a random
            one.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> mx.image.resize_short(image, 20).shape
        (20, 30, 3)
    """
    return resized(src, pictures.short_side(src.shape[0], src.shape[1], size), interp)


def fixed_crop(src: NDArray, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> NDArray:
    """Cut out a rectangle, and resize it if ``size`` is given.

    Args:
        src: An image of shape (height, width, channels).
        x0: The left edge of the rectangle.
        y0: Its top edge.
        w: Its width.
        h: Its height.
        size: The (width, height) of the result.
        interp: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 to suit the change of size, or 10 for a random
            one.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> mx.image.fixed_crop(image, 5, 5, 20, 10).shape
        (10, 20, 3)
    """
    part = src[y0 : y0 + h, x0 : x0 + w]
    return part if size is None or tuple(size) == (w, h) else resized(part, size, interp)


def _placed(src: Any, crop: Size, centred: bool, size: Size, interp: int) -> Crop:
    slack = src.shape[1] - crop[0], src.shape[0] - crop[1]
    x, y = (each // 2 if centred else random.randint(0, each) for each in slack)
    return fixed_crop(src, x, y, *crop, size, interp), (x, y, *crop)


def random_crop(src: NDArray, size: Size, interp: int = 2) -> Crop:
    """Cut out a rectangle anywhere. If it does not fit, a smaller one of its proportions is cut out and enlarged.

    Args:
        src: An image of shape (height, width, channels).
        size: The (width, height) of the result.
        interp: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 to suit the change of size, or 10 for a random
            one.

    Returns:
        The new image, and the (x, y, width, height) that it was cut from.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> mx.image.random_crop(image, (20, 10))[0].shape
        (10, 20, 3)
    """
    return _placed(src, scale_down(src.shape[1::-1], size), False, size, interp)


def center_crop(src: NDArray, size: Size, interp: int = 2) -> Crop:
    """Cut out a rectangle in the middle. If it does not fit, a smaller one of its proportions is cut out and enlarged.

    Args:
        src: An image of shape (height, width, channels).
        size: The (width, height) of the result.
        interp: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 to suit the change of size, or 10 for a random
            one.

    Returns:
        The new image, and the (x, y, width, height) that it was cut from.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> part, place = mx.image.center_crop(image, (20, 10))
        >>> part.shape, place
        ((10, 20, 3), (20, 15, 20, 10))
    """
    return _placed(src, scale_down(src.shape[1::-1], size), True, size, interp)


def area_argument(area: Any, min_area: Any = None) -> Any:
    if min_area is not None:
        warnings.warn("area replaces min_area.", DeprecationWarning, stacklevel=3)
    return area if min_area is None else min_area


def random_size_crop(
    src: NDArray, size: Size, area: float | Sequence[float], ratio: Sequence[float], interp: int = 2, **kwargs: Any
) -> Crop:
    """Cut out a rectangle of random area and proportions, and resize it. If ten tries do not fit, this is
    ``center_crop``.

    Args:
        src: An image of shape (height, width, channels).
        size: The (width, height) of the result.
        area: The least and the greatest share of the image, or only the least.
        ratio: The least and the greatest width over height.
        interp: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 to suit the change of size, or 10 for a random
            one.

    Returns:
        The new image, and the (x, y, width, height) that it was cut from.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> mx.image.random_size_crop(image, (16, 16), (0.08, 1), (3 / 4, 4 / 3))[0].shape
        (16, 16, 3)
    """
    area, (height, width, _) = area_argument(area, **kwargs), src.shape
    for _ in range(10):
        pixels = random.uniform(*((area, 1) if np.isscalar(area) else area)) * height * width
        aspect = math.exp(random.uniform(*map(math.log, ratio)))
        crop = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if 0 < crop[0] <= width and 0 < crop[1] <= height:
            return _placed(src, crop, False, size, interp)
    return center_crop(src, size, interp)


def color_normalize(src: NDArray, mean: NDArray | float | None, std: NDArray | float | None = None) -> NDArray:
    """Subtract ``mean`` and divide by ``std``, in place, and return the image.

    Args:
        src: An image of shape (height, width, channels). Convert it to float32 first.
        mean: An NDArray with a number for each channel, or None.
        std: Likewise.

    Example:
        >>> image = nd.full((1, 1, 3), 10)
        >>> mx.image.color_normalize(image, nd.array([2, 4, 6]), nd.array([2, 2, 2])).asnumpy().tolist()
        [[[4.0, 3.0, 2.0]]]
    """
    src -= 0 if mean is None else mean
    src /= 1 if std is None else std
    return src


@entry_point
def imrotate(src: NDArray, rotation_degrees: ArrayLike, zoom_in: bool = False, zoom_out: bool = False) -> NDArray:
    """Rotate a float32 image with its channels first, or a batch with one angle or one each.

    ``zoom_in`` enlarges until no padding shows, and ``zoom_out`` shrinks until nothing is cut off.
    """
    require(not (zoom_in and zoom_out), "zoom_in and zoom_out exclude each other.")
    if src.dtype != np.float32 or (src.ndim == 3 and not isinstance(rotation_degrees, Real)):
        raise MXNetTypeError("imrotate takes float32, as from ToTensor, and a plain number as one image's angle.")
    require(src.ndim in (3, 4), f"src must be an image or a batch of them, but it is {src.shape}.")
    batch = src if src.ndim == 4 else src.expand_dims(0)
    count, _, height, width = batch.shape
    angles = np.radians(np.asarray(rotation_degrees, np.float64))
    require(angles.shape in ((), (count,)), f"There are {count} images, but {angles.size} angles.")
    cos, sin = (function(np.broadcast_to(angles, count))[:, None, None] for function in (np.cos, np.sin))
    reach = abs(cos) + abs(sin) * max(height / width, width / height)  # how far the rotated corners stick out
    zoom = reach if zoom_out else 1 / reach if zoom_in else 1
    half_y, half_x = (height - 1) / 2, (width - 1) / 2
    y, x = np.arange(height)[:, None] - half_y, np.arange(width) - half_x
    grid = np.stack([zoom * (x * cos - y * sin) / (half_x or 1), zoom * (x * sin + y * cos) / (half_y or 1)], 1)
    return nd.BilinearSampler(batch, nd.array(grid, src.context)).reshape(src.shape)


def random_rotate(
    src: NDArray, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> NDArray:
    """``imrotate`` each image by an angle between the two limits."""
    low, high = angle_limits
    return imrotate(src, np.random.uniform(low, high, len(src) if src.ndim == 4 else None), zoom_in, zoom_out)
