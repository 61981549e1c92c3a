"""Vocabularies whose tokens have vectors."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from mxnet import base, registry
from mxnet import ndarray as nd
from mxnet.contrib.text.vocab import Vocabulary
from mxnet.gluon import _download
from mxnet.gluon._download import StrPath
from mxnet.ndarray.ndarray import in_mode
from mxnet.util import is_np_array
from reglue.core.checks import Refused, require
from reglue.core.errors import MXNetError, suggestion
from reglue.formats.vectors import read_vectors

__all__ = [
    "CompositeEmbedding",
    "CustomEmbedding",
    "FastText",
    "GloVe",
    "create",
    "get_pretrained_file_names",
    "register",
]

_ROOT = os.path.join(base.data_dir(), "embeddings")
Filler = Callable[..., Any]


def _published(kind: str) -> dict[str, str]:
    """The SHA-1 digest of each published file of one kind."""
    rows = map(str.split, Path(__file__).with_name("pretrained.tsv").read_text().splitlines())
    return {name: digest for owner, name, digest in rows if owner == kind}


def _find(table: dict[str, Any], name: str, what: str) -> Any:
    if name not in table:
        raise KeyError(f"There is no {what} {name!r}.{suggestion(name, table)} See get_pretrained_file_names().")
    return table[name]


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a row of ``idx_to_vec`` for each token. Row 0 serves every unknown token."""

    pretrained_file_name_sha1: dict[str, str] = {}
    _idx_to_vec: Any

    @property
    def idx_to_vec(self) -> Any:
        """The vectors, as rows in the order of ``idx_to_token``."""
        return self._idx_to_vec

    @property
    def vec_len(self) -> int:
        """The length of each vector."""
        return int(self._idx_to_vec.shape[1])

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> Any:
        """Return a token's vector, or rows for a list. ``lower_case_backup`` retries unknown ones in lower case."""
        wanted = tokens if isinstance(tokens, list) else [tokens]
        if lower_case_backup:
            wanted = [token if token in self.token_to_idx else token.lower() for token in wanted]
        rows = self._idx_to_vec[np.array(self.to_indices(wanted), np.int64)]
        return rows if isinstance(tokens, list) else rows[0]

    def update_token_vectors(self, tokens: Any, new_vectors: Any) -> None:
        """Replace the vector of a known token, or those of a list of them."""
        wanted = tokens if isinstance(tokens, list) else [tokens]
        shape = (len(wanted), self.vec_len)
        fits = isinstance(new_vectors, nd.NDArray) and shape in (new_vectors.shape, (1, *new_vectors.shape))
        require(
            fits, f"new_vectors must be an array of shape {shape}, not {getattr(new_vectors, 'shape', new_vectors)}."
        )
        unknown = [token for token in wanted if token not in self.token_to_idx]
        require(not unknown, f"{unknown} are unknown tokens, which share the vector of {self.unknown_token!r}.")
        self._idx_to_vec[np.array(self.to_indices(wanted), np.int64)] = new_vectors.reshape(shape)

    def _hold(self, table: np.ndarray[Any, Any]) -> None:
        vectors: Any = in_mode(nd.array(table))
        self._idx_to_vec = vectors.as_np_ndarray() if is_np_array() else vectors

    def _load_embedding(self, path: StrPath, elem_delim: str, init_unknown_vec: Filler, encoding: str = "utf8") -> None:
        """Add the tokens of a file. Those that we have and it lacks get the unknown token's vector."""
        try:
            tokens, rows = read_vectors(os.path.expanduser(path), elem_delim, encoding)
        except MXNetError as error:
            raise Refused(str(error)) from None
        self._idx_to_token += [token for token in tokens if token not in self._token_to_idx]
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}
        table = np.empty((len(self), rows.shape[1]), np.float32)
        if self.unknown_token in tokens:
            table[:] = rows[tokens.index(self.unknown_token)]
        else:
            table[:] = init_unknown_vec(shape=rows.shape[1]).asnumpy()
        table[self.to_indices(tokens)] = rows
        self._hold(table)

    def _adopt(self, vocabulary: Vocabulary, sources: list["_TokenEmbedding"]) -> None:
        """Take the tokens of ``vocabulary``, each with its vectors from ``sources`` end to end."""
        require(isinstance(vocabulary, Vocabulary), f"vocabulary must be a Vocabulary, but it is {vocabulary!r}.")
        known = vocabulary.idx_to_token[1:]
        self._hold(np.hstack([each.idx_to_vec.asnumpy()[[0, *each.to_indices(known)]] for each in sources]))
        self._idx_to_token, self._token_to_idx = list(vocabulary.idx_to_token), dict(vocabulary.token_to_idx)
        self._unknown_token = vocabulary.unknown_token
        self._reserved_tokens = vocabulary.reserved_tokens and list(vocabulary.reserved_tokens)

    def _build_embedding_for_vocabulary(self, vocabulary: Vocabulary | None) -> None:
        if vocabulary is not None:
            self._adopt(vocabulary, [self])

    @classmethod
    def _check_pretrained_file_names(cls, name: str) -> None:
        _find(cls.pretrained_file_name_sha1, name, f"{cls.__name__} file")

    @classmethod
    def _get_download_file_name(cls, name: str) -> str:
        return name

    @classmethod
    def _get_pretrained_file(cls, root: StrPath, name: str) -> str:
        """Return the path of a published file, fetching it unless it is under ``root`` already."""
        cls._check_pretrained_file_names(name)
        kind, digest = cls.__name__.lower(), cls.pretrained_file_name_sha1[name]
        folder, remote, namespace = Path(root, kind), cls._get_download_file_name(name), f"gluon/embeddings/{kind}"
        if remote == name:
            return _download.download(_download._get_repo_file_url(namespace, name), folder / name, sha1_hash=digest)
        return _download.cached_member(folder, name, digest, namespace, remote)


def register(embedding_cls: type) -> Any:
    """A class decorator that makes a kind of embedding known to ``create``."""
    return registry.get_register_func(_TokenEmbedding, "token embedding")(embedding_cls)


def create(embedding_name: str, **kwargs: Any) -> Any:
    """Make an embedding of a registered kind, such as ``"glove"`` or ``"fasttext"``."""
    return registry.get_create_func(_TokenEmbedding, "token embedding")(embedding_name, **kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """List the published files of one kind, or give such a list for each kind."""
    names = {kind: list(cls.pretrained_file_name_sha1) for kind, cls in registry.get_registry(_TokenEmbedding).items()}
    return names if embedding_name is None else _find(names, embedding_name, "kind of embedding")


class CustomEmbedding(_TokenEmbedding):
    """Vectors from a text file with a token and its numbers on each line, limited to ``vocabulary`` if given."""

    def __init__(
        self,
        pretrained_file_path: StrPath,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Filler = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        self._build_embedding_for_vocabulary(vocabulary)


@register
class GloVe(CustomEmbedding):
    """Stanford's GloVe vectors, kept under ``embedding_root`` and fetched from ``MXNET_GLUON_REPO`` if missing."""

    pretrained_file_name_sha1 = _published("glove")

    def __init__(
        self,
        pretrained_file_name: str = "glove.840B.300d.txt",
        embedding_root: StrPath = _ROOT,
        init_unknown_vec: Filler = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        path = GloVe._get_pretrained_file(embedding_root, pretrained_file_name)
        super().__init__(path, init_unknown_vec=init_unknown_vec, vocabulary=vocabulary, **kwargs)

    @classmethod
    def _get_download_file_name(cls, name: str) -> str:
        corpus, size, _ = name.rsplit(".", 2)
        several_sizes = sum(other.startswith(corpus) for other in cls.pretrained_file_name_sha1) > 1
        return f"{corpus}.zip" if several_sizes else f"{corpus}.{size}.zip"


@register
class FastText(CustomEmbedding):
    """Facebook's fastText vectors, kept under ``embedding_root`` and fetched from ``MXNET_GLUON_REPO`` if missing."""

    pretrained_file_name_sha1 = _published("fasttext")

    def __init__(
        self,
        pretrained_file_name: str = "wiki.simple.vec",
        embedding_root: StrPath = _ROOT,
        init_unknown_vec: Filler = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        path = FastText._get_pretrained_file(embedding_root, pretrained_file_name)
        super().__init__(path, init_unknown_vec=init_unknown_vec, vocabulary=vocabulary, **kwargs)

    @classmethod
    def _get_download_file_name(cls, name: str) -> str:
        return str(Path(name).with_suffix(".zip"))


class CompositeEmbedding(_TokenEmbedding):
    """Gives each token of ``vocabulary`` its vectors from several embeddings, end to end."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        sources = token_embeddings if isinstance(token_embeddings, list) else [token_embeddings]
        require(all(isinstance(each, _TokenEmbedding) for each in sources), "token_embeddings must be embeddings.")
        self._adopt(vocabulary, sources)
