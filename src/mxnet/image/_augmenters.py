"""Callables that each change an image in one way. They draw from Python's ``random``."""

from __future__ import annotations

import functools
import json
import math
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import ArrayLike, DType, Shape
from mxnet.image import _geometry as geometry
from mxnet.ndarray.ndarray import NDArray
from reglue.core import pictures
from reglue.core.checks import require

__all__ = [
    "Augmenter",
    "BrightnessJitterAug",
    "CastAug",
    "CenterCropAug",
    "ColorJitterAug",
    "ColorNormalizeAug",
    "ContrastJitterAug",
    "CreateAugmenter",
    "ForceResizeAug",
    "HorizontalFlipAug",
    "HueJitterAug",
    "LightingAug",
    "RandomCropAug",
    "RandomGrayAug",
    "RandomOrderAug",
    "RandomSizedCropAug",
    "ResizeAug",
    "SaturationJitterAug",
    "SequentialAug",
]

IMAGENET_MEAN, IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
_TO_YIQ = np.array([pictures.LUMA, [0.596, -0.274, -0.321], [0.211, -0.523, 0.311]])
_FROM_YIQ = np.array([[1, 0.956, 0.621], [1, -0.272, -0.647], [1, -1.107, 1.705]])


class Settings:
    """Keeps its keywords as attributes, and can describe itself by them."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)["_kwargs"][name]
        except KeyError:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}") from None

    def dumps(self) -> Any:
        """Return the name and the settings as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda value: np.asarray(value).tolist())


class Augmenter(Settings):
    """The base of augmenters. A subclass writes ``__call__``."""

    def __call__(self, src: NDArray) -> NDArray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, src).")


class SequentialAug(Augmenter):
    """Applies the augmenters ``ts`` in order."""

    def __init__(self, ts: Sequence[Augmenter]) -> None:
        super().__init__()
        self.ts = list(ts)

    def dumps(self) -> Any:
        """Return the name, and a list of what each augmenter gives."""
        return [type(self).__name__.lower(), [each.dumps() for each in self.ts]]

    def __call__(self, src: NDArray) -> NDArray:
        return functools.reduce(lambda image, each: each(image), self.ts, src)


class RandomOrderAug(SequentialAug):
    """Applies the augmenters ``ts`` in random order."""

    def __call__(self, src: NDArray) -> NDArray:
        random.shuffle(self.ts)
        return super().__call__(src)


class _Sized(Augmenter):
    def __init__(self, size: Shape, interp: int = 2) -> None:
        super().__init__(size=size, interp=interp)


class ResizeAug(_Sized):
    """Resizes so that the shorter side is ``size``."""

    def __call__(self, src: NDArray) -> NDArray:
        return geometry.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """Resizes to the width and height ``size``."""

    def __call__(self, src: NDArray) -> NDArray:
        return geometry.resized(src, self.size, self.interp)


class RandomCropAug(_Sized):
    """Cuts out ``size`` anywhere."""

    def __call__(self, src: NDArray) -> NDArray:
        return geometry.random_crop(src, self.size, self.interp)[0]


class CenterCropAug(_Sized):
    """Cuts out ``size`` in the middle."""

    def __call__(self, src: NDArray) -> NDArray:
        return geometry.center_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(Augmenter):
    """Applies ``random_size_crop``."""

    def __init__(
        self, size: Shape, area: float | Sequence[float], ratio: Sequence[float], interp: int = 2, **kwargs: Any
    ) -> None:
        super().__init__(size=size, area=geometry.area_argument(area, **kwargs), ratio=ratio, interp=interp)

    def __call__(self, src: NDArray) -> NDArray:
        return geometry.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


def _mixed(src: Any, matrix: Any) -> Any:
    """Each new channel is a row of ``matrix`` times the old channels."""
    return nd.dot(src, nd.array(np.transpose(matrix), src.context, src.dtype))


def _jittered(src: Any, reach: float, anchor: Any) -> Any:
    factor = 1 + random.uniform(-reach, reach)
    return src * factor + anchor * (1 - factor)


class BrightnessJitterAug(Augmenter):
    """Multiplies by a factor within ``brightness`` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness=brightness)

    def __call__(self, src: NDArray) -> NDArray:
        return _jittered(src, self.brightness, 0)


class ContrastJitterAug(Augmenter):
    """Scales the distance from the mean grey by a factor within ``contrast`` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast=contrast)

    def __call__(self, src: NDArray) -> NDArray:
        return _jittered(src, self.contrast, _mixed(src, [pictures.LUMA]).mean())


class SaturationJitterAug(Augmenter):
    """Scales each pixel's distance from its grey by a factor within ``saturation`` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation=saturation)

    def __call__(self, src: NDArray) -> NDArray:
        return _jittered(src, self.saturation, _mixed(src, [pictures.LUMA]))


class HueJitterAug(Augmenter):
    """Rotates the hue by up to ``hue`` half turns."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue=hue)

    def __call__(self, src: NDArray) -> NDArray:
        angle = math.pi * random.uniform(-self.hue, self.hue)
        cos, sin = math.cos(angle), math.sin(angle)
        return _mixed(src, _FROM_YIQ @ [[1, 0, 0], [0, cos, -sin], [0, sin, cos]] @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Jitters brightness, contrast and saturation, in random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        kinds: Any = BrightnessJitterAug, ContrastJitterAug, SaturationJitterAug
        super().__init__([kind(reach) for kind, reach in zip(kinds, (brightness, contrast, saturation)) if reach > 0])


class LightingAug(Augmenter):
    """Adds normal noise along the principal components of the colours."""

    def __init__(self, alphastd: float, eigval: ArrayLike, eigvec: ArrayLike) -> None:
        super().__init__(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: NDArray) -> NDArray:
        amounts = np.random.normal(0, self.alphastd, 3) * np.asarray(self.eigval)
        return src + nd.array(np.asarray(self.eigvec) @ amounts, src.context)


class ColorNormalizeAug(Augmenter):
    """Subtracts ``mean`` and divides by ``std``. Either may be None."""

    def __init__(self, mean: ArrayLike | None, std: ArrayLike | None) -> None:
        super().__init__(mean=None if mean is None else nd.array(mean), std=None if std is None else nd.array(std))

    def __call__(self, src: NDArray) -> NDArray:
        return geometry.color_normalize(src, self.mean, self.std)


class _Sometimes(Augmenter):
    def __init__(self, p: float) -> None:
        super().__init__(p=p)


class RandomGrayAug(_Sometimes):
    """Makes all three channels grey, with probability ``p``."""

    def __call__(self, src: NDArray) -> NDArray:
        return _mixed(src, [[0.21, 0.72, 0.07]] * 3) if random.random() < self.p else src


class HorizontalFlipAug(_Sometimes):
    """Mirrors with probability ``p``."""

    def __call__(self, src: NDArray) -> NDArray:
        return src.flip(axis=1) if random.random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype ``typ``."""

    def __init__(self, typ: DType = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: NDArray) -> NDArray:
        return src.astype(self.typ)


def colour_steps(mean: Any, std: Any, jitter: Sequence[float], hue: float, pca_noise: float, grey: float) -> list[Any]:
    """The augmenters that follow those which change the geometry."""
    mean, std = IMAGENET_MEAN if mean is True else mean, IMAGENET_STD if std is True else std
    steps = {
        CastAug(): True,
        ColorJitterAug(*jitter): any(jitter),
        HueJitterAug(hue): hue,
        LightingAug(pca_noise, pictures.EIGENVALUES, pictures.EIGENVECTORS): pca_noise > 0,
        RandomGrayAug(grey): grey > 0,
        ColorNormalizeAug(mean, std): mean is not None or std is not None,
    }
    return [step for step, wanted in steps.items() if wanted]


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """Return the usual list of augmenters for classification: resize, crop, mirror, convert to float32, and change
    colours.

    Each takes and returns an image of shape (height, width, 3).

    Args:
        data_shape: (3, height, width) of the crop.
        resize: First bring the shorter side to this size.
        rand_crop: Crop anywhere, instead of in the centre.
        rand_resize: With ``rand_crop``, crop at least 8% of the area, in proportions from 3:4 to 4:3, and resize it.
        rand_mirror: Swap left and right in half of the images.
        mean: What to subtract from each channel at the end, or True for ImageNet's mean.
        std: What to divide each channel by, or True for ImageNet's standard deviation.
        brightness: Scale the brightness by a factor within this distance of 1.
        contrast: Likewise the contrast.
        saturation: Likewise the saturation.
        hue: Rotate the hue by up to this many half turns.
        pca_noise: The standard deviation of noise along the principal components of ImageNet's colours.
        rand_gray: The chance that an image is made grey.
        inter_method: How to resize, as ``interp`` of ``resize_short``.

    Example:
        >>> image = nd.zeros((40, 60, 3), dtype="uint8")
        >>> for augmenter in mx.image.CreateAugmenter((3, 24, 24), resize=32, rand_crop=True, mean=True, std=True):
        ...     image = augmenter(image)
        >>> image.shape, image.dtype
        ((24, 24, 3), <class 'numpy.float32'>)
    """
    require(rand_crop or not rand_resize, "rand_resize needs rand_crop=True.")
    size = data_shape[2], data_shape[1]
    crop = (
        RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method)
        if rand_resize
        else (RandomCropAug if rand_crop else CenterCropAug)(size, inter_method)
    )
    return [
        *[ResizeAug(resize, inter_method)] * (resize > 0),
        crop,
        *[HorizontalFlipAug(0.5)] * bool(rand_mirror),
        *colour_steps(mean, std, (brightness, contrast, saturation), hue, pca_noise, rand_gray),
    ]
