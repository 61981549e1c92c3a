"""A loader's workers under interrupts, and under the settings of the program around them."""

import sys

import numpy as np
import pytest

import mxnet as mx
from mxnet import gluon
from mxnet.gluon.data import _workers
from processes import last_line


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
