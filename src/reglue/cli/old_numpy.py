"""Where release 0.1.0 had ``restore``."""

from reglue.legacy.old_numpy import restore

__all__ = ["restore"]
