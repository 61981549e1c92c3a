"""``reglue run``: as ``python SCRIPT``, with what Python and NumPy have removed put back."""

import os
import runpy
import sys
import traceback
from argparse import Namespace

from reglue import legacy


def main(arguments: Namespace) -> int:
    script = arguments.line[0]
    if not (arguments.is_module or os.path.exists(script)):
        print(f"reglue run: there is no file {script}.", file=sys.stderr)
        return 1
    legacy.restore(arguments.gpu_as_cpu)
    sys.argv[:] = arguments.line
    sys.path.insert(0, os.getcwd() if arguments.is_module else os.path.dirname(os.path.realpath(script)))
    try:
        if arguments.is_module:
            runpy.run_module(script, run_name="__main__", alter_sys=True)
        else:
            runpy.run_path(script, run_name="__main__")
    except Exception as error:
        link = error.__traceback__
        while link is not None and link.tb_frame.f_globals.get("__name__") in (__name__, "runpy"):
            link = link.tb_next
        traceback.print_exception(type(error), error, link)
        return 1
    return 0
