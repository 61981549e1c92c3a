"""Deformable convolutions."""

from mxnet.gluon.contrib.cnn import conv_layers
from mxnet.gluon.contrib.cnn.conv_layers import *

__all__: list[str] = []
__all__ += conv_layers.__all__
