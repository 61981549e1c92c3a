"""Counting and indexing the tokens of a text."""

from mxnet.contrib.text import utils, vocab

__all__ = ["utils", "vocab"]
