"""The cache of a block's traces, with the backend that compiles them. Pickled blocks name this class."""

from typing import Any

from reglue.backends.registry import BackendChoice
from reglue.compile.program import compiling_with
from reglue.trace.cache import TraceCache


class Compiler(TraceCache):
    def __init__(self, backend: BackendChoice | None = None, strict: bool = False) -> None:
        super().__init__(compiling_with(backend), strict)
        self.backend = backend

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, (self.backend, self.strict)
