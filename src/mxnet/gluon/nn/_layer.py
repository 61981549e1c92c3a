"""The base of the layers that map one array to one array. Only a type checker can tell it from ``HybridBlock``."""

from typing import TYPE_CHECKING

from mxnet.gluon._types import DataT
from mxnet.gluon.block import HybridBlock

if TYPE_CHECKING:

    class Layer(HybridBlock):
        def __call__(self, x: DataT) -> DataT: ...

else:
    Layer = HybridBlock
