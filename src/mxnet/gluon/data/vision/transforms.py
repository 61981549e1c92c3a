"""Blocks that prepare images. They take height, width and channel, until ``ToTensor`` puts the channels first."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import Sequential
from mxnet.image import _geometry as image
from reglue.core.checks import require

__all__ = [
    "Cast",
    "CenterCrop",
    "Compose",
    "CropResize",
    "Normalize",
    "RandomApply",
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomHue",
    "RandomLighting",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSaturation",
    "Resize",
    "Rotate",
    "ToTensor",
]


class Compose(Sequential):
    """Applies the transforms in order."""

    def __init__(self, transforms: Sequence[Any]) -> None:
        super().__init__()
        self.add(*transforms)


class RandomApply(Block):
    """Applies the block ``transforms`` with probability ``p``."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = transforms, p

    def forward(self, x: Any) -> Any:
        """Transform ``x``, or return it as it is."""
        return self.transforms(x) if random.random() < self.p else x


class _Operator(HybridBlock):
    """One operator of ``F.image``, with its settings."""

    def __init__(self, operator: str, *args: Any) -> None:
        super().__init__()
        self._operator, self._args = operator, args

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """Transform ``x``."""
        return getattr(F.image, self._operator)(x, *self._args)


class _Function(Block):
    """A function of ``mx.image``, with its settings."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        self._args = args


def _around_one(reach: float) -> tuple[float, float]:
    return max(1 - reach, 0), 1 + reach


def _pair(size: Any) -> Any:
    return (size, size) if np.isscalar(size) else size


class Cast(HybridBlock):
    """Converts to ``dtype``."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """Convert ``x``."""
        return F.cast(x, self._dtype)


class ToTensor(_Operator):
    """Puts the channels first, and brings 0 to 255 down to float32 from 0 to 1."""

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_Operator):
    """Subtracts ``mean`` and divides by ``std``, by channel, after ``ToTensor``."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__("normalize", mean, std)


class Resize(_Operator):
    """Resizes to (width, height), to a square, or with ``keep_ratio`` so that the shorter side is ``size``."""

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size, keep_ratio, interpolation)


class RandomFlipLeftRight(_Operator):
    """Mirrors half of the images."""

    def __init__(self) -> None:
        super().__init__("random_flip_left_right")


class RandomFlipTopBottom(_Operator):
    """Turns half of the images upside down."""

    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")


class RandomBrightness(_Operator):
    """Scales the brightness by a factor within ``brightness`` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", *_around_one(brightness))


class RandomContrast(_Operator):
    """Scales the contrast by a factor within ``contrast`` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", *_around_one(contrast))


class RandomSaturation(_Operator):
    """Scales the saturation by a factor within ``saturation`` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", *_around_one(saturation))


class RandomHue(_Operator):
    """Rotates the hue by up to ``hue`` turns."""

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", *_around_one(hue))


class RandomColorJitter(_Operator):
    """Changes brightness, contrast, saturation and hue by random amounts, in random order."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__("random_color_jitter", brightness, contrast, saturation, hue)


class RandomLighting(_Operator):
    """Adds noise of strength ``alpha`` along the principal components of natural colours."""

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha)


class CropResize(_Operator):
    """Cuts out a rectangle, and resizes it if ``size`` is given."""

    def __init__(
        self, x: int, y: int, width: int, height: int, size: Any = None, interpolation: int | None = None
    ) -> None:
        super().__init__("crop", x, y, width, height)
        self._size, self._interpolation = size, interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        """Crop ``x``."""
        part = super().hybrid_forward(F, x)
        return F.image.resize(part, self._size, interp=self._interpolation) if self._size else part


class CenterCrop(_Function):
    """Cuts out the middle, enlarging it if the image is smaller than ``size``."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__(_pair(size), interpolation)

    def forward(self, x: Any) -> Any:
        """Crop ``x``."""
        return image.center_crop(x, *self._args)[0]


class RandomResizedCrop(_Function):
    """Cuts out a share of the area within ``scale``, with an aspect within ``ratio``, and resizes it to ``size``."""

    def __init__(
        self, size: Any, scale: Any = (0.08, 1.0), ratio: Any = (3 / 4, 4 / 3), interpolation: int = 1
    ) -> None:
        super().__init__(_pair(size), scale, ratio, interpolation)

    def forward(self, x: Any) -> Any:
        """Crop ``x``."""
        return image.random_size_crop(x, *self._args)[0]


class Rotate(_Function):
    """Applies ``mx.image.imrotate``, after ``ToTensor``."""

    def __init__(self, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(rotation_degrees, zoom_in, zoom_out)

    def forward(self, x: Any) -> Any:
        """Rotate ``x``."""
        return image.imrotate(x, *self._args)


class RandomRotation(_Function):
    """Applies ``mx.image.random_rotate`` with probability ``rotate_with_proba``, after ``ToTensor``."""

    def __init__(
        self, angle_limits: Any, zoom_in: bool = False, zoom_out: bool = False, rotate_with_proba: float = 1.0
    ) -> None:
        require(angle_limits[0] < angle_limits[1], f"angle_limits must rise, but they are {angle_limits}.")
        require(0 <= rotate_with_proba <= 1, f"rotate_with_proba must be from 0 to 1, but it is {rotate_with_proba}.")
        super().__init__(angle_limits, zoom_in, zoom_out)
        self._chance = rotate_with_proba

    def forward(self, x: Any) -> Any:
        """Rotate ``x``, or return it as it is."""
        return image.random_rotate(x, *self._args) if np.random.random() < self._chance else x
