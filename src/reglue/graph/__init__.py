"""Graphs of operators: their nodes, inference of shapes and types, and a plain interpreter."""
