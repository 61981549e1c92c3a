"""A ready-made training loop, which event handlers extend."""

from mxnet.gluon.contrib.estimator import batch_processor, estimator, event_handler, utils
from mxnet.gluon.contrib.estimator.batch_processor import *
from mxnet.gluon.contrib.estimator.estimator import *
from mxnet.gluon.contrib.estimator.event_handler import *

__all__: list[str] = []
__all__ += batch_processor.__all__
__all__ += estimator.__all__
__all__ += event_handler.__all__
