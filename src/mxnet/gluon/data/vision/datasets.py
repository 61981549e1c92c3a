"""Data sets whose samples are a uint8 image, of height, width and channel, and a label."""

import os
import tarfile
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet import recordio
from mxnet._frontend.types import Path
from mxnet.base import data_dir
from mxnet.gluon import utils
from mxnet.gluon.data.dataset import Dataset, RecordFileDataset, _DownloadedDataset, transformed
from mxnet.image import _geometry as image
from mxnet.ndarray.ndarray import in_mode
from reglue.core.checks import require
from reglue.core.errors import MXNetError
from reglue.formats import files, mnist

__all__ = ["CIFAR10", "CIFAR100", "MNIST", "FashionMNIST", "ImageFolderDataset", "ImageRecordDataset"]

Transform = Callable[[Any, Any], Any] | None


class _Published(_DownloadedDataset):
    _namespace: str

    def __init__(self, root: Path | None = None, train: bool = True, transform: Transform = None) -> None:
        self._train = train
        super().__init__(root or os.path.join(data_dir(), "datasets", self._namespace), transform)

    def _fetched(self, name: str, sha1: str) -> str:
        """A file that is there is used as it is. A download must have the checksum."""
        path = os.path.join(self._root, name)
        if not os.path.exists(path):
            utils.download(utils._get_repo_file_url(f"gluon/dataset/{self._namespace}", name), path, sha1_hash=sha1)
        return path


class MNIST(_Published):
    """Handwritten digits of 28 x 28, kept in ``root`` (by default under ``MXNET_HOME``)."""

    _namespace = "mnist"
    _checksums = {
        "train": ("6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d", "2a80914081dc54586dbdf242f9805a6b8d2a15fc"),
        "t10k": ("c3a25af1f52dad7f726cce8cacb138654b760d48", "763e7fa3757d93b0cdec073cef058b2004252c17"),
    }

    def _get_data(self) -> None:
        part = "train" if self._train else "t10k"
        images, labels = (
            mnist.read(self._fetched(f"{part}-{kind}-idx{axes}-ubyte.gz", sha1), axes)
            for kind, axes, sha1 in zip(("images", "labels"), (3, 1), self._checksums[part])
        )
        require(len(images) == len(labels), f"{self._root} has {len(images)} images, but {len(labels)} labels.")
        self._data, self._label = in_mode(nd.array(images[..., None], dtype=np.uint8)), labels.astype(np.int32)


class FashionMNIST(MNIST):
    """Pictures of clothes, in the form of ``MNIST``."""

    _namespace = "fashion-mnist"
    _checksums = {
        "train": ("0cf37b0d40ed5169c6b3aba31069a9770ac9043d", "236021d52f1e40852b06a4c3008d8de8aef1e40b"),
        "t10k": ("626ed6a7c06dd17c0eec72fa3be1740f146a2863", "17f9ab60e7257a1620f4ad76bbbaf857c3920701"),
    }


class CIFAR10(_Published):
    """Colour photographs of 32 x 32 in ten classes, kept in ``root`` (by default under ``MXNET_HOME``)."""

    _namespace = "cifar10"
    _archive = "cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891"
    _parts = ["test_batch.bin"], [f"data_batch_{number}.bin" for number in range(1, 6)]
    _label_bytes, _label_position = 1, 0

    def _get_data(self) -> None:
        paths = {name: os.path.join(self._root, name) for name in self._parts[bool(self._train)]}
        if not all(map(os.path.exists, paths.values())):
            with tarfile.open(self._fetched(*self._archive)) as archive:
                for member in archive:
                    if (path := paths.get(os.path.basename(member.name))) and (source := archive.extractfile(member)):
                        with files.replacing(path) as file:
                            file.write(source.read())
        width, parts = self._label_bytes + 3 * 32 * 32, []
        for path in paths.values():
            content = files.read_bytes(path)
            require(content and len(content) % width == 0, f"{path} is cut short or damaged. Delete it and try again.")
            parts.append(np.frombuffer(content, np.uint8).reshape(-1, width))
        rows = np.concatenate(parts)
        images = np.moveaxis(rows[:, self._label_bytes :].reshape(-1, 3, 32, 32), 1, 3)
        self._data = in_mode(nd.array(images, dtype=np.uint8))
        self._label = rows[:, self._label_position].astype(np.int32)


class CIFAR100(CIFAR10):
    """Photographs as in ``CIFAR10``, in 20 classes, or 100 with ``fine_label``."""

    _namespace = "cifar100"
    _archive = "cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b"
    _parts = ["test.bin"], ["train.bin"]

    def __init__(
        self, root: Path | None = None, fine_label: bool = False, train: bool = True, transform: Transform = None
    ) -> None:
        self._label_bytes, self._label_position = 2, int(fine_label)
        super().__init__(root, train, transform)


class ImageRecordDataset(RecordFileDataset):
    """The images of a RecordIO file. A sample is a uint8 array of shape (height, width, channels), and its label.

    Args:
        filename: The ".rec" file. Its index must be beside it, with the same name and ".idx".
        flag: 1 for RGB, or 0 for one grey channel.
        transform: A function of the image and the label that returns the sample. For the image alone, use
            ``transform_first``.

    Example:
        >>> writer = mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "w")
        >>> writer.write_idx(0, mx.recordio.pack_img((0, 7.0, 0, 0), np.zeros((4, 6, 3), "uint8")))
        >>> writer.close()
        >>> image, label = gluon.data.vision.ImageRecordDataset("data.rec")[0]
        >>> image.shape, label
        ((4, 6, 3), 7.0)
    """

    def __init__(self, filename: Path, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: Any) -> Any:
        header, content = recordio.unpack(super().__getitem__(idx))
        try:
            pixels = image.imdecode(content, self._flag)
        except MXNetError as error:
            raise MXNetError(f"Broken image: record {self._record.keys[idx]} of {self.filename}. {error}") from None
        return transformed(self._transform, pixels, header.label)


class ImageFolderDataset(Dataset):
    """JPEG and PNG files, in a folder for each class.

    A sample is a uint8 array of shape (height, width, channels), and the number of its class. ``synsets`` lists the
    classes in sorted order, and ``items`` the path and label of each file.

    Args:
        root: The folder that holds the folders of the classes.
        flag: 1 for RGB, or 0 for one grey channel.
        transform: A function of the image and the label that returns the sample. For the image alone, use
            ``transform_first``.

    Example:
        >>> import os, PIL.Image
        >>> os.makedirs("pets/cat")
        >>> PIL.Image.new("RGB", (6, 4)).save("pets/cat/tom.png")
        >>> pets = gluon.data.vision.ImageFolderDataset("pets")
        >>> image, label = pets[0]
        >>> image.shape, pets.synsets[label]
        ((4, 6, 3), 'cat')
    """

    def __init__(self, root: Path, flag: int = 1, transform: Transform = None) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._exts = [".jpg", ".jpeg", ".png"]
        self._list_images(self._root)

    def _list_images(self, root: str) -> None:
        self.synsets = sorted(entry.name for entry in os.scandir(root) if entry.is_dir())
        folders = (os.path.join(root, name) for name in self.synsets)
        found = [
            (os.path.join(each, name), label) for label, each in enumerate(folders) for name in sorted(os.listdir(each))
        ]
        self.items = [item for item in found if item[0].lower().endswith(tuple(self._exts))]
        if others := len(found) - len(self.items) + len(os.listdir(root)) - len(self.synsets):
            warnings.warn(
                f"{others} files in {root} are left out: not {self._exts}, or not in a class's folder.", stacklevel=3
            )

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        return transformed(self._transform, image.imread(path, self._flag), label)
