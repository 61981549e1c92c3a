"""Reading, changing and iterating over images: ``mx.image``."""

# mypy: implicit-reexport

from typing import TYPE_CHECKING

from mxnet.image import detection, image
from mxnet.image.detection import *
from mxnet.image.image import *
from mxnet.util import is_np_array

if not TYPE_CHECKING:  # a type checker cannot follow this, and would take it for the whole list
    __all__ = [*image.__all__, *detection.__all__]
