"""Further samplers and data sets."""

from mxnet.gluon.contrib.data import sampler, text
from mxnet.gluon.contrib.data.sampler import IntervalSampler, SplitSampler

__all__ = ["IntervalSampler", "SplitSampler", "text"]
