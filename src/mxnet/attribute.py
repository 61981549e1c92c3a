"""Annotations for all the symbols made in a scope."""

from reglue.graph.naming import AttrScope

__all__ = ["AttrScope"]
