"""From Python code to a fast callable: the tracer, its caches, and the pipeline that every graph goes through."""

from reglue.compile import fastest

__all__ = ["fastest"]  # which registers its backends
