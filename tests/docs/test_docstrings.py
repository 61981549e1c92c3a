"""What `help()` shows: each example runs, and the names that programs use most explain every parameter."""

import doctest
import inspect
import logging
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx

LISTS = sorted((Path(__file__).parent / "documented").glob("*.txt"))
NAMES = [name for path in LISTS for name in path.read_text(encoding="utf-8").split()]
# Examples leave out these imports.
GIVEN = {"mx": mx, "np": np, "nd": mx.nd, "sym": mx.sym, "autograd": mx.autograd, "gluon": mx.gluon, "nn": mx.gluon.nn}

each_name = pytest.mark.parametrize("name", NAMES)


@each_name
def test_example_runs(name, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])  # an example may set logging up
    caplog.set_level(logging.WARNING)
    mx.random.seed(0)
    text = inspect.getdoc(pkgutil.resolve_name(name))
    test, report = doctest.DocTestParser().get_doctest(text, dict(GIVEN), name, None, 0), []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    assert any(example.want for example in test.examples), "No example shows a result."
    assert not runner.run(test, out=report.append).failed, "".join(report)


@each_name
def test_every_parameter_is_explained(name):
    thing = pkgutil.resolve_name(name)
    wanted = [
        each.name
        for each in inspect.signature(thing).parameters.values()
        if each.name not in ("self", "cls") and each.kind is not each.VAR_KEYWORD
    ]
    assert [each for each in wanted if not re.search(rf"^ +\*?{each}: \S", inspect.getdoc(thing), re.MULTILINE)] == []
