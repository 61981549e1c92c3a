"""A name from a file must not steer the terminal, or pass for a line of ours."""

import re


def escaped(name: object) -> str:
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]", lambda found: ascii(found[0])[1:-1], str(name))
