"""Reading, changing and iterating over images: ``mx.image``."""

from mxnet.image import detection, image
from mxnet.image.detection import *
from mxnet.image.image import *
from mxnet.util import is_np_array

__all__ = [*image.__all__, *detection.__all__]
