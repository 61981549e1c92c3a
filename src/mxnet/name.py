"""Automatic names for symbols."""

from reglue.graph.naming import NameManager, Prefix

__all__ = ["NameManager", "Prefix"]
