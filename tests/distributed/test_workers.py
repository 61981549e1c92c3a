"""Real processes on the loopback interface train as one process does."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mxnet as mx
from distributed import worker

WORKER = str(Path(worker.__file__))
ENVIRONMENT = os.environ | {"OMP_NUM_THREADS": "1"} | ({"GLOO_SOCKET_IFNAME": "lo"} if sys.platform == "linux" else {})


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


def as_dmlc(job, folder, roles, **more):
    shared = {"DMLC_PS_ROOT_URI": "127.0.0.1", "DMLC_PS_ROOT_PORT": free_port(), "DMLC_NUM_WORKER": "2", **more}
    command = [sys.executable, WORKER, job, str(folder)]
    return [
        subprocess.Popen(command, env=ENVIRONMENT | shared | role, stderr=subprocess.PIPE, text=True) for role in roles
    ]


def assert_same_weights(got, want):
    got, want = mx.nd.load(got), mx.nd.load(want)
    assert got.keys() == want.keys()
    for name in want:
        np.testing.assert_allclose(got[name].asnumpy(), want[name].asnumpy(), atol=1e-5, err_msg=name)


@pytest.mark.parametrize("job, others", [("models", ["server", "scheduler"]), ("sparse_models", [])])
def test_two_workers_equal_one_process_and_the_other_roles_exit(job, others, tmp_path):
    processes = as_dmlc(job, tmp_path, [{"DMLC_ROLE": role} for role in ("worker", "worker", *others)])
    (tmp_path / "alone").mkdir()
    getattr(worker, job)(tmp_path / "alone")
    for process in processes:
        errors = process.communicate(timeout=120)[1]
        assert process.returncode == 0, errors
    for rank in (0, 1):
        assert_same_weights(tmp_path / f"{rank}.params", tmp_path / "alone" / "0.params")


def test_job_restarted_after_a_kill_ends_as_an_undisturbed_one(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={free_port()}", "--local-addr=127.0.0.1"]
    command = [*torchrun, *meeting, WORKER, "example", str(tmp_path)]
    done = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, timeout=200)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "died").exists() and done.stdout.count("epoch 1, 2 workers") == 1
    (tmp_path / "alone").mkdir()
    worker.example(tmp_path / "alone")
    assert_same_weights(tmp_path / "3.params", tmp_path / "alone" / "3.params")


def test_stalled_worker_fails_the_other_within_the_time_out(tmp_path):
    first, stalled = as_dmlc(
        "stall", tmp_path, [{"DMLC_WORKER_ID": "0"}, {"DMLC_WORKER_ID": "1"}], REGLUE_DIST_TIMEOUT="6"
    )
    try:
        assert "another worker has died, or has not answered within 6 s" in first.communicate(timeout=45)[1]
        assert stalled.poll() is None
    finally:
        stalled.kill()
        stalled.communicate()


WITH_SCHEDULER = [{"DMLC_ROLE": "scheduler"}, {"DMLC_WORKER_ID": "0"}, {"DMLC_WORKER_ID": "1"}]


def test_the_scheduler_outlives_the_work(tmp_path):
    """MXNet's launcher takes the scheduler's end for the end of the job."""
    scheduler, *workers = as_dmlc("one_works_longer", tmp_path, WITH_SCHEDULER)
    errors = scheduler.communicate(timeout=120)[1]
    assert (tmp_path / "done").exists() and scheduler.returncode == 0, errors
    assert [(each.communicate(timeout=30)[1], each.returncode) for each in workers] == [("", 0)] * 2


def test_the_scheduler_fails_when_a_worker_is_killed(tmp_path):
    scheduler, *workers = as_dmlc("vanish", tmp_path, WITH_SCHEDULER, REGLUE_DIST_TIMEOUT="6")
    assert "A worker has died" in scheduler.communicate(timeout=120)[1]
    assert scheduler.returncode == 1
    for each in workers:
        each.communicate(timeout=30)


def test_an_error_that_is_no_lost_worker_keeps_its_cause(tmp_path):
    lone = {"DMLC_NUM_WORKER": "1", "DMLC_INTERFACE": "nowhere0", "GLOO_SOCKET_IFNAME": ""}
    errors = as_dmlc("stall", tmp_path, [lone])[0].communicate(timeout=120)[1]
    message = errors.splitlines()[-1]
    assert "could not join the others" in message and "nowhere0" in message and "has died" not in message


@pytest.mark.parametrize("variable", ["HOROVOD_SIZE", "OMPI_COMM_WORLD_SIZE"])
def test_a_job_of_horovodrun_does_not_train_as_groups_of_one(variable, monkeypatch):
    monkeypatch.setenv(variable, "4")
    with pytest.raises(mx.MXNetError, match=r"one of 4 processes.*torchrun"):
        mx.kv.create("horovod")


def test_asynchronous_training_is_refused():
    with pytest.raises(mx.MXNetError, match="Use dist_sync"):
        mx.kv.create("dist_async")


def test_split_sampler_gives_equal_parts_that_do_not_overlap():
    parts = [sorted(mx.gluon.contrib.data.SplitSampler(7, 3, index)) for index in range(3)]
    assert parts == [[0, 1], [2, 3], [4, 5]]
