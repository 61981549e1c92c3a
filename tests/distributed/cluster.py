"""Three workers, each in a network namespace of its own, on a bridge in a fourth. Run it with ``make test-cluster``."""

import os
import subprocess
import sys
import time

import numpy as np
import pytest

import mxnet as mx
from distributed import worker
from distributed.test_workers import assert_same_weights

TIMEOUT = 15  # seconds
LEEWAY = 10  # for a process to report and end


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


class Cluster:
    def __init__(self):
        self.switch, *self.hosts = (f"reglue-{os.getpid()}-{name}" for name in ("switch", 0, 1, 2))
        self.processes = []

    def build(self):
        ip(f"netns add {self.switch}")
        ip(f"-n {self.switch} link add name lan up type bridge")
        for number, host in enumerate(self.hosts):
            ip(f"netns add {host}")
            ip(f"-n {self.switch} link add name port{number} type veth peer name eth0 netns {host}")
            ip(f"-n {host} address add 192.0.2.{number + 1}/24 dev eth0")
            ip(f"-n {host} link set eth0 up")
            ip(f"-n {host} link set lo up")
            self.plug(number)

    def plug(self, number):
        ip(f"-n {self.switch} link set port{number} master lan up")

    def unplug(self, number):
        """Its link stays up and its packets vanish, so nobody is told."""
        ip(f"-n {self.switch} link set port{number} nomaster")

    def start(self, folder, launcher):
        variables = {"OMP_NUM_THREADS": "1", "DMLC_INTERFACE": "eth0", "REGLUE_DIST_TIMEOUT": str(TIMEOUT)}
        started = [
            subprocess.Popen(
                ["ip", "netns", "exec", host, sys.executable, worker.__file__, "interrupted_example", folder],
                env=os.environ | variables | dict(zip(launcher, ("192.0.2.1", "9091", "3", str(rank)))),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            for rank, host in enumerate(self.hosts)
        ]
        self.processes += started
        return started

    def train(self, folder, launcher):
        """Return what worker 0 printed."""
        started = self.start(folder, launcher)
        outputs = [each.communicate(timeout=300) for each in started]
        assert [each.returncode for each in started] == [0, 0, 0], outputs
        return outputs[0][0]

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()
        for name in (self.switch, *self.hosts):
            subprocess.run(["ip", "netns", "delete", name])


DMLC = "DMLC_PS_ROOT_URI", "DMLC_PS_ROOT_PORT", "DMLC_NUM_WORKER", "DMLC_WORKER_ID"
TORCH = "MASTER_ADDR", "MASTER_PORT", "WORLD_SIZE", "RANK"


@pytest.fixture(scope="module")
def cluster():
    made = Cluster()
    try:
        made.build()
        yield made
    finally:
        made.close()


@pytest.fixture(scope="module")
def undisturbed(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    assert "epoch 3, 3 workers" in cluster.train(folder, DMLC)
    return folder / "3.params"


def test_three_machines_train_as_one_process_does(undisturbed, tmp_path):
    worker.train_example(tmp_path, 3)
    assert_same_weights(undisturbed, tmp_path / "3.params")


@pytest.mark.parametrize("launcher", [DMLC, TORCH], ids=["dmlc", "torch"])
@pytest.mark.parametrize(("fault", "victim"), [("cut off", 2), ("killed", 1), ("cut off", 0), ("killed", 0)])
def test_the_rest_fail_in_time_and_a_restart_loses_nothing(fault, victim, launcher, cluster, undisturbed, tmp_path):
    """Worker 0 also keeps the place where they met."""
    (tmp_path / "pause").touch()
    started = cluster.start(tmp_path, launcher)
    while not (tmp_path / "paused").exists():
        assert all(each.poll() is None for each in started), [each.communicate() for each in started]
        time.sleep(0.05)
    if fault == "killed":
        started[victim].kill()
    else:
        cluster.unplug(victim)
    began = time.monotonic()
    (tmp_path / "pause").unlink()
    try:
        for rank, process in enumerate(started):
            errors = process.communicate(timeout=began + TIMEOUT + LEEWAY - time.monotonic())[1]
            if (fault, rank) != ("killed", victim):
                assert process.returncode == 1, errors
                assert "MXNetError: This worker could not exchange gradients: another worker has died" in errors
    finally:
        cluster.plug(victim)
    print(f"\nworker {victim} {fault}: all had ended after {time.monotonic() - began:.1f} s")

    printed = cluster.train(tmp_path, launcher)
    assert "epoch 1," not in printed and "epoch 3, 3 workers" in printed
    got, want = mx.nd.load(tmp_path / "3.params"), mx.nd.load(undisturbed)
    np.testing.assert_equal(*({name: each.asnumpy() for name, each in group.items()} for group in (got, want)))
