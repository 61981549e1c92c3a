"""Record what the real MXNet 1.9.1 gives for the operator tables. Run it with a Python that has that MXNet."""

import argparse
import multiprocessing
import os
import sys
from pathlib import Path

os.environ.update(MXNET_ENGINE_TYPE="NaiveEngine", MXNET_SUBGRAPH_BACKEND="NONE", OMP_NUM_THREADS="1")
sys.path.insert(0, str(Path(__file__).parents[1]))

import mxnet as mx
from operators import expected, modes, rows


def isolated(function):
    """Return the result of ``function`` and None, or None and what went wrong. A child runs it: MXNet may crash."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    if (child := os.fork()) == 0:
        try:
            sender.send((function(), None))
        except Exception as error:
            sender.send((None, str(error).strip().splitlines()[-1][-200:]))
        finally:
            os._exit(0)
    sender.close()
    try:
        return receiver.recv()
    except EOFError:
        return None, "MXNet crashed"
    finally:
        os.waitpid(child, 0)


def line_for(case):
    run = modes.eager(case)
    mx.set_np_shape(case.is_numpy)
    return expected.line_for(case, run(False), run(True) if case.has_gradients else None)


def record(family):
    """Write a family's file, and return whether every case is in it."""
    cases = [row for row in rows.rows_of(family) if isinstance(row, rows.Case) and row.is_recorded]
    lines = []
    for case in cases:
        line, problem = isolated(lambda case=case: line_for(case))
        if problem:
            print(f"{case.id}: NOT RECORDED: {problem}")
        else:
            lines.append(f"{line}\n")
    if lines:
        (expected.RECORDED / f"{family}.jsonl").write_text("".join(lines))
    print(f"{family}: recorded {len(lines)} of {len(cases)} cases")
    return len(lines) == len(cases)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", help="modules in tests/operators/tables; by default all")
    if "reglue" in sys.modules or mx.__version__ != "1.9.1":
        parser.error(f"this needs the real MXNet 1.9.1, but mxnet is {mx.__file__}")
    complete = [record(family) for family in parser.parse_args().families or rows.families()]
    sys.exit(not all(complete))
