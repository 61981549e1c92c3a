"""From Python code to a fast callable: the tracer, its caches, and the pipeline that every graph goes through."""
