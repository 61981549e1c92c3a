"""Word vectors as text: on each line a token, then its numbers."""

import warnings
from array import array

import numpy as np

from reglue.formats.files import Malformed, Path
from reglue.formats.text import TextFile, Values, bad_line


def read_vectors(path: Path, delimiter: str, encoding: str) -> tuple[list[str], Values]:
    """Return the tokens and a row for each. The file is streamed, since published ones have several gigabytes."""
    tokens: dict[str, None] = {}
    numbers, width = array("f"), 0
    with TextFile(path, encoding).lines() as lines:
        for number, line in lines:
            token, *fields = line.rstrip().split(delimiter)
            fields = [field for field in fields if field.strip()]
            if not token and not fields:
                continue
            if len(fields) == 1 or token in tokens:
                reason = f"{token!r} came before" if token in tokens else "it looks like a header"
                warnings.warn(f"Line {number} of {path} is skipped: {reason}.", stacklevel=1)
                continue
            width = width or len(fields)
            try:
                if len(fields) != width or not width:
                    raise ValueError
                numbers.extend(map(float, fields))
            except ValueError:
                form = f"a token and {width or 'its'} numbers, with {delimiter!r} between them"
                raise bad_line(number, line, form) from None
            tokens[token] = None
        if not tokens:
            raise Malformed("it has no vectors")
    return list(tokens), np.frombuffer(numbers, np.float32).reshape(-1, width)
