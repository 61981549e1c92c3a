"""Word vectors as text: on each line a token, then its numbers."""

import codecs
import warnings
from array import array
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from reglue.formats.files import Malformed, Path, parsing, reading
from reglue.formats.text import Values, encoding_of


def _decoded(file: TextIO) -> Iterator[str]:
    try:
        yield from file
    except UnicodeError:
        raise Malformed(f"it is not {file.encoding} text. Name its encoding, or save it as UTF-8") from None


def read_vectors(path: Path, delimiter: str, encoding: str) -> tuple[list[str], Values]:
    """Return the tokens and a row for each. The file is streamed, since published ones have several gigabytes."""
    with reading(path) as raw:
        start = raw.read(1024)
    if codecs.lookup(encoding).name == "utf-8":
        encoding = encoding_of(start)
    tokens: dict[str, None] = {}
    numbers, width = array("f"), 0
    with parsing(path, start, "word vectors"), open(path, encoding=encoding) as file:
        for number, line in enumerate(_decoded(file), 1):
            token, *fields = line.lstrip("\ufeff").rstrip("\0\x1a").rstrip().split(delimiter)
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
                raise Malformed(f"line {number} must be {form}, but it is {line.rstrip()!r:.120}") from None
            tokens[token] = None
        if not tokens:
            raise Malformed("it has no vectors")
    return list(tokens), np.frombuffer(numbers, np.float32).reshape(-1, width)
