"""Text corpora for language models."""

import os
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.base import data_dir
from mxnet.contrib.text.utils import count_tokens_from_str
from mxnet.contrib.text.vocab import Vocabulary
from mxnet.gluon._download import cached_member
from mxnet.gluon.data.dataset import Dataset
from reglue.core.checks import one_of

__all__ = ["WikiText2", "WikiText103"]

_END_OF_LINE = "<eos>"
_FILES = {"train": "wiki.train.tokens", "validation": "wiki.valid.tokens", "test": "wiki.test.tokens"}


class _WikiText(Dataset):
    _corpus: str
    _sha1: dict[str, str]

    def __init__(self, root: str, segment: str, vocab: Vocabulary | None, seq_len: int) -> None:
        one_of("segment", segment, _FILES)
        archive = f"gluon/dataset/{self._corpus}", f"{self._corpus}-v1.zip"
        text = Path(cached_member(root, _FILES[segment], self._sha1[segment], *archive)).read_text(encoding="utf-8")
        self._counter = count_tokens_from_str(text)
        self._vocab = vocab or Vocabulary(self._counter, reserved_tokens=[_END_OF_LINE])
        lines = filter(None, map(str.split, text.splitlines()))
        stream = np.array(self._vocab.to_indices([word for line in lines for word in (*line, _END_OF_LINE)]), np.int32)
        used = (len(stream) - 1) // seq_len * seq_len
        self._data, self._label = (nd.array(stream[i : i + used].reshape(-1, seq_len), dtype="int32") for i in (0, 1))

    @property
    def vocabulary(self) -> Vocabulary:
        """What maps tokens to indices."""
        return self._vocab

    @property
    def frequencies(self) -> Counter[str]:
        """How often each token occurs in this segment."""
        return self._counter

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx], self._label[idx]

    def __len__(self) -> int:
        return len(self._data)


class WikiText2(_WikiText):
    """Two million words of Wikipedia (Merity et al., CC BY-SA). A sample is ``seq_len`` tokens and their successors.

    ``segment`` is ``"train"``, ``"validation"`` or ``"test"``. The files are downloaded unless they are in ``root``.
    """

    _corpus = "wikitext-2"
    _sha1 = {
        "train": "863f29c46ef9d167fff4940ec821195882fe29d1",
        "validation": "0418625c8b4da6e4b5c7a0b9e78d4ae8f7ee5422",
        "test": "c7b8ce0aa086fb34dab808c5c49224211eb2b172",
    }

    def __init__(
        self,
        root: str = os.path.join(data_dir(), "datasets", _corpus),
        segment: str = "train",
        vocab: Vocabulary | None = None,
        seq_len: int = 35,
    ) -> None:
        super().__init__(root, segment, vocab, seq_len)


class WikiText103(_WikiText):
    """As ``WikiText2``, with 103 million words."""

    _corpus = "wikitext-103"
    _sha1 = {
        "train": "b7497e2dfe77e72cfef5e3dbc61b7b53712ac211",
        "validation": "c326ac59dc587676d58c422eb8a03e119582f92b",
        "test": "8a5befc548865cec54ed4273cf87dbbad60d1e47",
    }

    def __init__(
        self,
        root: str = os.path.join(data_dir(), "datasets", _corpus),
        segment: str = "train",
        vocab: Vocabulary | None = None,
        seq_len: int = 35,
    ) -> None:
        super().__init__(root, segment, vocab, seq_len)
