"""Running a program in a process of its own, for tests of forks, memory and the environment."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """
import multiprocessing, os, re, sys, threading, time
import numpy as np
import mxnet as mx
from mxnet import autograd, gluon, nd

def megabytes(field="VmRSS"):
    return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read()).group(1)) // 1024

def extra_peak(work):
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")
    before = megabytes()
    work()
    return megabytes("VmHWM") - before

def in_child(work, daemon=False):
    child = multiprocessing.get_context("fork").Process(target=work, daemon=daemon)
    child.start()
    child.join(60)
    outcome = "hung" if child.is_alive() else child.exitcode
    child.kill()
    return outcome
"""


def last_line(program, folder=None, prelude=PRELUDE, **variables):
    """Return the last line that ``program`` prints, with these environment variables."""
    command = [sys.executable, "-c", prelude + textwrap.dedent(program)]
    done = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout.splitlines()[-1]
