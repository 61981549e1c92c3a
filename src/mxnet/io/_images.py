"""Images from RecordIO files, decoded and augmented in threads."""

import functools
import logging
import math
import os
from dataclasses import dataclass
from random import Random
from typing import Any, Literal

import numpy as np
import torch

from mxnet import ndarray as nd
from mxnet.io._sources import Job, Rows, Source
from reglue.core import pictures
from reglue.core.checks import require
from reglue.core.errors import Invalid, MXNetError
from reglue.core.pictures import Pixels
from reglue.formats import records, text
from reglue.ops.attributes import Count, Positive, Shape


@dataclass(kw_only=True)
class Records(Source):
    """What the iterators for classification and for detection share. ``shuffle`` mixes the whole file."""

    path_imgrec: str
    path_imglist: str = ""
    path_imgidx: str = ""
    data_shape: Shape
    preprocess_threads: Positive = 4
    verbose: bool = True
    shuffle: bool = False
    seed: int = 0
    seed_aug: int | None = None
    shuffle_chunk_size: Count = 0
    shuffle_chunk_seed: int = 0
    device_id: int = 0
    resize: int = -1
    inter_method: int = 1
    mean_img: str = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1

    def __post_init__(self) -> None:
        shape = self.data_shape
        require(
            len(shape) == 3 and shape[0] in (1, 3, 4), f"data_shape must be (1, 3 or 4, height, width), not {shape}."
        )
        self._reader = records.RecordReader(self.path_imgrec)
        index = self.path_imgidx and text.read_index(self.path_imgidx, str)
        offsets = np.array(sorted(offset for _, offset in index) if index else list(self._reader.offsets()), np.int64)
        part = self.part(len(offsets), self.path_imgrec)
        self._offsets = offsets[part.start : part.stop]
        self._listed = text.read_image_list(self.path_imglist) if self.path_imglist else None
        self._shuffler = np.random.default_rng([self.seed % 2**32, self.shuffle_chunk_seed % 2**32])
        self._seeds = Random(self.seed if self.seed_aug is None else self.seed_aug)
        means = self.mean_r, self.mean_g, self.mean_b, self.mean_a
        stds = [std or 1 for std in (self.std_r, self.std_g, self.std_b, self.std_a)]
        self._mean, self._std = (np.array(each, np.float32)[: shape[0], None, None] for each in (means, stds))
        if self.verbose:
            logging.info("%s: %d images, decoded in %d threads", self.path_imgrec, len(self._offsets), self.threads())
        if self.mean_img:
            self._mean = self._mean_image()

    def _mean_image(self) -> Any:
        """Read the file, which is made first if it is not there."""
        if not os.path.exists(self.mean_img):
            total = sum(self._sample(offset, self._seeds)[0].astype(np.float64) for offset in self._offsets)
            nd.save(self.mean_img, {"mean_img": nd.array(np.transpose(total, (2, 0, 1)) / len(self._offsets))})
        saved = nd.load(self.mean_img)
        return next(iter(saved.values() if isinstance(saved, dict) else saved)).asnumpy()

    def threads(self) -> int:
        return min(self.preprocess_threads, os.cpu_count() or 1)

    def order(self) -> Rows:
        return self._shuffler.permutation(self._offsets) if self.shuffle or self.shuffle_chunk_size else self._offsets

    def job(self, rows: Rows) -> Job:
        return functools.partial(self._batch, rows, Random(self._seeds.getrandbits(64)))

    def _batch(self, offsets: Rows, random: Random) -> tuple[Any, Any, Any]:
        data, labels, ids = np.zeros((len(offsets), *self.data_shape), np.float32), [], []
        for slot, offset in zip(data, offsets):
            image, label, number = self._sample(offset, random)
            part = slot[:, : image.shape[0], : image.shape[1]]
            part[...] = image.transpose(2, 0, 1)
            self._normalize(part, random)
            labels.append(label)
            ids.append(number)
        return data, np.array(labels, np.float32), ids

    def _record(self, offset: int) -> tuple[Any, int, bytes]:
        (_, label, number, _), payload = records.unpack_labelled(self._reader.read(int(offset))[0])
        if self._listed is not None:
            require(number in self._listed, f"{self.path_imglist} has no line for the image {number}.")
            label = self._listed[number][0]
        return np.array(label, np.float32, ndmin=1), number, payload

    def _sample(self, offset: int, random: Random) -> tuple[Pixels, Any, int]:
        label, number, payload = self._record(offset)
        try:
            image = pictures.decode(payload, {1: 0, 3: 1, 4: -1}[self.data_shape[0]])
        except Invalid as problem:
            raise MXNetError(f"{self.path_imgrec}, image {number} at byte {offset}: {problem}") from None
        require(
            image.shape[2] == self.data_shape[0], f"{self.path_imgrec}: image {number} has {image.shape[2]} channels."
        )
        if self.resize > 0:
            image = self._resized(image, *pictures.short_side(image.shape[0], image.shape[1], self.resize), random)
        return *self._augment(image, label, random), number

    def _resized(self, image: Pixels, width: int, height: int, random: Random) -> Pixels:
        interp = pictures.interpolation(self.inter_method, (*image.shape[:2], height, width), random)
        return pictures.resize(image, width, height, interp)

    def _augment(self, image: Pixels, label: Any, random: Random) -> tuple[Pixels, Any]:
        raise NotImplementedError

    def _normalize(self, image: Pixels, random: Random) -> None:
        image -= self._mean[:, : image.shape[1], : image.shape[2]]
        image *= self.scale / self._std


def shift_hls(image: Pixels, hue: float, lightness: float, saturation: float) -> Pixels:
    cv2 = pictures.opencv()
    hls = cv2.cvtColor(image, cv2.COLOR_RGB2HLS) + np.array([hue, lightness, saturation]).astype(np.int16)
    return np.asarray(cv2.cvtColor(hls.clip(0, [180, 255, 255]).astype(np.uint8), cv2.COLOR_HLS2RGB))


def as_bytes(values: Pixels) -> Pixels:
    return values.round().clip(0, 255).astype(np.uint8)


@dataclass(kw_only=True)
class Classified(Records):
    """Iterate over labelled images in a RecordIO file, as RGB batches of shape (batch_size, *data_shape).

    Each image is resized, warped, padded, cropped, changed in colour and mirrored, as far as the keywords ask. Then the
    mean is subtracted, and it is multiplied by ``scale`` over the standard deviation. Pixels start out from 0 to 255.

    Args:
        path_imgrec: The ``.rec`` file, such as ``im2rec`` writes.
        data_shape: (channels, height, width), with 1, 3 or 4 channels.
        path_imgidx: Its index, which saves a scan of the file.
        path_imglist: A ``.lst`` file whose labels replace those in the records.
        label_width: The labels of one image.
        batch_size: The examples in a batch.
        round_batch: A short last batch is filled up from the start, and its ``pad`` says by how many. With this, the
            next epoch begins after those examples.
        prefetch_buffer: How many batches to make ahead, in an iterator that has threads.
        ctx: Has no effect, since batches are always on the CPU.
        dtype: The type of the data, by default float32.
        num_parts: Cut the examples into this many parts, one for each worker.
        part_index: The part to read, from 0.
        data_name: The name of the data in ``provide_data``.
        label_name: The name of the labels in ``provide_label``.
        preprocess_threads: The threads that decode, at most one for each core.
        verbose: Log the number of images.
        device_id: Has no effect, like ``ctx``.
        shuffle: Take the whole file in another order in each epoch.
        shuffle_chunk_size: Anything above 0 means ``shuffle``.
        seed: The seed of the order, and by default of the random changes.
        shuffle_chunk_seed: A second seed of the order.
        seed_aug: The seed of the random changes.
        aug_seq: Must be "aug_default".
        resize: First bring the shorter side to this size.
        inter_method: 0 nearest, 1 bilinear, 2 bicubic, 3 area, 4 Lanczos, 9 to suit the change, or 10 for a random one.
        max_rotate_angle: Rotate by up to this many degrees, either way.
        rotate: Rotate by exactly this many instead.
        rotate_list: Rotate by one of these instead.
        max_shear_ratio: Shear by up to this much, either way.
        min_random_scale: The lowest random factor for the size.
        max_random_scale: The highest one.
        min_img_size: The least that a side may be after that.
        max_img_size: The most.
        max_aspect_ratio: Stretch by a ratio within this distance of 1. With ``min_aspect_ratio``, it is the highest
            ratio.
        min_aspect_ratio: The lowest ratio.
        pad: Add this many pixels on each side.
        fill_value: The value of those, and of the corners that a warp uncovers.
        rand_crop: Crop anywhere, instead of in the centre.
        min_crop_size: The shortest side of a random square to crop and then resize.
        max_crop_size: The longest, which switches this on.
        random_resized_crop: Crop a random area anywhere and resize it. The aspect ratios then apply to the crop.
        min_random_area: The least share of the image for that.
        max_random_area: The greatest.
        brightness: Scale the brightness by a factor within this distance of 1.
        contrast: Likewise the contrast.
        saturation: Likewise the saturation.
        random_h: Shift the hue, from 0 to 180, by up to this much.
        random_s: Likewise the saturation, from 0 to 255.
        random_l: Likewise the lightness.
        pca_noise: The standard deviation of noise along the principal components of ImageNet's colours.
        mirror: Swap left and right in every image.
        rand_mirror: Do so in half of them.
        mean_r: What to subtract from the red channel, or the only one.
        mean_g: From the green one.
        mean_b: From the blue one.
        mean_a: From the alpha channel.
        mean_img: A file with a mean image to subtract instead. If it is missing, it is computed and written.
        std_r: What to divide the red channel by, or the only one.
        std_g: The green one.
        std_b: The blue one.
        std_a: The alpha channel.
        scale: A factor for the result, such as 1 / 255.
        max_random_contrast: Multiply the result by a factor within this distance of 1.
        max_random_illumination: Add up to this much to all pixels, either way, in the units of the original.

    Example:
        >>> with mx.recordio.MXRecordIO("images.rec", "w") as file:
        ...     for number in range(4):
        ...         file.write(mx.recordio.pack_img((0, number % 2, number, 0), np.zeros((10, 12, 3), np.uint8)))
        >>> batch = next(mx.io.ImageRecordIter(path_imgrec="images.rec", data_shape=(3, 8, 8), batch_size=4))
        >>> batch.data[0].shape, batch.label[0].asnumpy().tolist()
        ((4, 3, 8, 8), [0.0, 1.0, 0.0, 1.0])
    """

    aug_seq: Literal["aug_default"] = "aug_default"
    label_width: Positive = 1
    rand_crop: bool = False
    random_resized_crop: bool = False
    max_rotate_angle: int = 0
    rotate: int = -1
    rotate_list: Shape = ()
    max_aspect_ratio: float = 0
    min_aspect_ratio: float | None = None
    max_shear_ratio: float = 0
    max_crop_size: int = -1
    min_crop_size: int = -1
    max_random_scale: float = 1
    min_random_scale: float = 1
    max_random_area: float = 1
    min_random_area: float = 1
    max_img_size: float = 1e10
    min_img_size: float = 0
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    pca_noise: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    fill_value: int = 255
    pad: int = 0
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def _augment(self, image: Pixels, label: Any, random: Random) -> tuple[Pixels, Any]:
        require(
            len(label) == self.label_width, f"{self.path_imgrec} has {len(label)} labels an image. Set label_width."
        )
        image = self._warped(image, random)
        if self.pad > 0:
            image = np.pad(image, [(self.pad, self.pad)] * 2 + [(0, 0)], constant_values=self.fill_value)
        image = self._recoloured(self._cropped(image, random), random)
        return image[:, ::-1] if self.mirror or (self.rand_mirror and random.random() < 0.5) else image, label

    def _aspect(self, random: Random) -> float:
        if self.min_aspect_ratio is None:
            return 1 + random.uniform(-self.max_aspect_ratio, self.max_aspect_ratio)
        return random.uniform(self.min_aspect_ratio, self.max_aspect_ratio)

    def _warped(self, image: Pixels, random: Random) -> Pixels:
        reach = max(self.max_rotate_angle, 0)
        degrees = self.rotate if self.rotate > 0 else random.randint(-reach, reach)
        angle = math.radians(random.choice(self.rotate_list) if self.rotate_list else degrees)
        scale = random.uniform(self.min_random_scale, self.max_random_scale)
        ratio = 1.0 if self.random_resized_crop else self._aspect(random)
        shear = random.uniform(-self.max_shear_ratio, self.max_shear_ratio)
        if (angle, scale, ratio, shear, self.min_img_size, self.max_img_size) == (0, 1, 1, 0, 0, 1e10):
            return image
        turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
        linear = np.array([[1, shear * ratio], [0, ratio]]) @ turn * (2 * scale / (1 + ratio))
        old = np.array(image.shape[1::-1])
        new = np.clip(old * scale, self.min_img_size, self.max_img_size)
        matrix, size = np.column_stack([linear, (new - linear @ old) / 2]), (int(new[0]), int(new[1]))
        interp = pictures.interpolation(self.inter_method, (*old, *size), random)
        return pictures.with_channels(
            pictures.opencv().warpAffine(image, matrix, size, flags=interp, borderValue=(self.fill_value,) * 4)
        )

    def _cropped(self, image: Pixels, random: Random) -> Pixels:
        _, height, width = self.data_shape
        size, anywhere = self._crop_size(image.shape[0], image.shape[1], random), self.random_resized_crop
        if size is None:
            size, anywhere = (height, width), False
            if image.shape[0] < height:
                image = self._resized(image, max(image.shape[1] * height // image.shape[0], 1), height, random)
            if image.shape[1] < width:
                image = self._resized(image, width, image.shape[0] * width // image.shape[1], random)
        slack = (have - want for have, want in zip(image.shape, size))
        top, left = (random.randint(0, each) if anywhere or self.rand_crop else each // 2 for each in slack)
        return self._resized(image[top : top + size[0], left : left + size[1]], width, height, random)

    def _crop_size(self, height: int, width: int, random: Random) -> tuple[int, int] | None:
        """The size of a crop that is then resized, if one is asked for and fits."""
        if not self.random_resized_crop:
            if self.max_crop_size < 0:
                return None
            require(self.max_crop_size <= min(height, width), f"max_crop_size does not fit a {width} x {height} image.")
            return (random.randint(max(self.min_crop_size, 1), self.max_crop_size),) * 2
        for _ in range(10):
            share, ratio = random.uniform(self.min_random_area, self.max_random_area), self._aspect(random)
            if share == ratio == 1:
                break
            sides = [round(math.sqrt(share * height * width * stretch)) for stretch in (ratio, 1 / ratio)]
            random.shuffle(sides)
            if 0 < sides[0] <= height and 0 < sides[1] <= width:
                return sides[0], sides[1]
        return None

    def _recoloured(self, image: Pixels, random: Random) -> Pixels:
        def grey() -> Any:
            return image if image.shape[2] == 1 else image[..., :3] @ np.array(pictures.LUMA, np.float32)[:, None]

        # Each jitter blends the image with an anchor: black, the mean grey, or the image in grey.
        changes: Any = (self.brightness, lambda: 0), (self.contrast, lambda: grey().mean()), (self.saturation, grey)
        for reach, anchor in random.sample(changes, 3):
            if reach:
                factor = np.float32(1 + random.uniform(-reach, reach))
                image = as_bytes(image * factor + anchor() * (1 - factor))
        if self.random_h or self.random_l or self.random_s:
            reaches = self.random_h, self.random_l, self.random_s
            image = shift_hls(
                image, *(reach * (random.uniform(-0.2, 0.2) + random.uniform(-0.8, 0.8)) for reach in reaches)
            )
        if self.pca_noise:
            amounts = [random.gauss(0, self.pca_noise) for _ in range(3)]
            image = as_bytes(image + pictures.EIGENVECTORS @ (pictures.EIGENVALUES * amounts))
        return image

    def _normalize(self, image: Pixels, random: Random) -> None:
        if self.dtype is torch.int8:
            np.clip(image - self._mean.round(), -128, 127, out=image)
        elif self.dtype is not torch.uint8:
            super()._normalize(image, random)
            if self.max_random_contrast or self.max_random_illumination:
                image *= 1 + random.uniform(-1, 1) * self.max_random_contrast
                image += random.uniform(-1, 1) * self.max_random_illumination * self.scale / self._std
