"""A bridge from Gluon's loader to Module."""

from typing import Any

from mxnet import ndarray as nd
from mxnet.io._batches import DataBatch, DataDesc, Holding

__all__ = ["DataLoaderIter"]


class DataLoaderIter(Holding):
    """Makes a ``DataIter`` of a ``DataLoader`` of data and labels. A short batch is padded with zeros."""

    def __init__(
        self, loader: Any, data_name: str = "data", label_name: str = "softmax_label", dtype: Any = "float32"
    ) -> None:
        data, label = next(iter(loader))
        super().__init__(len(data))
        self._loader, self.dtype = loader, dtype
        self.provide_data = [DataDesc(data_name, data.shape, dtype)]
        self.provide_label = [DataDesc(label_name, label.shape, dtype)]
        self.reset()

    def reset(self) -> None:
        """Go back to the beginning."""
        self._batches = iter(self._loader)

    def _padded(self, part: Any) -> list[Any]:
        whole = nd.zeros((self.batch_size, *part.shape[1:]), part.context, self.dtype)
        whole[: len(part)] = part.astype(self.dtype)
        return [whole]

    def _advance(self) -> Any:
        if (pair := next(self._batches, None)) is None:
            return None
        return DataBatch(self._padded(pair[0]), self._padded(pair[1]), self.batch_size - len(pair[0]))
