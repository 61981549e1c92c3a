"""Graphs of operators: their nodes, inference of shapes and types, and a plain interpreter."""

from reglue.graph import control_flow

__all__ = ["control_flow"]
