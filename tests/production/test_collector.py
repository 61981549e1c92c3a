"""Python's collector is paused while a graph is built, and is always left as the program had it."""

import gc
import os

import pytest

import mxnet as mx
from reglue.core.collector import uncollected


def test_it_is_paused_only_during_the_call():
    assert not uncollected(gc.isenabled)() and gc.isenabled()


def test_an_error_does_not_leave_it_paused():
    with pytest.raises(mx.MXNetError):
        mx.sym.load_json("{")
    assert gc.isenabled()


def test_it_stays_off_if_the_program_turned_it_off():
    gc.disable()
    try:
        mx.sym.var("x").tojson()
        assert not gc.isenabled()
    finally:
        gc.enable()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="it forks")
def test_a_child_that_is_forked_during_the_pause_collects():
    def fork():
        return os.fork() or os._exit(gc.isenabled())

    assert os.waitstatus_to_exitcode(os.waitpid(uncollected(fork)(), 0)[1]) == 1
