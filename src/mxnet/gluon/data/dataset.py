"""Collections of samples that can be read in any order."""

import functools
import os
from collections.abc import Callable, Iterable
from typing import Any

from mxnet._frontend.types import Path
from mxnet.gluon._types import Samples
from mxnet.gluon.data.sampler import FilterSampler, Sampler
from mxnet.ndarray.ndarray import NDArray
from mxnet.recordio import MXIndexedRecordIO
from reglue.core.checks import require
from reglue.core.errors import MXNetTypeError

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """The base of data sets. A subclass writes ``__getitem__`` and ``__len__``.

    A sample with several fields is a tuple, such as (image, label).

    Example:
        >>> class Squares(gluon.data.Dataset):
        ...     def __getitem__(self, idx):
        ...         return idx, idx**2
        ...     def __len__(self):
        ...         return 10
        >>> list(Squares().take(3))
        [(0, 0), (1, 1), (2, 4)]
    """

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")

    def sample(self, sampler: Sampler) -> "Dataset":
        """Return the samples that one pass of ``sampler`` picks."""
        if not isinstance(sampler, Sampler):
            raise MXNetTypeError(f"sampler must be a gluon.data.Sampler, but it is a {type(sampler).__name__}.")
        return _Subset(self, iter(sampler))

    def filter(self, fn: Callable[[Any], Any]) -> "Dataset":
        """Return a data set of the samples that pass a test. Every sample is read once, now.

        Args:
            fn: It takes a whole sample, and says whether to keep it.

        Example:
            >>> list(gluon.data.SimpleDataset([1, 2, 3]).filter(lambda sample: sample != 2))
            [1, 3]
        """
        return _Subset(self, FilterSampler(fn, self))

    def take(self, count: int | None) -> "Dataset":
        """Return at most the first ``count`` samples, or all for None."""
        return _Subset(self, range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> "Dataset":
        """Return one of several consecutive parts, as for one worker. The first parts take what is left over.

        Args:
            num_shards: The number of parts.
            index: Which part, from 0.

        Example:
            >>> list(gluon.data.SimpleDataset(range(5)).shard(2, 0))
            [0, 1, 2]
        """
        require(0 <= index < num_shards, f"index must be from 0 to {num_shards - 1}, but it is {index}.")
        size, extra = divmod(len(self), num_shards)
        return _Subset(self, range(*(part * size + min(part, extra) for part in (index, index + 1))))

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> "Dataset":
        """Return a data set of a function of each sample.

        Args:
            fn: It takes the fields of a tuple as separate arguments, and returns the new sample.
            lazy: Compute it at every reading, as random augmentation needs. If False, compute it once, now, and keep
                the results.

        Example:
            >>> gluon.data.ArrayDataset([1, 2], [10, 20]).transform(lambda x, y: x + y)[1]
            22
        """
        mapped = _LazyTransformDataset(self, fn)
        return mapped if lazy else SimpleDataset([mapped[index] for index in range(len(self))])

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> "Dataset":
        """Return a data set in which the first field of each sample is transformed, and the label is left as it is.

        Args:
            fn: It takes the first field and returns the new one.
            lazy: Compute it at every reading, as random augmentation needs. If False, compute it once, now, and keep
                the results.

        Example:
            >>> gluon.data.ArrayDataset([1, 2], [10, 20]).transform_first(lambda x: -x)[1]
            (-2, 20)
        """
        return self.transform(functools.partial(_on_first, fn), lazy)


def _on_first(fn: Callable[[Any], Any], first: Any, *rest: Any) -> Any:
    return (fn(first), *rest) if rest else fn(first)


class SimpleDataset(Dataset):
    """Make a data set of a list, to give it ``transform``, ``filter`` and the rest.

    Args:
        data: Anything with a length and items. It is not copied.

    Example:
        >>> gluon.data.SimpleDataset(["a", "b"]).transform(str.upper)[1]
        'B'
    """

    def __init__(self, data: Samples) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]


class _LazyTransformDataset(SimpleDataset):
    def __init__(self, data: Samples, fn: Callable[..., Any]) -> None:
        self._data, self._fn = data, fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*sample) if isinstance(sample, tuple) else self._fn(sample)


class _Subset(Dataset):
    def __init__(self, dataset: Dataset, indices: Iterable[int]) -> None:
        self._dataset, self._indices = dataset, list(indices)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]


class ArrayDataset(Dataset):
    """Pair up arrays: sample ``i`` is ``(a[i], b[i], ...)``, or just ``a[i]`` if there is only one.

    Types are kept. NumPy's default is float64 and a layer's is float32, so convert NumPy data first.

    Args:
        *args: NDArrays, NumPy arrays, lists or data sets, all of one length.

    Example:
        >>> features, label = gluon.data.ArrayDataset(nd.ones((10, 3)), nd.arange(10))[4]
        >>> features.shape, float(label)
        ((3,), 4.0)
    """

    def __init__(self, *args: Samples) -> None:
        lengths = [len(column) for column in args]
        require(len(set(lengths)) == 1, f"ArrayDataset takes arrays of one length, but their lengths are {lengths}.")
        self._length = lengths[0]
        # An element of a vector would have the shape (1,), so labels are kept in NumPy.
        self._data = [each.asnumpy() if isinstance(each, NDArray) and each.ndim == 1 else each for each in args]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, idx: Any) -> Any:
        fields = tuple([column[idx] for column in self._data])
        return fields if len(fields) > 1 else fields[0]


class RecordFileDataset(Dataset):
    """The records of a RecordIO file, as bytes.

    Args:
        filename: The ".rec" file. Its index must be beside it, with the same name and ".idx".

    Example:
        >>> writer = mx.recordio.MXIndexedRecordIO("data.idx", "data.rec", "w")
        >>> writer.write_idx(0, b"first")
        >>> writer.close()
        >>> gluon.data.RecordFileDataset("data.rec")[0]
        b'first'
    """

    def __init__(self, filename: Path) -> None:
        self.filename, self.idx_file = filename, f"{os.path.splitext(filename)[0]}.idx"
        self._record = MXIndexedRecordIO(self.idx_file, filename, "r")

    def __len__(self) -> int:
        return len(self._record.keys)

    def __getitem__(self, idx: Any) -> Any:
        return self._record.read_idx(self._record.keys[idx])


class _DownloadedDataset(Dataset):
    """Data and labels that ``_get_data`` reads from the folder ``root``, after fetching what is not there."""

    _data: Any
    _label: Any

    def __init__(self, root: Any, transform: Callable[[Any, Any], Any] | None) -> None:
        self._root, self._transform = os.path.expanduser(root), transform
        os.makedirs(self._root, exist_ok=True)
        self._get_data()

    def _get_data(self) -> None:
        raise NotImplementedError

    def __len__(self) -> int:
        return len(self._label)

    def __getitem__(self, idx: Any) -> Any:
        return transformed(self._transform, self._data[idx], self._label[idx])


def transformed(transform: Callable[[Any, Any], Any] | None, data: Any, label: Any) -> Any:
    return (data, label) if transform is None else transform(data, label)
