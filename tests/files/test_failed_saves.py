"""A save that fails says why, and leaves the old file."""

import os
import signal
from pathlib import Path

import pytest

import mxnet as mx
from isolation import isolated, linux_only, run_alone, set_limit
from mxnet import nd
from refusals import ERRORS, cases, refused
from small_models import dense_net, good_params, stepped_trainer

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_saving_into_a_missing_folder():
    with refused("nowhere"):
        nd.save("nowhere/a.params", [nd.ones(3)])


SAVERS = {
    "nd.save": lambda net: nd.save("out/a.nd", [net[0].weight.data()]),
    "save_parameters": lambda net: net.save_parameters("out/a.params"),
    "Symbol.save": lambda net: net(mx.sym.var("data")).save("out/a-symbol.json"),
    "export": lambda net: net.export("out/a"),
    "save_states": lambda net: stepped_trainer(net).save_states("out/a.states"),
}


def saved_files():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def save_with_room_for_100_bytes(case):
    net = dense_net()
    set_limit("RLIMIT_FSIZE", 100)
    try:
        SAVERS[case](net)
    finally:
        set_limit("RLIMIT_FSIZE", 2**40)


@cases(SAVERS)
@isolated
def test_full_disk_is_reported_and_keeps_the_old_checkpoint(case):
    os.mkdir("out")
    SAVERS[case](dense_net())
    old = saved_files()
    with refused("out/a", "too large"):
        save_with_room_for_100_bytes(case)
    assert saved_files() == old


def die_while_saving(case):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)  # the write that passes the limit now kills the process
    save_with_room_for_100_bytes(case)


@linux_only
@cases(SAVERS)
def test_process_killed_while_saving_keeps_the_old_checkpoint(case):
    os.mkdir("out")
    SAVERS[case](dense_net())
    old = saved_files()
    status, output = run_alone(die_while_saving, case=case)
    assert status == -signal.SIGXFSZ, output
    assert {name: saved_files().get(name) for name in old} == old


def test_saving_something_that_is_not_an_array_keeps_the_old_file():
    old = good_params()
    with refused("NDArray", "oops"):
        nd.save("good.params", {"w": nd.ones(3), "oops": "text"})
    assert Path("good.params").read_bytes() == old


def test_saving_a_failed_result_keeps_the_old_file():
    old = good_params()
    with pytest.raises(ERRORS):
        nd.save("good.params", [nd.take(nd.ones(3), nd.array([9]), mode="raise")])
    assert Path("good.params").read_bytes() == old
