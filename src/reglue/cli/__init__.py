"""The ``reglue`` command. A subcommand's module is imported when it runs, so help and ``diagnose`` need no torch.

Each has ``main(arguments)``, which returns an ``Outcome``.
"""

import importlib
import json
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from reglue.cli.arguments import parser
from reglue.cli.output import FAILED, INTERRUPTED, one_line, printable
from reglue.core import settings


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = parser().parse_args(sys.argv[1:] if argv is None else argv)
    name = f"reglue.cli.{arguments.command}"
    if arguments.command == "run":  # the script's output, errors and status are its own
        return int(importlib.import_module(name).main(arguments))

    def say(message: Any, *_: Any) -> None:
        print(f"reglue {arguments.command}: {one_line(message)}", file=sys.stderr)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = say  # type: ignore[assignment]
            outcome = importlib.import_module(name).main(arguments)
        if isinstance(outcome, int):  # the status of a job, which has printed for itself
            return outcome
        if arguments.json or outcome.text:
            print(json.dumps(outcome.fields, indent=2) if arguments.json else printable(outcome.text), flush=True)
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:  # as after "| head"
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        if settings.FULL_TRACEBACK.get():
            raise
        say(str(error) or type(error).__name__)
        return FAILED
    if outcome.problem:
        say(outcome.problem)
    return int(outcome.status)
