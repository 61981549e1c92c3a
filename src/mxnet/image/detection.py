"""Images with boxes."""

# mypy: implicit-reexport

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet._frontend.types import ArrayLike, Path
from mxnet.image import _box_augmenters
from mxnet.image._augmenters import IMAGENET_MEAN, IMAGENET_STD
from mxnet.image._box_augmenters import *  # noqa: F403
from mxnet.image._iterator import ImageIter
from mxnet.io import DataDesc, _boxes
from reglue.core import pictures
from reglue.core.checks import require

if not TYPE_CHECKING:  # a type checker cannot follow this, and would take it for the whole list
    __all__ = ["ImageDetIter"]
    __all__ += _box_augmenters.__all__


class ImageDetIter(ImageIter):
    """An ``ImageIter`` whose labels are a row for each object, padded with -1. Images without objects are skipped.

    A stored label is the length of its header, the width of a row, the rest of the header, and the rows.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: Path | None = None,
        path_imglist: Path | None = None,
        path_root: Path | None = None,
        path_imgidx: Path | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Sequence[Callable[..., Any]] | None = None,
        imglist: Sequence[Sequence[Any]] | None = None,
        data_name: str = "data",
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        sources = path_imgrec, path_imglist, path_root, path_imgidx, shuffle, part_index, num_parts, aug_list, imglist
        super().__init__(
            batch_size, data_shape, 1, *sources, data_name, label_name, "float32", last_batch_handle, **kwargs
        )
        require(self.seq, "There are no images.")
        self.label_shape = max(self._parse_label(self.next_sample()[0]).shape for _ in self.seq)
        self.provide_label = [DataDesc(label_name, (batch_size, *self.label_shape))]
        self.reset()

    def _default_augmenters(self, **kwargs: Any) -> list[Any]:
        return _box_augmenters.CreateDetAugmenter(self.data_shape, **kwargs)

    def _parse_label(self, label: Any) -> Any:
        objects = _boxes.objects_in(label)
        return objects[_boxes.areas(objects) > 0]

    def _example(self, label: Any, image: Any) -> tuple[Any, Any] | None:
        if not len(objects := self._parse_label(label)):
            return None
        image, objects = self.augmentation_transform(image, objects)
        return (image, objects) if (objects[:, 0] >= 0).any() else None

    def _store_label(self, labels: Any, row: int, label: Any) -> None:
        labels[row, : len(label)] = label

    def augmentation_transform(self, data: Any, label: Any) -> tuple[Any, Any]:  # type: ignore[override]
        """Pass an image and its objects through the augmenters."""
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Refuse a shape that cannot hold the labels."""
        count, width = self.label_shape
        fits = len(label_shape) == 2 and label_shape[0] >= count and label_shape[1] == width
        require(fits, f"label_shape must be ({count} or more, {width}), but it is {label_shape}.")

    def reshape(self, data_shape: Any = None, label_shape: Any = None) -> None:
        """Change the shape of an image, or of its label, in the batches."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
        self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *self.data_shape))]
        self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *self.label_shape))]

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and ``it`` the larger of their label shapes. Returns ``it``."""
        shape = max(self.label_shape, it.label_shape)
        for each in (self, it):
            each.reshape(label_shape=shape)
        if verbose:
            logging.info("Labels now have the shape %s.", shape)
        return it

    def draw_next(
        self,
        color: Any = None,
        thickness: int = 2,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[Any]:
        """Yield each remaining image, augmented, in BGR and with its boxes drawn. ``waitKey`` also shows it."""
        cv2 = pictures.opencv()
        scale = IMAGENET_STD if std is True else 1 if std is None else std
        shift = IMAGENET_MEAN if mean is True else 0 if mean is None else mean
        for image, objects in self._examples():
            values = (image.asnumpy() * np.asarray(scale) + shift)[..., ::-1]
            canvas = (values.clip(0, 255) if clip else values).astype(np.uint8, order="C")
            for kind, *corners in objects[:, :5]:
                left, top, right, bottom = (int(each * size) for each, size in zip(corners, canvas.shape[1::-1] * 2))
                ink = tuple(color[::-1]) if color else np.random.uniform(0, 255, 3).tolist()
                cv2.rectangle(canvas, (left, top), (right, bottom), ink, thickness)
                if name := (id2labels or {}).get(int(kind)):
                    cv2.putText(canvas, name, (left + 5, top + 17), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 2)
            if waitKey is not None:
                cv2.imshow(window_name, canvas)
                cv2.waitKey(waitKey)
            yield canvas
