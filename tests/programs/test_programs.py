"""Whole programs print what MXNet 1.9.1 printed.

Each ``scripts/NAME.py`` ends its output with one line of JSON, and ``NAME.json`` beside it holds MXNet's. A program
that takes ``--eager`` runs with and without it.
"""

import json
from pathlib import Path

import pytest

from programs.runner import output_of

SCRIPTS = Path(__file__).with_name("scripts")
RUNS = [
    pytest.param(script, flags, id=" ".join([script.stem, *flags]))
    for script in sorted(SCRIPTS.glob("*.py"))
    for flags in ([[], ["--eager"]] if '"--eager"' in script.read_text(encoding="utf-8") else [[]])
]


def differences(got, want, path="results"):
    """Yield a line for each mismatch. Floats may differ a little; all else, the type included, is exact."""
    if type(got) is type(want) is dict and got.keys() == want.keys():
        for key in want:
            yield from differences(got[key], want[key], f"{path}[{key!r}]")
    elif type(got) is type(want) is list and len(got) == len(want):
        for index, pair in enumerate(zip(got, want)):
            yield from differences(*pair, f"{path}[{index}]")
    elif type(got) is not type(want) or not (
        abs(got - want) <= 1e-4 + 2e-3 * abs(want) if type(want) is float else got == want
    ):
        yield f"{path} is {got!r:.200}, but MXNet gave {want!r:.200}"


@pytest.mark.parametrize("script, flags", RUNS)
def test_program_prints_what_mxnet_printed(script, flags, tmp_path):
    got = json.loads(output_of(script, flags, tmp_path).splitlines()[-1])
    want = json.loads(script.with_suffix(".json").read_text(encoding="utf-8"))
    assert list(differences(got, want)) == []
