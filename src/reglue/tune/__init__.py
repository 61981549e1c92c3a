"""Chooses among the variants of a kernel by timing them on this machine, and remembers the winners."""

from reglue.tune.timing import Trials, chosen, fastest, rounded

__all__ = ["Trials", "chosen", "fastest", "rounded"]
