"""Blocks that release 0.1.0 pickled name these classes here."""

from reglue.trace.tree import Branch
from reglue.trace.tree import Static as Constant

__all__ = ["Branch", "Constant"]
