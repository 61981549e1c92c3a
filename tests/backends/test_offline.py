"""Importing, training, optimizing and converting open no network connection, in Python or in native code."""

import os
import shutil
import subprocess
import sys

import pytest

WORK = """
import sys

def audit(event, arguments):
    if event.startswith("socket.") and event != "socket.gethostname":
        print("python:", event, file=sys.__stderr__)
        raise OSError("no network")

sys.addaudithook(audit)
import mxnet as mx
from reglue.backends import openvino
from reglue.cli import main

net, x = mx.gluon.nn.Conv2D(2, 3), mx.nd.ones((1, 3, 5, 5))
net.initialize()
net.hybridize()
with mx.autograd.record():
    loss = net(x)
loss.backward()
mx.gluon.Trainer(net.collect_params(), "sgd").step(1)
for backend in ["onnxruntime", *["openvino"] * openvino.is_installed()]:
    net.optimize_for(x, backend=backend)
    net(x)
small = mx.contrib.quantization.quantize_net(net, calib_mode="naive", calib_data=[x])
small(x), small(x)
net.export("net")
assert main(["convert", "net", "net.onnx", "--input", "data=1,3,5,5"]) == 0
assert not [name for name in sys.modules if "telemetry" in name]
"""
# Stands in for the C library's own function, so that native code can make no internet socket unseen.
GUARD = r"""
#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int socket(int domain, int type, int protocol) {
    if (domain != AF_INET && domain != AF_INET6) return syscall(SYS_socket, domain, type, protocol);
    fputs("native: socket\n", stderr);
    errno = EACCES;
    return -1;
}
"""


def run(code, folder, **more):
    # Without the switches that a developer's shell may set, and without the opt-outs in their home folder.
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key and key != "CI"}
    environment |= {"HOME": str(folder), **more}
    return subprocess.run([sys.executable, "-c", code], cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("cc"), reason="needs Linux and a C compiler")
def test_no_connection_is_opened(tmp_path):
    guard = str(tmp_path / "guard.so")
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", guard], input=GUARD, text=True, check=True)
    assert "native: socket" in run("import socket; socket.socket()", tmp_path, LD_PRELOAD=guard).stderr
    done = run(WORK, tmp_path, LD_PRELOAD=guard)
    assert done.returncode == 0 and "native:" not in done.stderr and "python:" not in done.stderr, done.stderr
    assert not (tmp_path / "intel").exists()  # where OpenVINO's telemetry keeps its identifier
