"""Callables that change an image together with its objects: rows of class, left, top, right and bottom."""

from __future__ import annotations

import math
import random
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import ArrayLike, NumpyArray
from mxnet.base import _as_list
from mxnet.image._augmenters import Augmenter, ForceResizeAug, ResizeAug, Settings, colour_steps
from mxnet.image._geometry import fixed_crop
from mxnet.io import _boxes
from mxnet.ndarray.ndarray import NDArray
from reglue.core.checks import require
from reglue.core.errors import MXNetTypeError

__all__ = [
    "CreateDetAugmenter",
    "CreateMultiRandCropAugmenter",
    "DetAugmenter",
    "DetBorrowAug",
    "DetHorizontalFlipAug",
    "DetRandomCropAug",
    "DetRandomPadAug",
    "DetRandomSelectAug",
]

Range = float | Sequence[float]  # a lowest and a highest value, or one for both


class DetAugmenter(Settings):
    """The base of augmenters for detection. A subclass writes ``__call__``."""

    def __call__(self, src: NDArray, label: NumpyArray) -> tuple[Any, Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, src, label).")


class DetBorrowAug(DetAugmenter):
    """Applies an ``Augmenter`` that moves no object."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise MXNetTypeError(f"augmenter must be an Augmenter, but it is {augmenter!r}.")
        super().__init__(augmenter=augmenter)

    def dumps(self) -> Any:
        """Return the name, and what the augmenter gives."""
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: NDArray, label: NumpyArray) -> tuple[Any, Any]:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Applies one of ``aug_list``, or with probability ``skip_prob`` none."""

    def __init__(self, aug_list: DetAugmenter | Sequence[DetAugmenter], skip_prob: float = 0) -> None:
        require(all(isinstance(each, DetAugmenter) for each in _as_list(aug_list)), "aug_list must be DetAugmenters.")
        super().__init__(aug_list=_as_list(aug_list), skip_prob=skip_prob)

    def dumps(self) -> Any:
        """Return the name, and a list of what each augmenter gives."""
        return [type(self).__name__.lower(), [each.dumps() for each in self.aug_list]]

    def __call__(self, src: NDArray, label: NumpyArray) -> Any:
        skip = not self.aug_list or random.random() < self.skip_prob
        return (src, label) if skip else random.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """Mirrors with probability ``p``."""

    def __init__(self, p: float) -> None:
        super().__init__(p=p)

    def __call__(self, src: NDArray, label: NumpyArray) -> tuple[Any, Any]:
        return (src.flip(axis=1), _boxes.mirrored(label)) if random.random() < self.p else (src, label)


class _Windowed(DetAugmenter):
    def __init__(self, aspect_ratio_range: Any, area_range: Any, **kwargs: Any) -> None:
        ratios, areas = ((each, each) if np.ndim(each) == 0 else each for each in (aspect_ratio_range, area_range))
        require(0 < ratios[0] <= ratios[1], f"aspect_ratio_range must be positive and in order, not {ratios}.")
        super().__init__(aspect_ratio_range=ratios, area_range=areas, **kwargs)

    def _windows(self, src: Any, inside: bool) -> Iterator[tuple[int, int, int, int]]:
        """Left, top, width and height of windows within the image, or around it."""
        height, width, _ = src.shape
        for _ in range(self.max_attempts):
            ratio = random.uniform(*self.aspect_ratio_range)
            low, high = (math.sqrt(max(share, 0) * height * width / ratio) for share in self.area_range)
            if inside:
                high = min(high, height, width / ratio)
            else:
                low = max(low, height + 2, (width + 2) / ratio)
            if max(round(low), 1) <= int(high):
                h = random.randint(max(round(low), 1), int(high))
                w = max(round(h * ratio), 1)
                x, y = (random.randint(*sorted((0, slack))) for slack in (width - w, height - h))
                if inside or (w >= width and h >= height):
                    yield x, y, w, h


class DetRandomCropAug(_Windowed):
    """Crops so that each object which is touched shows more than ``min_object_covered`` of itself.

    Objects that show ``min_eject_coverage`` or less are dropped. If no attempt succeeds, nothing changes.
    """

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        super().__init__(
            aspect_ratio_range,
            area_range,
            min_object_covered=min_object_covered,
            min_eject_coverage=min_eject_coverage,
            max_attempts=max_attempts,
        )

    def __call__(self, src: NDArray, label: NumpyArray) -> tuple[Any, Any]:
        for window in self._windows(src, inside=True):
            frame = _boxes.shares(window, src)
            shown = _boxes.overlaps(label, frame) / _boxes.areas(label).clip(1e-12)
            kept = shown > self.min_eject_coverage
            if kept.any() and shown[shown > 0].min() > self.min_object_covered:
                return fixed_crop(src, *window), _boxes.seen_through(label[kept], frame)
        return src, label


class DetRandomPadAug(_Windowed):
    """Puts the image somewhere on a canvas of ``pad_val``, with ``area_range`` times its area."""

    def __init__(
        self,
        aspect_ratio_range: Range = (0.75, 1.33),
        area_range: Range = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: float | Sequence[float] = (128, 128, 128),
    ) -> None:
        super().__init__(aspect_ratio_range, area_range, max_attempts=max_attempts, pad_val=pad_val)

    def __call__(self, src: NDArray, label: NumpyArray) -> tuple[Any, Any]:
        if (window := next(self._windows(src, inside=False), None)) is None:
            return src, label
        canvas = _boxes.on_canvas(src.asnumpy(), window, self.pad_val)
        return nd.array(canvas, src.context, src.dtype), _boxes.seen_through(label, _boxes.shares(window, src))


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """Return a choice among several ``DetRandomCropAug``. A setting that is a list has one value for each."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    columns = [each if isinstance(each, list) else [each] for each in given]
    count = max(map(len, columns))
    require(all(len(each) in (1, count) for each in columns), f"Each list must have 1 or {count} values.")
    return DetRandomSelectAug(
        [DetRandomCropAug(*(each[i % len(each)] for each in columns)) for i in range(count)], skip_prob
    )


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: ArrayLike | None = None,
    std: ArrayLike | None = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: float | Sequence[float] = (127, 127, 127),
) -> list[Any]:
    """Return the usual augmenters for detection. ``rand_crop``, ``rand_pad`` and ``rand_gray`` are probabilities."""
    steps: list[Any] = [DetBorrowAug(ResizeAug(resize, inter_method))] * (resize > 0)
    if rand_crop > 0:
        limits = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps += [CreateMultiRandCropAugmenter(*limits, 1 - rand_crop)]
    steps += [DetHorizontalFlipAug(0.5)] * bool(rand_mirror)
    if rand_pad > 0:
        steps += [
            DetRandomSelectAug(
                DetRandomPadAug(aspect_ratio_range, (1, area_range[1]), max_attempts, pad_val), 1 - rand_pad
            )
        ]
    colours = colour_steps(mean, std, (brightness, contrast, saturation), hue, pca_noise, rand_gray)
    return steps + [
        DetBorrowAug(each) for each in (ForceResizeAug((data_shape[2], data_shape[1]), inter_method), *colours)
    ]
