"""``reglue launch``. A script that runs its command here stands in for ``ssh``."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import mxnet as mx
from reglue.cli import hosts, main

LAUNCH = [sys.executable, str(Path(mx.__file__).with_name("tools") / "launch.py"), "-n", "2"]
LOCAL = "--launcher", "local"
SUM = """
import sys, mxnet as mx
store, value = mx.kv.create("dist_sync"), mx.nd.zeros(1)
store.init(0, value)
store.push(0, mx.nd.array([store.rank + 1]))
store.pull(0, out=value)
open(f"result{store.rank}", "w").write(f"{store.num_workers} {value.asscalar()} {sys.argv[1:]}")
"""
# Each worker has a child of its own, and both write down who they are.
LINGER = "sleep 300 & echo $$ $! > part$RANK; mv part$RANK pids$RANK; until [ -e pids0 -a -e pids1 ]; do sleep .1; done"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("ssh").write_text('#!/bin/bash\necho "${@: -2:1}" >> logins\ncd /; unset SECRET; exec bash -c "${@: -1}"\n')
    Path("ssh").chmod(0o755)
    Path("hosts").write_text("# both are this machine\n127.0.0.1\nme@localhost:2222\n")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")


def launch(*arguments):
    return subprocess.run([*LAUNCH, *arguments], capture_output=True, text=True, timeout=180)


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    return condition()


def survivors():
    pids = " ".join(Path(f"pids{rank}").read_text() for rank in range(2)).split()
    states = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True, text=True).stdout
    return [state for state in states.split() if not state.startswith("Z")]


def test_workers_sum_and_get_their_arguments():
    Path("sum.py").write_text(SUM)
    done = launch(*LOCAL, "-s", "1", sys.executable, "sum.py", "-n", "a b")
    assert done.returncode == 0 and "--num-servers has no effect" in done.stderr
    assert [Path(f"result{rank}").read_text() for rank in range(2)] == ["2 3.0 ['-n', 'a b']"] * 2


def test_ssh_workers_get_the_folder_and_the_variables(monkeypatch):
    monkeypatch.setenv("SECRET", "it's $5")
    report = 'echo "$DMLC_WORKER_ID/$DMLC_NUM_WORKER $MASTER_ADDR $SECRET $X" > result$RANK'
    assert launch("-H", "hosts", "--env", "SECRET", "--env-worker", "X:a:b", report).returncode == 0
    assert Path("result1").read_text() == "1/2 127.0.0.1 it's $5 a:b\n"
    assert sorted(Path("logins").read_text().split()) == ["127.0.0.1", "me@localhost"]


def test_a_failure_ends_the_job_with_its_status():
    done = launch(*LOCAL, f"{LINGER}; [ $RANK = 1 ] && exit 7; wait")
    assert done.returncode == 7 and "worker 1 ended with status 7" in done.stderr
    assert eventually(lambda: not survivors())


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_no_worker_outlives_the_launcher(stop, status):
    with subprocess.Popen([*LAUNCH, "-H", "hosts", f"{LINGER}; wait"]) as launcher:
        assert eventually(lambda: Path("pids0").exists() and Path("pids1").exists())
        assert len(survivors()) == 4
        launcher.send_signal(stop)
    assert launcher.returncode == status and eventually(lambda: not survivors())


def test_workers_are_dealt_out_by_slots():
    Path("hosts").write_text("a slots=2\r\n\r\n[::1]:22 # spare\r\n")
    assert [host.address for host in hosts.place("hosts", 5)] == ["a", "::1", "a", "a", "::1"]


@pytest.mark.parametrize(
    ("arguments", "says"),
    [([], "-H FILE"), (["--launcher", "mpi"], "torchrun"), (["-H", "ssh"], "line 2"), ([*LOCAL, "-H", "hosts"], "ssh")],
)
def test_refusals(arguments, says, capsys):
    assert main(["launch", "-n", "1", *arguments, "true"]) == 1 and says in capsys.readouterr().err
