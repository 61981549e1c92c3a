"""A loader's workers under interrupts, faults and the settings of the program around them."""

import os
import signal
import sys
import time

import numpy as np
import pytest

import mxnet as mx
from hybridize import twins
from isolation import isolated
from mxnet import gluon, nd
from mxnet.gluon.data import _workers
from processes import last_line
from refusals import cases, refused
from small_models import close, sample


@pytest.mark.parametrize("where", ["receive", "reply of a job", "send"])
def test_passes_are_whole_after_ctrl_c(where, monkeypatch):
    loader = gluon.data.DataLoader(np.arange(8), 1, num_workers=1, timeout=60)
    other = iter(loader)
    assert next(other).asscalar() == 0
    owner, name = {
        "receive": (_workers._Channel, "receive"),
        "reply of a job": (_workers, "_array_from"),
        "send": (_workers.Processes, "_send"),
    }[where]
    original = getattr(owner, name)

    def interrupted(*args):
        original(*args)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(owner, name, interrupted)
        list(loader)
    assert [batch.asscalar() for batch in loader] == list(range(8))
    assert [batch.asscalar() for batch in other] == list(range(1, 8))


def test_a_default_socket_timeout_is_harmless():
    program = """
    import socket
    socket.setdefaulttimeout(60)
    rows = gluon.data.ArrayDataset(np.arange(1_000_000, dtype="float32"))
    print(sum(len(batch) for batch in gluon.data.DataLoader(rows, 250_000, num_workers=1)))
    """
    assert last_line(program) == "1000000"


def test_workers_make_cpu_batches_when_the_default_context_is_a_gpu():
    data = gluon.data.ArrayDataset(np.ones((4, 2), "float32"), np.ones(4, "float32"))
    with mx.gpu(0):
        assert next(iter(gluon.data.DataLoader(data, 2, num_workers=1)))[0].context == mx.cpu()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_workers_are_forked_where_the_default_is_forkserver(tmp_path):
    (tmp_path / "source").write_text("data")
    program = """
    import pathlib

    # The default from Python 3.14 on.
    multiprocessing.context._default_context._default_context = multiprocessing.get_context("forkserver")
    gluon.utils.download(pathlib.Path("source").resolve().as_uri(), "copy")
    data = gluon.data.SimpleDataset([1.0, 2.0]).transform(lambda x: 2 * x)
    print(next(iter(gluon.data.DataLoader(data, 2, num_workers=1))).asnumpy().tolist())
    """
    assert last_line(program, tmp_path) == "[2.0, 4.0]"


class Unreadable(Exception):
    """Like many user exceptions, this one cannot be rebuilt from its pickle."""

    def __init__(self, name, reason):
        super().__init__(f"{name}: {reason}")


def throw(error):
    raise error


WORKER_FAULTS = {
    "raises": (lambda: throw(ValueError("photo_0005.jpg is broken")), "photo_0005.jpg"),
    "raises its own exception": (lambda: throw(Unreadable("photo_0005.jpg", "broken")), "photo_0005.jpg"),
    "is killed": (lambda: os.kill(os.getpid(), signal.SIGKILL), "worker"),
    "returns another shape": (lambda: nd.ones(17), "17", "shape"),
}


class FaultyDataset(mx.gluon.data.Dataset):
    def __init__(self, case):
        self.case = case

    def __len__(self):
        return 12

    def __getitem__(self, index):
        return WORKER_FAULTS[self.case][0]() if index == 5 else nd.ones(3)


@cases(WORKER_FAULTS)
@isolated
def test_fault_in_a_loader_worker_reaches_the_caller_promptly(case):
    start = time.monotonic()
    with refused(*WORKER_FAULTS[case][1:], kind=Exception):
        for batch in mx.gluon.data.DataLoader(FaultyDataset(case), batch_size=2, num_workers=2):
            batch.asnumpy()
    assert time.monotonic() - start < 40


@isolated
def test_loader_left_early_starts_again_and_lets_the_process_end():
    loader = mx.gluon.data.DataLoader(mx.gluon.data.ArrayDataset(sample(40, 3)), batch_size=2, num_workers=2)
    for _ in range(3):
        close(next(iter(loader)), sample(40, 3)[:2])


def test_loader_with_workers_restarts_after_an_early_break():
    rows = twins.sample(12, 3)
    loader = mx.gluon.data.DataLoader(rows, batch_size=2, num_workers=2, timeout=10)
    for batch in loader:
        twins.close(batch, rows[:2])
        break
    twins.close(mx.nd.concat(*loader, dim=0), rows)
