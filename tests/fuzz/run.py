"""Fuzz one parser with atheris: python tests/fuzz/run.py PARSER SECONDS. An input that fails is saved as crash-*."""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["reglue.formats", "reglue.ops.attributes", "reglue.ops.call", "mxnet.optimizer._saved_states"]
):
    from parsers import PARSERS

    import mxnet as mx

if len(sys.argv) != 3 or sys.argv[1] not in PARSERS:
    sys.exit(f"{__doc__}\nThe parsers are {', '.join(PARSERS)}.")
parse, seeds = PARSERS[sys.argv[1]]


def attempt(content):
    with contextlib.suppress(mx.MXNetError):
        parse(content)


with tempfile.TemporaryDirectory() as corpus:
    for number, seed in enumerate(seeds):
        Path(corpus, str(number)).write_bytes(seed)
    atheris.Setup([sys.argv[0], corpus, f"-max_total_time={sys.argv[2]}", "-timeout=20"], attempt)
    atheris.Fuzz()
