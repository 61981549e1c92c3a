"""Images with boxes, from RecordIO files."""

import math
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

import numpy as np

from mxnet.io import _boxes
from mxnet.io._images import Records, as_bytes, shift_hls
from reglue.core.checks import require
from reglue.core.pictures import Pixels
from reglue.ops.attributes import Shape

Floats = tuple[float, ...]


@dataclass(kw_only=True)
class Detections(Records):
    """Iterate over images with boxes in a RecordIO file. Crops, padding and mirroring move the boxes too.

    A row of the label is the image's channels, height and width, the length of its label, that label, and padding.
    Each ``*_crop_*`` tuple has one value, or one for each of the ``num_crop_sampler`` ways to crop.
    """

    aug_seq: Literal["det_aug_default"] = "det_aug_default"
    label_width: int = -1
    label_pad_width: int = 0
    label_pad_value: float = -1
    rand_crop_prob: float = 0
    min_crop_scales: Floats = (0,)
    max_crop_scales: Floats = (1,)
    min_crop_aspect_ratios: Floats = (1,)
    max_crop_aspect_ratios: Floats = (1,)
    min_crop_overlaps: Floats = (0,)
    max_crop_overlaps: Floats = (1,)
    min_crop_sample_coverages: Floats = (0,)
    max_crop_sample_coverages: Floats = (1,)
    min_crop_object_coverages: Floats = (0,)
    max_crop_object_coverages: Floats = (1,)
    num_crop_sampler: int = 1
    crop_emit_mode: Literal["center", "overlap"] = "center"
    emit_overlap_thresh: float = 0.3
    max_crop_trials: Shape = (25,)
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    fill_value: int = 127
    resize_mode: Literal["force", "shrink", "fit"] = "force"

    def __post_init__(self) -> None:
        super().__post_init__()
        lengths = {len(self._record(offset)[0]) for offset in self._reader.offsets()}
        require(
            self.label_width <= 0 or lengths == {self.label_width}, f"The labels' lengths are not {self.label_width}."
        )
        require(not 0 < self.label_pad_width < max(lengths), f"label_pad_width must be at least {max(lengths)}.")
        self.label_pad_width = max(self.label_pad_width, *lengths)

    def _augment(self, image: Pixels, label: Any, random: Random) -> tuple[Pixels, Any]:
        objects = _boxes.objects_in(label)
        image = self._recoloured(image, random)
        if random.random() < self.rand_mirror_prob:
            image, objects = image[:, ::-1], _boxes.mirrored(objects)
        if random.random() < self.rand_pad_prob and (growth := random.uniform(1, self.max_pad_scale)) >= 1.05:
            size = [int(side * growth) for side in image.shape[1::-1]]
            window = [*(-random.randint(0, new - old) for new, old in zip(size, image.shape[1::-1])), *size]
            objects = _boxes.seen_through(objects, _boxes.shares(window, image))
            image = _boxes.on_canvas(image, window, self.fill_value)
        if random.random() < self.rand_crop_prob and self.num_crop_sampler > 0:
            image, objects = self._cropped(image, objects, random)
        _, height, width = self.data_shape
        if self.resize_mode != "force":
            factor = min(
                height / image.shape[0], width / image.shape[1], 1 if self.resize_mode == "shrink" else math.inf
            )
            height, width = (max(int(side * factor), 1) for side in image.shape[:2])
        values = [*label[: int(label[0])], *objects.ravel()]
        padding = [self.label_pad_value] * (self.label_pad_width - len(values))
        header = image.shape[2], height, width, len(values)
        return self._resized(image, width, height, random), [*header, *values, *padding]

    def _recoloured(self, image: Pixels, random: Random) -> Pixels:
        def draw(what: str) -> float:
            happens = random.random() < getattr(self, f"random_{what}_prob")
            return float(happens * random.uniform(-1, 1) * getattr(self, f"max_random_{what}"))

        if any(shifts := [draw(what) for what in ("hue", "illumination", "saturation")]):
            image = shift_hls(image, *shifts)
        return as_bytes(image * (1 + contrast)) if (contrast := draw("contrast")) else image

    def _setting(self, name: str, sampler: int) -> Any:
        values = getattr(self, name)
        require(len(values) in (1, self.num_crop_sampler), f"{name} needs 1 or {self.num_crop_sampler} values.")
        return values[sampler % len(values)]

    def _range(self, name: str, sampler: int) -> tuple[float, float]:
        return self._setting(f"min_crop_{name}", sampler), self._setting(f"max_crop_{name}", sampler)

    def _cropped(self, image: Pixels, objects: Any, random: Random) -> tuple[Pixels, Any]:
        height, width = image.shape[:2]
        for sampler in random.sample(range(self.num_crop_sampler), self.num_crop_sampler):
            for _ in range(self._setting("max_crop_trials", sampler)):
                scale = random.uniform(*self._range("scales", sampler))
                stretch = math.sqrt(random.uniform(*self._range("aspect_ratios", sampler)) * height / width)
                w, h = (
                    min(max(int(side), 1), most)
                    for side, most in ((width * scale * stretch, width), (height * scale / stretch, height))
                )
                x, y = random.randint(0, width - w), random.randint(0, height - h)
                window = _boxes.shares((x, y, w, h), image)
                if (kept := self._kept(objects, window, sampler)).any() or not len(objects):
                    return image[y : y + h, x : x + w], _boxes.seen_through(objects[kept], window)
        return image, objects

    def _kept(self, objects: Any, window: list[float], sampler: int) -> Any:
        """Which objects stay in a crop. None does, unless one of them meets all the sampler's conditions."""
        shared, own, area = _boxes.overlaps(objects, window), _boxes.areas(objects).clip(1e-12), window[2] * window[3]
        measures = {
            "overlaps": shared / (own + area - shared),
            "sample_coverages": shared / area,
            "object_coverages": shared / own,
        }
        meets = np.ones(len(objects), bool)
        for name, values in measures.items():
            low, high = self._range(name, sampler)
            meets &= (values >= low) & (values <= high + 1e-6)
        centres = (objects[:, 1:3] + objects[:, 3:5]) / 2 - window[:2]
        inside = ((centres >= 0) & (centres < window[2:])).all(1)
        return meets.any() & (inside if self.crop_emit_mode == "center" else shared / own > self.emit_overlap_thresh)
