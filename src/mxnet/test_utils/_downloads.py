"""Data sets and models for tests. A file that is there already is not fetched again."""

import bz2
import gzip
import importlib
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mxnet.gluon import _download

__all__ = [
    "download",
    "download_model",
    "get_bz2_data",
    "get_cifar10",
    "get_mnist",
    "get_mnist_iterator",
    "get_mnist_pkl",
    "get_mnist_ubyte",
    "get_zip_data",
]

_MNIST = {
    "train_data": "train-images-idx3-ubyte",
    "train_label": "train-labels-idx1-ubyte",
    "test_data": "t10k-images-idx3-ubyte",
    "test_label": "t10k-labels-idx1-ubyte",
}


def download(
    url: str, fname: str | None = None, dirname: str | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """Fetch ``url`` to ``dirname/fname``, by default under its own name in the working folder. Return the path."""
    path = str(Path(dirname or "", fname or url.rpartition("/")[2]))
    _download.download(url, path, overwrite, retries=retries)
    return path


def download_model(model_name: str, dst_dir: str = "./", meta_info: Mapping[str, Any] | None = None) -> Any:
    """Fetch a checkpoint from the addresses ``meta_info[model_name]["symbol"]`` and ``["params"]``.

    Return its prefix and epoch, or None and 0 for a model that is not listed.
    """
    if meta_info is None:
        raise ValueError("MXNet's own model server is gone. Give the addresses in meta_info, or use gluon.model_zoo.")
    if model_name not in meta_info:
        return None, 0
    for kind, suffix in (("symbol", "symbol.json"), ("params", "0000.params")):
        download(meta_info[model_name][kind], f"{model_name}-{suffix}", dst_dir)
    return str(Path(dst_dir, model_name)), 0


def get_zip_data(data_dir: str, url: str, data_origin_name: str) -> None:
    """Fetch a zip file as ``data_origin_name``, and unpack it, in ``data_dir``."""
    if not Path(data_dir, data_origin_name).exists():
        with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
            archive.extractall(data_dir)


def get_bz2_data(data_dir: str, data_name: str, url: str, data_origin_name: str) -> None:
    """Fetch a bz2 file as ``data_origin_name``, and replace it by the unpacked ``data_name``, in ``data_dir``."""
    if not (target := Path(data_dir, data_name)).exists():
        packed = Path(download(url, data_origin_name, data_dir))
        target.write_bytes(bz2.decompress(packed.read_bytes()))
        packed.unlink()


def _mnist_file(name: str) -> bytes:
    return gzip.decompress(
        Path(download(_download._get_repo_file_url("gluon/dataset/mnist", f"{name}.gz"))).read_bytes()
    )


def get_mnist() -> dict[str, Any]:
    """Return MNIST's train_data, train_label, test_data and test_label. Images are (N, 1, 28, 28), from 0 to 1."""

    def read(key: str, content: bytes) -> Any:
        if key.endswith("label"):
            return np.frombuffer(content, np.int8, offset=8).copy()
        return np.frombuffer(content, np.uint8, offset=16).reshape(-1, 1, 28, 28) / np.float32(255)

    return {key: read(key, _mnist_file(name)) for key, name in _MNIST.items()}


def get_mnist_ubyte() -> None:
    """Put MNIST's four unpacked files in the folder ``data``."""
    Path("data").mkdir(exist_ok=True)
    for name in _MNIST.values():
        if not (target := Path("data", name)).exists():
            target.write_bytes(_mnist_file(name))


def get_mnist_iterator(batch_size: int, input_shape: Any, num_parts: int = 1, part_index: int = 0) -> tuple[Any, Any]:
    """Return iterators over MNIST's training and test parts. Images are flat unless ``input_shape`` is 3D."""
    get_mnist_ubyte()
    options = {
        "batch_size": batch_size,
        "flat": len(input_shape) != 3,
        "num_parts": num_parts,
        "part_index": part_index,
    }
    train, test = (
        importlib.import_module("mxnet.io").MNISTIter(
            image=f"data/{_MNIST[f'{part}_data']}", label=f"data/{_MNIST[f'{part}_label']}", **options
        )
        for part in ("train", "test")
    )
    return train, test


def get_mnist_pkl() -> None:
    """Put the pickled MNIST of the Theano tutorials in the folder ``data``."""
    download("http://deeplearning.net/data/mnist/mnist.pkl.gz", dirname="data")


def get_cifar10() -> None:
    """Put CIFAR-10 as RecordIO files in the folder ``data/cifar``."""
    if not Path("data/cifar/train.rec").exists():
        get_zip_data("data", "http://data.mxnet.io/mxnet/data/cifar10.zip", "cifar10.zip")
