"""Batches of images that pass through augmenters written in Python."""

from __future__ import annotations

import itertools
import os
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet import recordio
from mxnet._frontend.types import Path
from mxnet.image import _geometry
from mxnet.image._augmenters import CreateAugmenter
from mxnet.io import DataBatch, DataDesc, DataIter
from mxnet.ndarray.ndarray import NDArray, in_mode
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetError
from reglue.formats import files, text


class ImageIter(DataIter):
    """Batches of shape (batch_size, 3, height, width), from a RecordIO file or from the image files that a list names.

    The augmenters are Python, so they can be your own. ``mx.io.ImageRecordIter`` has fixed ones, and uses threads.

    Args:
        batch_size: The examples in a batch.
        data_shape: (3, height, width), which the augmenters must bring each image to.
        label_width: The labels of one image.
        path_imgrec: A ``.rec`` file.
        path_imglist: A ``.lst`` file, whose lines have a number, the labels and a file name, separated by tabs. With
            ``path_imgrec``, only its labels are used.
        path_root: The folder that the listed names are in.
        path_imgidx: The index of ``path_imgrec``, which saves a scan of the file.
        shuffle: Take another order in each epoch, from Python's ``random``.
        part_index: The part to read, from 0.
        num_parts: Cut the images into this many equal parts, one for each worker.
        aug_list: Functions from an image of shape (height, width, 3) to another. Without it, the other keywords go to
            ``CreateAugmenter``.
        imglist: In place of ``path_imglist``, a list of ``[label, file name]``.
        data_name: The name of the data in ``provide_data``.
        label_name: The name of the labels in ``provide_label``.
        dtype: The type in which listed labels are read. A batch's labels are float32.
        last_batch_handle: "pad", "discard" or "roll_over", as for ``mx.io.NDArrayIter``.

    Example:
        >>> with mx.recordio.MXRecordIO("images.rec", "w") as file:
        ...     for number in range(4):
        ...         file.write(mx.recordio.pack_img((0, number % 2, number, 0), np.zeros((10, 12, 3), np.uint8)))
        >>> batch = next(mx.image.ImageIter(4, (3, 8, 8), path_imgrec="images.rec", rand_mirror=True))
        >>> batch.data[0].shape, batch.label[0].asnumpy().tolist()
        ((4, 3, 8, 8), [0.0, 1.0, 0.0, 1.0])
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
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
        label_name: str = "softmax_label",
        dtype: str = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        require(path_imgrec or path_imglist or imglist, "Give path_imgrec, path_imglist or imglist.")
        require(0 <= part_index < num_parts, f"part_index is {part_index}, of {num_parts} parts.")
        one_of("dtype", dtype, ("int32", "int64", "float32", "float64"))
        one_of("last_batch_handle", last_batch_handle, ("pad", "discard", "roll_over"))
        self.check_data_shape(data_shape)
        listed = (
            text.read_image_list(path_imglist)
            if path_imglist
            else {str(i): (row[:-1], row[-1]) for i, row in enumerate(imglist or (), 1)}
        )
        self.imglist: Any = {
            key: (nd.array(np.ravel(label), dtype=dtype), name) for key, (label, name) in listed.items()
        } or None
        self.imgrec: Any = None
        if path_imgrec and path_imgidx:
            self.imgrec = recordio.MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
        elif path_imgrec:
            self.imgrec = recordio.MXRecordIO(path_imgrec, "r")
        # Without an index, a record's offset serves as its key.
        keys = list(listed if self.imgrec is None else self.imgrec.keys if path_imgidx else self.imgrec._file.offsets())
        self.imgidx = keys if path_imgrec and path_imgidx else None
        self.num_image = len(keys) // num_parts
        self.seq = keys[part_index * self.num_image :][: self.num_image]
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.data_shape, self.label_width = tuple(data_shape), label_width
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, (batch_size, label_width)[: 1 + (label_width > 1)])]
        if aug_list is not None and kwargs:
            warnings.warn(f"aug_list is given, so these have no effect: {', '.join(kwargs)}.", stacklevel=2)
        self.auglist = self._default_augmenters(**kwargs) if aug_list is None else aug_list
        self.hard_reset()

    def _default_augmenters(self, **kwargs: Any) -> list[Any]:
        return CreateAugmenter(self.data_shape, **kwargs)

    def reset(self) -> None:
        """Begin a new epoch."""
        if self.shuffle:
            random.shuffle(self.seq)
        self.cur = 0

    def hard_reset(self) -> None:
        """Begin a new epoch, and forget what was to roll over."""
        self._left_over: list[Any] = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """Return the next label and encoded image, or raise StopIteration."""
        if self.cur >= len(self.seq):
            raise StopIteration
        key = self.seq[self.cur]
        self.cur += 1
        if self.imgrec is None:
            label, name = self.imglist[key]
            return label, self.read_image(name)
        indexed = isinstance(self.imgrec, recordio.MXIndexedRecordIO)
        header, content = recordio.unpack(self.imgrec.read_idx(key) if indexed else self.imgrec._file.read(key)[0])
        return self.imglist[key if indexed else header.id][0] if self.imglist else header.label, content

    def _example(self, label: Any, image: Any) -> tuple[Any, Any] | None:
        """The augmented image and its label, or None to skip it."""
        return self.augmentation_transform(image), label

    def _examples(self) -> Iterator[tuple[Any, Any]]:
        while True:
            try:
                label, content = self.next_sample()
            except StopIteration:
                return
            image = self.imdecode(content)
            self.check_valid_image([image])
            if (example := self._example(label, image)) is not None:
                yield example

    def next(self) -> DataBatch:
        """Return the next ``DataBatch``, or raise StopIteration."""
        carried = self._left_over if self.cur == 0 else []
        examples = carried + list(itertools.islice(self._examples(), self.batch_size - len(carried)))
        pad = self.batch_size - len(carried or examples)
        if carried:
            self._left_over = []
        if not examples or (len(examples) < self.batch_size and self.last_batch_handle != "pad"):
            if examples and self.last_batch_handle == "roll_over":
                self._left_over = examples
            raise StopIteration
        if len(examples) < self.batch_size:
            self.cur = 0
            examples += itertools.islice(itertools.cycle(self._examples()), pad)
            self.cur = len(self.seq)
        data, labels = nd.zeros(self.provide_data[0][1]), nd.full(self.provide_label[0][1], -1)
        for row, (image, label) in enumerate(examples):
            data[row] = self.postprocess_data(image)
            self._store_label(labels, row, label)
        return DataBatch([in_mode(data)], [in_mode(labels)], pad)

    def _store_label(self, labels: Any, row: int, label: Any) -> None:
        labels[row] = label

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Refuse a shape that is not of a colour image with its channels first."""
        require(
            len(data_shape) == 3 and data_shape[0] == 3, f"data_shape must be (3, height, width), not {data_shape}."
        )

    def check_valid_image(self, data: Any) -> None:
        """Refuse a list whose image is empty."""
        require(data[0].size, "The image is empty.")

    def imdecode(self, s: bytes) -> NDArray:
        """Decode the image that was read last."""
        try:
            return _geometry.imdecode(s)
        except MXNetError as error:
            key = self.seq[self.cur - 1]
            place = self.imglist[key][1] if self.imgrec is None else f"record {key} of {self.imgrec.uri}"
            raise MXNetError(f"Broken image: {place}. {error}") from None

    def read_image(self, fname: str) -> bytes:
        """Return the bytes of a file under ``path_root``."""
        return files.read_bytes(os.path.join(self.path_root or "", fname))

    def augmentation_transform(self, data: NDArray) -> Any:
        """Pass an image through the augmenters."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: NDArray) -> NDArray:
        """Put the channels first."""
        return datum.transpose((2, 0, 1))
