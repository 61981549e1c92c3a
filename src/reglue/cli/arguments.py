"""What each subcommand takes."""

import argparse

import reglue


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(prog="reglue", description="Run MXNet programs, and work with MXNet model files.")
    top.add_argument("--version", action="version", version=f"reglue {reglue.__version__}")
    commands = top.add_subparsers(dest="command", required=True, metavar="COMMAND")

    about = "run an old script, with the names that NumPy removed put back"
    run = commands.add_parser("run", help=about, description=about)
    run.add_argument("-m", dest="is_module", action="store_true", help="SCRIPT is a module, as with python -m")
    run.add_argument("line", nargs=argparse.PARSER, metavar="SCRIPT", help="the script, and then its own arguments")
    return top
