"""The error types."""

from reglue.core.errors import MXNetError

__all__ = ["InternalError", "MXNetError"]


class InternalError(MXNetError):
    """A fault in the library, not in the way that it was called."""

    def __init__(self, msg: str) -> None:
        super().__init__(msg)
