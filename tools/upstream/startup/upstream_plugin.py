"""The pytest side of run.py: collect as nose did, fix the seeds, report each test as it ends."""

import faulthandler
import inspect
import itertools
import json
import logging
import os
import random
import signal
import sys
import time
import unittest

import numpy
import pytest

TESTS = os.environ["UPSTREAM_TESTS"]
EVENTS = os.environ["UPSTREAM_EVENTS"]
NAMES = json.loads(os.environ.pop("UPSTREAM_NAMES"))
SEED = int(os.environ["MXNET_TEST_SEED"])

REMOVED_FROM_NUMPY = {
    "bool": bool, "int": int, "float": float, "complex": complex, "object": object, "str": str, "long": int,
    "float_": numpy.float64, "NaN": numpy.nan, "Inf": numpy.inf, "PINF": numpy.inf, "NINF": -numpy.inf,
    "NZERO": -0.0, "PZERO": 0.0, "alltrue": numpy.all, "sometrue": numpy.any, "product": numpy.prod,
    "cumproduct": numpy.cumprod, "round_": numpy.round, "row_stack": numpy.vstack,
}  # fmt: skip

numpy_getattr = numpy.__getattr__
numpy_seed = numpy.random.seed
reports = []


def getattr_with_old_names(name):
    """Only the tests see the removed names; the package under test must manage without them."""
    if name in REMOVED_FROM_NUMPY and sys._getframe(1).f_code.co_filename.startswith(TESTS):
        return REMOVED_FROM_NUMPY[name]
    return numpy_getattr(name)


def fix_seeds():
    import mxnet

    fresh = itertools.count(SEED + 1)  # for tests that ask for a seed from the system
    numpy.random.seed = lambda seed=None: numpy_seed(next(fresh) if seed is None else seed)
    numpy.random.seed(SEED)
    random.seed(SEED)
    mxnet.random.seed(SEED)


def emit(name, outcome, **fields):
    with open(EVENTS, "a") as events:
        print(json.dumps(dict(name=name, outcome=outcome, **fields)), file=events)


def name_of(item):
    return item.nodeid.partition("::")[2].replace("::", ".")


def explain(report):
    """Return a one-line summary followed by the traceback."""
    if report.skipped:
        return str(report.longrepr[2])
    errors = [line[1:].strip() for line in report.longreprtext.splitlines() if line.startswith("E ")]
    summary = getattr(getattr(report.longrepr, "reprcrash", None), "message", "") or " ".join(errors[-1:])
    return (" ".join(summary.split())[:300] + "\n" + report.longreprtext[-8000:]).replace(TESTS + os.sep, "")


def pytest_configure():
    numpy.__getattr__ = getattr_with_old_names
    faulthandler.register(signal.SIGUSR1, file=sys.__stderr__)
    logging.getLogger().setLevel(logging.NOTSET)  # as under nose's log capture
    logging.getLogger().addHandler(logging.NullHandler())


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(collector, name, obj):
    if not isinstance(collector, pytest.Module):
        return None
    if inspect.isclass(obj):
        return None if issubclass(obj, unittest.TestCase) else []
    if name not in NAMES or not callable(obj):
        return []

    def test():
        outcome = obj()
        if inspect.isgenerator(outcome):  # a nose generator test passes if all that it yields does
            for case in outcome:
                check, *args = case if isinstance(case, tuple) else (case,)
                check(*args)

    return pytest.Function.from_parent(collector, name=name, callobj=test)


@pytest.fixture(scope="module", autouse=True)
def nose_module_fixtures(request):
    """pytest calls setup_module and teardown_module itself, and nose fell back on the short names.

    nose's setupClass is left out on purpose: its only use in these files is to download images.
    """

    def call(name):
        if not hasattr(request.module, name + "_module") and inspect.isfunction(getattr(request.module, name, None)):
            getattr(request.module, name)()

    call("setup")
    yield
    call("teardown")


def pytest_collectreport(report):
    if not report.passed:
        reports.append(report)


def pytest_collection_modifyitems(items):
    items[:] = [item for item in items if name_of(item) in NAMES]
    why = explain(reports[0]) if reports else "the file has no such test"
    for name in set(NAMES) - set(map(name_of, items)):
        emit(name, "not loaded", detail=why)


def pytest_runtest_call():
    fix_seeds()


def pytest_runtest_logreport(report):
    reports.append(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    reports.clear()
    emit(name_of(item), "started", offset=os.fstat(1).st_size)
    started = time.monotonic()
    if (yield).excinfo:
        return  # pytest is exiting, which the runner counts as a crash
    bad = next((report for report in reports if not report.passed), None)
    emit(
        name_of(item),
        bad.outcome if bad else "passed",
        seconds=time.monotonic() - started,
        detail=explain(bad) if bad else "",
    )
