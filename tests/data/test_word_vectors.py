"""Vocabularies and word vectors."""

from collections import Counter

import pytest

import mxnet as mx
from mxnet.contrib import text

LINES = "3 2\nsun 1 2\nrain 3 4\nsun 9 9\nsnow 5 6\n"


@pytest.fixture
def vectors(tmp_path):
    (tmp_path / "vectors.txt").write_text(LINES)
    with pytest.warns(UserWarning, match="header|came before"):
        return text.embedding.CustomEmbedding(
            tmp_path / "vectors.txt", init_unknown_vec=mx.nd.ones, reserved_tokens=["<s>"]
        )


def test_tokens_keep_their_vectors_after_reserved_ones(vectors):
    assert vectors.idx_to_token == ["<unk>", "<s>", "sun", "rain", "snow"]
    rows = vectors.get_vecs_by_tokens(["snow", "SUN", "hail", "<s>"], lower_case_backup=True)
    assert rows.asnumpy().tolist() == [[5, 6], [1, 2], [1, 1], [1, 1]]


def test_composite_follows_the_vocabulary(vectors):
    both = text.embedding.CompositeEmbedding(text.vocab.Vocabulary(Counter(rain=2, fog=1)), [vectors, vectors])
    both.update_token_vectors("fog", mx.nd.arange(4))
    assert both.idx_to_vec.asnumpy().tolist() == [[1, 1, 1, 1], [3, 4, 3, 4], [0, 1, 2, 3]]
    with pytest.raises(ValueError, match="sun"):
        both.update_token_vectors("sun", mx.nd.arange(4))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_as_people_save_it(tmp_path, encoding):
    (tmp_path / "v.txt").write_bytes("né 1 2 \r\n\r\nb  3 4".encode(encoding))
    loaded = text.embedding.CustomEmbedding(tmp_path / "v.txt")
    assert loaded.get_vecs_by_tokens(["né", "b"]).asnumpy().tolist() == [[1, 2], [3, 4]]


def test_bad_line_is_named(tmp_path):
    (tmp_path / "v.txt").write_text("a 1 2\nb 3 4 5\n")
    with pytest.raises(mx.MXNetError, match=r"v\.txt: line 2 must be a token and 2 numbers"):
        text.embedding.CustomEmbedding(tmp_path / "v.txt")
