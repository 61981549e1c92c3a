"""Data sets of images, and transforms for them."""

from mxnet.gluon.data.vision import datasets, transforms
from mxnet.gluon.data.vision.datasets import *

__all__ = ["transforms"]
__all__ += datasets.__all__
