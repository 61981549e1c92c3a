"""Runs a script in a process of its own, which has imported mxnet and done nothing else."""

import contextlib
import io
import multiprocessing
import os
import runpy
import sys
from concurrent.futures import ProcessPoolExecutor


def _run(folder, script, *flags):
    os.chdir(folder)
    sys.argv[:] = script, *flags
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(script, run_name="__main__")
    return printed.getvalue()


def output_of(script, flags, folder):
    context = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload(["mxnet"])  # so that the import is paid for once
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(_run, folder, str(script), *flags).result()
