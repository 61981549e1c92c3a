"""Everything for images without boxes, at MXNet's import path."""

# mypy: implicit-reexport

from typing import TYPE_CHECKING

from mxnet.image import _augmenters, _geometry
from mxnet.image._augmenters import *  # noqa: F403
from mxnet.image._geometry import *  # noqa: F403
from mxnet.image._geometry import _get_interp_method
from mxnet.image._iterator import ImageIter

if not TYPE_CHECKING:  # a type checker cannot follow this, and would take it for the whole list
    __all__ = ["ImageIter", "_get_interp_method", *_geometry.__all__, *_augmenters.__all__]
