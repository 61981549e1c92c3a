"""Counting and indexing the tokens of a text, and giving them vectors."""

from mxnet.contrib.text import embedding, utils, vocab

__all__ = ["embedding", "utils", "vocab"]
