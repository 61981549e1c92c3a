"""All the iterators."""

from typing import TYPE_CHECKING

from mxnet.io._arrays import NDArrayIter
from mxnet.io._batches import DataBatch, DataDesc, DataIter, PrefetchingIter, ResizeIter
from mxnet.io._detection import Detections
from mxnet.io._images import Classified
from mxnet.io._sources import Mnist, MXDataIter, iterator
from mxnet.io._streams import Csv, LibSvm

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "LibSVMIter",
    "MNISTIter",
    "MXDataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]

if TYPE_CHECKING:
    from mxnet._stubs.io import *  # noqa: F403
else:
    CSVIter = iterator("CSVIter", Csv)
    LibSVMIter = iterator("LibSVMIter", LibSvm)
    MNISTIter = iterator("MNISTIter", Mnist)
    ImageRecordIter = iterator("ImageRecordIter", Classified)
    ImageRecordUInt8Iter = iterator("ImageRecordUInt8Iter", Classified, dtype="uint8")
    ImageRecordInt8Iter = iterator("ImageRecordInt8Iter", Classified, dtype="int8")
    ImageDetRecordIter = iterator("ImageDetRecordIter", Detections)
    ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter
