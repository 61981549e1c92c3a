"""Choices are timed once, stand from then on, and survive whatever happens to their files. No real time is measured."""

import pytest
import torch

from reglue import tune
from reglue.tune import store, timing


@pytest.fixture
def choose(monkeypatch, tmp_path):
    """Choose among variants, whose trials take the given milliseconds."""
    monkeypatch.setenv("REGLUE_CACHE", str(tmp_path))
    monkeypatch.setattr(timing, "_milliseconds", lambda trial: trial())
    monkeypatch.setattr(timing, "_spent", 0.0)
    return lambda **times: tune.fastest("problem", list(times), lambda: {n: lambda t=t: t for n, t in times.items()})


@pytest.mark.parametrize(("other", "winner"), [(5, "other"), (9.5, "default"), (20, "default")])
def test_a_variant_needs_a_clear_margin(choose, other, winner):
    assert choose(default=10, other=other) == winner


def test_a_choice_stands(choose):
    assert [choose(default=10, other=5), choose(default=1, other=5)] == ["other"] * 2
    assert [(key, choice.variant) for key, choice in store.kept()] == [("problem", "other")]


def test_the_first_process_to_choose_decides_for_all(choose):
    def trials():
        store.keep("problem", store.Decision("default", {}))
        return {"default": lambda: 10, "other": lambda: 1}

    assert tune.fastest("problem", ["default", "other"], trials) == "default"


@pytest.mark.parametrize("content", [b"", b"\xff\x00", b'["other", {"a": 1', b'["gone", {}]', b"[[], 3]", b"[" * 9999])
def test_a_damaged_file_is_made_again(choose, content):
    choose(default=1, other=5)
    (store.folder() / "problem").write_bytes(content)
    assert [choose(default=10, other=5), choose(default=1, other=5)] == ["other"] * 2


def test_without_a_place_for_choices_or_with_determinism_the_default_is_taken(choose, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("MXNET_ENFORCE_DETERMINISM", "1")
        assert choose(default=10, other=1) == "default"
    (tmp_path / "file").touch()
    monkeypatch.setenv("REGLUE_CACHE", str(tmp_path / "file"))
    assert choose(default=10, other=1) == "default"


def test_beyond_the_budget_the_default_is_taken_and_stands(choose, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(timing, "_SECONDS_PER_BURST", 0)
        assert choose(default=10, other=1) == "default"
    assert choose(default=10, other=1) == "default"


def test_on_a_busy_machine_the_variants_are_timed_on_one_thread(choose, monkeypatch):
    monkeypatch.setattr(timing, "_SLACK", -1e6)
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        trials = {"default": lambda: 10, "other": lambda: 5 if torch.get_num_threads() == 1 else 50}
        assert tune.fastest("problem", list(trials), lambda: trials) == "other"
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(threads)
