"""Other people's libraries, unmodified, give the numbers that they gave on MXNet 1.9.1. Run by ``make clients``."""

import importlib
import json
import subprocess
import sys
from pathlib import Path

import harness
import numpy as np
import pytest

RECORDED = {}
for recording in sorted(Path(__file__).with_name("recorded").glob("*.json")):
    importlib.import_module(recording.stem)
    RECORDED.update(json.loads(recording.read_text()))


def assert_agree(got, want, what):
    assert got["shape"] == want["shape"], what
    if "quartiles" in want:
        (low, _, high), error = want["quartiles"], np.abs(np.subtract(got["quartiles"], want["quartiles"]))
        assert (error <= 0.5 * np.subtract(high, low) + 1e-3).mean() >= 0.75, what
    else:
        size = want["values"][0]
        np.testing.assert_allclose(got["values"], want["values"], 1e-3, 1e-3 * size + 1e-7, False, what)


@pytest.mark.filterwarnings("error:.*runs eagerly")
@pytest.mark.parametrize("mode", ["eager", "hybridized"])
@pytest.mark.parametrize("name", harness.SCENARIOS)
def test_gives_the_numbers_that_mxnet_gave(name, mode, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = harness.run(name, mode == "hybridized")
    assert list(results) == list(RECORDED[name])
    for key, result in results.items():
        assert_agree(harness.summary(result), RECORDED[name][key], key)


@pytest.mark.parametrize("order", ["mxnet, gluoncv", "gluoncv, mxnet", "torch, gluoncv"])
def test_gluoncv_is_imported_in_any_order(order):
    subprocess.run([sys.executable, "-c", f"import {order}; gluoncv.model_zoo.get_model"], check=True)
