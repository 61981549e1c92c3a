"""Numbering tokens."""

from collections.abc import Mapping, Sequence
from typing import Any

from reglue.core.checks import require
from reglue.core.errors import MXNetValueError

__all__ = ["Vocabulary"]


class Vocabulary:
    """Numbers ``unknown_token`` as 0, then ``reserved_tokens``, then those of ``counter`` from the most frequent down.

    Of the last it takes at most ``most_freq_count``, each seen at least ``min_freq`` times. Ties go in sorted order.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: Sequence[Any] | None = None,
    ) -> None:
        require(min_freq > 0, f"min_freq must be positive, but it is {min_freq}.")
        require(counter is None or isinstance(counter, Mapping), "counter must be a collections.Counter.")
        special = [unknown_token, *(reserved_tokens or ())]
        require(len(set(special)) == len(special), f"unknown_token and reserved_tokens must all differ: {special}.")
        ranked = sorted(
            (-count, token) for token, count in (counter or {}).items() if count >= min_freq and token not in special
        )
        self._unknown_token = unknown_token
        self._reserved_tokens = None if reserved_tokens is None else special[1:]
        self._idx_to_token = special + [token for _, token in ranked[:most_freq_count]]
        self._token_to_idx = {token: index for index, token in enumerate(self._idx_to_token)}

    def __len__(self) -> int:
        return len(self.idx_to_token)

    @property
    def idx_to_token(self) -> list[Any]:
        """The tokens, in the order of their indices."""
        return self._idx_to_token

    @property
    def token_to_idx(self) -> dict[Any, int]:
        """The index of each token."""
        return self._token_to_idx

    @property
    def unknown_token(self) -> Any:
        """What stands for every token that is not in the vocabulary."""
        return self._unknown_token

    @property
    def reserved_tokens(self) -> list[Any] | None:
        """The tokens that are there whatever their counts."""
        return self._reserved_tokens

    def to_indices(self, tokens: Any) -> Any:
        """Return the index of a token, or a list of them for a list."""
        find = self.token_to_idx.get
        return [find(token, 0) for token in tokens] if isinstance(tokens, list) else find(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """Return the token of an index, or a list of them for a list."""
        if isinstance(indices, list):
            return list(map(self.to_tokens, indices))
        if not (hasattr(indices, "__index__") and 0 <= indices < len(self)):
            raise MXNetValueError(f"An index must be an integer from 0 to {len(self) - 1}, but it is {indices!r}.")
        return self.idx_to_token[indices]
