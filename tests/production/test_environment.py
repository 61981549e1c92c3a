"""Environment variables."""

import json
from pathlib import Path

import pytest

from processes import last_line
from reglue.core import settings


def test_the_manual_lists_every_variable():
    page = (Path(__file__).parents[2] / "docs/environment.md").read_text(encoding="utf-8")
    assert [name for name in settings.KNOWN if f"`{name}`" not in page] == []


@pytest.mark.parametrize(("text", "value"), [("0", False), ("False", False), (" 1 ", True), ("on", True), ("", True)])
def test_spellings_of_a_switch(monkeypatch, text, value):
    monkeypatch.setenv("MXNET_UPDATE_ON_KVSTORE", text)
    assert settings.UPDATE_ON_KVSTORE.get() is value


def test_a_bad_number_names_its_variable(monkeypatch):
    monkeypatch.setenv("REGLUE_DIST_TIMEOUT", "5min")
    with pytest.raises(ValueError, match=r"REGLUE_DIST_TIMEOUT .* '5min'"):
        settings.DIST_TIMEOUT.get()


def test_profiler_starts_at_import_and_writes_at_exit(tmp_path):
    last_line("print(nd.ones(1).exp().size)", tmp_path, MXNET_PROFILER_AUTOSTART="1")
    assert "exp" in [event["name"] for event in json.loads((tmp_path / "profile.json").read_text())["traceEvents"]]


def test_determinism_reaches_torch():
    program = "import torch; print(torch.are_deterministic_algorithms_enabled(), os.environ['CUBLAS_WORKSPACE_CONFIG'])"
    assert last_line(program, MXNET_ENFORCE_DETERMINISM="1") == "True :4096:8"
