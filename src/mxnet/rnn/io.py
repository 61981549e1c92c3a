"""Sentences as batches of numbers."""

import bisect
import itertools
import logging
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.io import DataBatch, DataDesc, DataIter
from reglue.core.checks import one_of, require

__all__ = ["BucketSentenceIter", "encode_sentences"]


def encode_sentences(
    sentences: Sequence[Sequence[str]],
    vocab: dict[str, int] | None = None,
    invalid_label: int = -1,
    invalid_key: str = "\n",
    start_label: int = 0,
    unknown_token: str | None = None,
) -> tuple[list[list[int]], dict[str, int]]:
    """Return the sentences with a number for each word, and the vocabulary.

    Without ``vocab``, words are numbered from ``start_label``. With it, others become ``unknown_token``.
    """
    table = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *table.values()}
    free = (number for number in itertools.count(start_label) if number not in taken)

    def encode(word: str) -> int:
        if word not in table and vocab is not None:
            require(unknown_token, f"{word!r} is not in vocab, and there is no unknown_token.")
            word = unknown_token or word
        return table[word] if word in table else table.setdefault(word, next(free))

    return [list(map(encode, sentence)) for sentence in sentences], table


class BucketSentenceIter(DataIter):
    """Batches for a language model, in which the label is the next word. Each sentence is padded to its bucket.

    By default, each length that fills a batch is a bucket. Sentences longer than the last bucket are left out.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        super().__init__(batch_size)
        one_of("layout", layout[:2], ("NT", "TN"))
        sizes = sorted(buckets or (size for size, count in Counter(map(len, sentences)).items() if count >= batch_size))
        rows: defaultdict[int, list[Any]] = defaultdict(list)
        for sentence in sentences:
            if (place := bisect.bisect_left(sizes, len(sentence))) < len(sizes):
                rows[sizes[place]].append([*sentence, *[invalid_label] * (sizes[place] - len(sentence))])
        require(rows, f"No sentence fits the buckets {sizes}.")
        if dropped := len(sentences) - sum(map(len, rows.values())):
            logging.warning("%d sentences are longer than the largest bucket, and are left out.", dropped)
        self.buckets = sorted(rows)
        self.data = [np.array(rows[size], dtype) for size in self.buckets]
        self.data_name, self.label_name, self.dtype, self.layout = data_name, label_name, dtype, layout
        self.invalid_label, self.default_bucket_key = invalid_label, self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        self.idx = [
            (i, start) for i, each in enumerate(self.data) for start in range(0, len(each) - batch_size + 1, batch_size)
        ]
        self.reset()

    def _described(self, length: int) -> list[list[DataDesc]]:
        shape = (self.batch_size, length) if self.layout[0] == "N" else (length, self.batch_size)
        return [[DataDesc(name, shape, layout=self.layout)] for name in (self.data_name, self.label_name)]

    def reset(self) -> None:
        """Shuffle the batches, and the sentences within each bucket."""
        self.curr_idx = 0
        random.shuffle(self.idx)
        for each in self.data:
            np.random.shuffle(each)

    def next(self) -> Any:
        """Return the next ``DataBatch``, or raise StopIteration."""
        if self.curr_idx >= len(self.idx):
            raise StopIteration
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[bucket][start : start + self.batch_size]
        following = np.pad(words[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, label = ([nd.array(a if self.layout[0] == "N" else a.T, dtype=self.dtype)] for a in (words, following))
        return DataBatch(data, label, 0, None, self.buckets[bucket], *self._described(self.buckets[bucket]))
