"""Backward passes that are emitted as code, for the runs of small operators on which torch's tape is slow."""

from reglue.backends.adjoint.fusion import fuse_backward

__all__ = ["fuse_backward"]
