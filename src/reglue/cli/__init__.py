"""The ``reglue`` command. A subcommand's module is imported when it runs, so help and ``diagnose`` need no torch."""

import importlib
import sys
from collections.abc import Sequence

from reglue.cli.arguments import parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    arguments = parser().parse_args(sys.argv[1:] if argv is None else argv)
    status: int = importlib.import_module(f"reglue.cli.{arguments.command}").main(arguments)
    return status
