"""Counting tokens."""

import re
from collections import Counter

__all__ = ["count_tokens_from_str"]


def count_tokens_from_str(
    source_str: str,
    token_delim: str = " ",
    seq_delim: str = "\n",
    to_lower: bool = False,
    counter_to_update: Counter[str] | None = None,
) -> Counter[str]:
    """Count the tokens between two kinds of delimiter, which are regular expressions, into a new or a given counter."""
    counts: Counter[str] = Counter() if counter_to_update is None else counter_to_update
    tokens = re.split(f"{token_delim}|{seq_delim}", source_str)
    counts.update(token.lower() if to_lower else token for token in tokens if token)
    return counts
