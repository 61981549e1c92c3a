"""The ways to run a graph: torch operators in a straight line, and regions handed to other runtimes."""
