"""Running a test in a process of its own, with limits on time and memory. It needs Linux."""

import functools
import importlib
import multiprocessing
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import torch

MB = 2**20
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and resource limits")


def _in_child(module, name, arguments, seconds, threads):
    os.setsid()
    os.dup2(os.open("child.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    function = getattr(importlib.import_module(module), name)
    multiprocessing.set_start_method("fork", force=True)
    torch.set_num_threads(threads)
    set_limit("RLIMIT_CORE", 0)
    set_limit("RLIMIT_AS", memory("VmSize") + 4096 * MB)
    signal.alarm(seconds)
    getattr(function, "__wrapped__", function)(**arguments)


def run_alone(function, seconds=60, threads=1, **arguments):
    """Call a function of a test module in a new process; return its exit status and what it printed."""
    context = multiprocessing.get_context("forkserver")  # which imports the package once for all of them
    context.set_forkserver_preload(["mxnet", "pytest"])
    module = ".".join(Path(function.__code__.co_filename).relative_to(Path(__file__).parent).with_suffix("").parts)
    child = context.Process(target=_in_child, args=(module, function.__name__, arguments, seconds, threads))
    child.start()
    child.join(seconds + 120)
    status = -signal.SIGALRM if child.exitcode is None else child.exitcode
    with suppress(ProcessLookupError):
        os.killpg(child.pid, signal.SIGKILL)  # the child and any workers it left behind
    return status, Path("child.log").read_text(errors="replace")[-3000:]


def isolated(test=None, *, seconds=60, threads=1):
    if test is None:
        return functools.partial(isolated, seconds=seconds, threads=threads)

    @functools.wraps(test)
    def run(**arguments):
        status, output = run_alone(test, seconds, threads, **arguments)
        assert status != -signal.SIGALRM, f"HANG: still running after {seconds} s\n{output}"
        assert status in (0, 1), f"CRASH: exit status {status}\n{output}"
        assert status == 0, output

    return linux_only(pytest.mark.usefixtures("in_empty_folder")(run))


def memory(field):
    """Bytes of VmRSS (resident), VmHWM (its peak) or VmSize (address space)."""
    return int(Path("/proc/self/status").read_text().split(field + ":")[1].split()[0]) * 1024


def set_limit(name, value):
    import resource

    hard = resource.getrlimit(getattr(resource, name))[1]
    resource.setrlimit(getattr(resource, name), (value if hard < 0 else min(value, hard), hard))
