"""Blocks that prepare images. They take height, width and channel, until ``ToTensor`` puts the channels first."""

import random
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from mxnet._frontend.types import DType
from mxnet._frontend.types import Shape as ShapeLike
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import Sequential
from mxnet.image import _geometry as image
from mxnet.ndarray.ndarray import NDArray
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
    """Apply transforms in order. Put those that resize, crop or flip before ``ToTensor``, and ``Normalize`` after it.

    Args:
        transforms: A list of blocks, each of which takes an image and returns one.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> prepare = transforms.Compose([transforms.Resize(8), transforms.ToTensor()])
        >>> prepare(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (3, 8, 8)
    """

    def __init__(self, transforms: Sequence[Block]) -> None:
        super().__init__()
        self.add(*transforms)


class RandomApply(Block):
    """Apply a transform to some of the images, and leave the others as they are.

    Args:
        transforms: One block. For several, use ``Compose``.
        p: The probability of applying it.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomApply(transforms.Resize(8), p=1)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (8, 8, 3)
    """

    def __init__(self, transforms: Callable[[Any], Any], p: float = 0.5) -> None:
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

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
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
    """Convert to another type, without scaling the values.

    Args:
        dtype: The new type.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.Cast()(nd.zeros((20, 30, 3), dtype="uint8")).dtype
        <class 'numpy.float32'>
    """

    def __init__(self, dtype: DType = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        """Convert ``x``."""
        return F.cast(x, self._dtype)


class ToTensor(_Operator):
    """Turn (height, width, channels) into float32 (channels, height, width), and divide by 255.

    It divides whatever the type of the input is. A batch keeps its first axis.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> y = transforms.ToTensor()(nd.full((20, 30, 3), 255, dtype="uint8"))
        >>> y.shape, float(y.max().asscalar())
        ((3, 20, 30), 1.0)
    """

    def __init__(self) -> None:
        super().__init__("to_tensor")


class Normalize(_Operator):
    """Compute ``(x - mean) / std`` for an image of shape (channels, height, width), as ``ToTensor`` gives, or a batch.

    Args:
        mean: One number, or one for each channel.
        std: Likewise.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.Normalize((0, 0.5, 1), 0.25)(nd.ones((3, 1, 1))).asnumpy().ravel().tolist()
        [4.0, 2.0, 0.0]
    """

    def __init__(self, mean: float | Sequence[float] = 0.0, std: float | Sequence[float] = 1.0) -> None:
        super().__init__("normalize", mean, std)


class Resize(_Operator):
    """Resize an image of shape (height, width, channels), or a batch of them.

    Args:
        size: The (width, height) of the result, or one number for a square.
        keep_ratio: With one number as ``size``, make the shorter side that long and keep the aspect ratio.
        interpolation: 0 for nearest, 1 for bilinear, 2 for bicubic, 3 for area, or 4 for Lanczos.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.Resize(10, keep_ratio=True)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (10, 15, 3)
    """

    def __init__(self, size: ShapeLike, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__("resize", size, keep_ratio, interpolation)


class RandomFlipLeftRight(_Operator):
    """Mirror an image of shape (height, width, channels) from left to right, half of the time.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> flip, image = transforms.RandomFlipLeftRight(), nd.array([1, 2]).reshape(1, 2, 1)
        >>> sorted({tuple(flip(image).asnumpy().ravel().tolist()) for _ in range(30)})
        [(1.0, 2.0), (2.0, 1.0)]
    """

    def __init__(self) -> None:
        super().__init__("random_flip_left_right")


class RandomFlipTopBottom(_Operator):
    """Turn an image of shape (height, width, channels) upside down, half of the time.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> flip, image = transforms.RandomFlipTopBottom(), nd.array([1, 2]).reshape(2, 1, 1)
        >>> sorted({tuple(flip(image).asnumpy().ravel().tolist()) for _ in range(30)})
        [(1.0, 2.0), (2.0, 1.0)]
    """

    def __init__(self) -> None:
        super().__init__("random_flip_top_bottom")


class RandomBrightness(_Operator):
    """Multiply an image of shape (height, width, channels) by a random factor.

    Args:
        brightness: The factor is uniform from ``max(0, 1 - brightness)`` to ``1 + brightness``.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomBrightness(0.4)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (20, 30, 3)
    """

    def __init__(self, brightness: float) -> None:
        super().__init__("random_brightness", *_around_one(brightness))


class RandomContrast(_Operator):
    """Scale the distance of an image of shape (height, width, channels) from its mean grey, by a random factor.

    Args:
        contrast: The factor is uniform from ``max(0, 1 - contrast)`` to ``1 + contrast``.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomContrast(0.4)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (20, 30, 3)
    """

    def __init__(self, contrast: float) -> None:
        super().__init__("random_contrast", *_around_one(contrast))


class RandomSaturation(_Operator):
    """Scale each pixel's distance from its own grey by a random factor, in an image of shape (height, width, 3).

    Args:
        saturation: The factor is uniform from ``max(0, 1 - saturation)`` to ``1 + saturation``.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomSaturation(0.4)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (20, 30, 3)
    """

    def __init__(self, saturation: float) -> None:
        super().__init__("random_saturation", *_around_one(saturation))


class RandomHue(_Operator):
    """Rotate the hue of an RGB image of shape (height, width, 3) by a random angle.

    Args:
        hue: The largest angle either way, in whole turns. 0.5 reaches every hue.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomHue(0.1)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (20, 30, 3)
    """

    def __init__(self, hue: float) -> None:
        super().__init__("random_hue", *_around_one(hue))


class RandomColorJitter(_Operator):
    """Change the colours of an RGB image of shape (height, width, 3) in four ways, in random order.

    Args:
        brightness: As for ``RandomBrightness``. Here and below, 0 changes nothing.
        contrast: As for ``RandomContrast``.
        saturation: As for ``RandomSaturation``.
        hue: As for ``RandomHue``.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomColorJitter(0.4, 0.4, 0.4)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (20, 30, 3)
    """

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__("random_color_jitter", brightness, contrast, saturation, hue)


class RandomLighting(_Operator):
    """Add one random colour to all of an RGB image of shape (height, width, 3), with values from 0 to 255.

    Args:
        alpha: The standard deviation of the noise along the principal components of natural colours, such as 0.1.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomLighting(0.1)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (20, 30, 3)
    """

    def __init__(self, alpha: float) -> None:
        super().__init__("random_lighting", alpha)


class CropResize(_Operator):
    """Cut a rectangle out of an image of shape (height, width, channels), or out of a batch.

    Args:
        x: Its left edge.
        y: Its top edge.
        width: Its width.
        height: Its height.
        size: The (width, height) to resize it to, or one number for a square. None leaves it as it is.
        interpolation: As for ``Resize``. None means bilinear.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.CropResize(2, 2, 8, 4)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (4, 8, 3)
    """

    def __init__(
        self, x: int, y: int, width: int, height: int, size: ShapeLike | None = None, interpolation: int | None = None
    ) -> None:
        super().__init__("crop", x, y, width, height)
        self._size, self._interpolation = size, interpolation

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        """Crop ``x``."""
        part = super().hybrid_forward(F, x)
        return F.image.resize(part, self._size, interp=self._interpolation) if self._size else part


class CenterCrop(_Function):
    """Cut out the middle of an image of shape (height, width, channels). A smaller image is enlarged.

    Args:
        size: The (width, height) of the result, or one number for a square.
        interpolation: 0 for nearest, 1 for bilinear, 2 for bicubic, 3 for area, or 4 for Lanczos.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.CenterCrop((8, 4))(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (4, 8, 3)
    """

    def __init__(self, size: ShapeLike, interpolation: int = 1) -> None:
        super().__init__(_pair(size), interpolation)

    def forward(self, x: Any) -> Any:
        """Crop ``x``."""
        return image.center_crop(x, *self._args)[0]


class RandomResizedCrop(_Function):
    """Cut a random rectangle out of an image of shape (height, width, channels), and resize it.

    If ten draws do not fit in the image, it takes the middle.

    Args:
        size: The (width, height) of the result, or one number for a square.
        scale: The least and the greatest share of the area.
        ratio: The least and the greatest ratio of width to height.
        interpolation: 0 for nearest, 1 for bilinear, 2 for bicubic, 3 for area, or 4 for Lanczos.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomResizedCrop(8)(nd.zeros((20, 30, 3), dtype="uint8")).shape
        (8, 8, 3)
    """

    def __init__(
        self,
        size: ShapeLike,
        scale: float | Sequence[float] = (0.08, 1.0),
        ratio: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: int = 1,
    ) -> None:
        super().__init__(_pair(size), scale, ratio, interpolation)

    def forward(self, x: Any) -> Any:
        """Crop ``x``."""
        return image.random_size_crop(x, *self._args)[0]


class Rotate(_Function):
    """Rotate a float32 image of shape (channels, height, width), as ``ToTensor`` gives, or a batch.

    Args:
        rotation_degrees: The angle, anticlockwise.
        zoom_in: Enlarge until no padding shows.
        zoom_out: Shrink until nothing is cut off. It excludes ``zoom_in``.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.Rotate(90)(nd.array([[[1, 2], [3, 4]]])).asnumpy().round().tolist()
        [[[2.0, 4.0], [1.0, 3.0]]]
    """

    def __init__(self, rotation_degrees: float | NDArray, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__(rotation_degrees, zoom_in, zoom_out)

    def forward(self, x: Any) -> Any:
        """Rotate ``x``."""
        return image.imrotate(x, *self._args)


class RandomRotation(_Function):
    """Rotate a float32 image of shape (channels, height, width), as ``ToTensor`` gives, by a random angle.

    Args:
        angle_limits: The least and the greatest angle, in degrees.
        zoom_in: Enlarge until no padding shows.
        zoom_out: Shrink until nothing is cut off. It excludes ``zoom_in``.
        rotate_with_proba: The probability of rotating at all.

    Example:
        >>> from mxnet.gluon.data.vision import transforms
        >>> transforms.RandomRotation((-10, 10))(nd.ones((3, 20, 30))).shape
        (3, 20, 30)
    """

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        require(angle_limits[0] < angle_limits[1], f"angle_limits must rise, but they are {angle_limits}.")
        require(0 <= rotate_with_proba <= 1, f"rotate_with_proba must be from 0 to 1, but it is {rotate_with_proba}.")
        super().__init__(angle_limits, zoom_in, zoom_out)
        self._chance = rotate_with_proba

    def forward(self, x: Any) -> Any:
        """Rotate ``x``, or return it as it is."""
        return image.random_rotate(x, *self._args) if np.random.random() < self._chance else x
