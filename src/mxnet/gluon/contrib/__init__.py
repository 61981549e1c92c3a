"""The parts of Gluon that MXNet kept apart as experimental."""

from mxnet.gluon.contrib import cnn, data, estimator, nn, rnn

__all__ = ["cnn", "data", "estimator", "nn", "rnn"]
