"""Where something happened: the user's line, and the block that was running."""

import contextlib
import linecache
import os
import sys
from collections.abc import Sequence
from types import CodeType, FrameType
from typing import NamedTuple, Protocol

import torch

_PACKAGES = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
EMITTED_FILE = "<reglue plan>"
_INTERNAL = (
    *(os.path.join(_PACKAGES, package) + os.sep for package in ("reglue", "mxnet")),
    os.path.dirname(torch.__file__) + os.sep,
    contextlib.__file__,
    os.path.join(os.path.dirname(contextlib.__file__), "multiprocessing", ""),  # a loader's worker starts there
    EMITTED_FILE,
)


def is_internal(code: CodeType) -> bool:
    return code.co_filename.startswith(_INTERNAL)


def _notebook_cell(filename: str) -> str | None:
    """IPython gives each cell a file name that its user never sees."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    describe = getattr(getattr(shell, "compile", None), "format_code_name", None)
    parts = describe and describe(filename)
    return " ".join(parts) if parts else None


class Location(NamedTuple):
    """A line of source. It holds no frame, since a frame would keep its arrays alive."""

    code: CodeType
    offset: int

    @property
    def filename(self) -> str:
        return self.code.co_filename

    @property
    def line(self) -> int:
        lines = (line for start, end, line in self.code.co_lines() if start <= self.offset < end)
        return next(lines, None) or self.code.co_firstlineno

    @property
    def short(self) -> str:
        if cell := _notebook_cell(self.filename):
            return f"{cell}, line {self.line}"
        inside = self.filename.removeprefix(os.getcwd() + os.sep)
        return f"{inside}:{self.line}"

    def __str__(self) -> str:
        text = linecache.getline(self.filename, self.line).strip()
        return f"{self.short} in {self.code.co_name}" + (f":  {text}" if text else "")

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        # Code objects cannot be pickled, and the line would mean nothing to another program.
        return type(None), ()

    def __deepcopy__(self, memo: object) -> "Location":
        return self


def user_location(stop: FrameType | None = None, made: object = None) -> Location | None:
    """Return the innermost line that is not ours, looking no further out than the frame ``stop``.

    The constructors of the object ``made`` are passed over.
    """
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and frame is not stop:
        code = frame.f_code
        if not code.co_filename.startswith(_INTERNAL) and not (
            made is not None and code.co_name == "__init__" and frame.f_locals.get("self") is made
        ):
            return Location(code, frame.f_lasti)
        frame = frame.f_back
    return None


class BlockLike(Protocol):
    """What the engine needs to know of a Gluon block in order to name it."""

    _created_at: Location | None

    @property
    def name(self) -> str: ...

    def _name_of_child(self, child: "BlockLike") -> str: ...


class BlockPath(NamedTuple):
    """The way from an outer block to an inner one, and what the inner one is."""

    steps: tuple[str, ...]
    kind: str
    created_at: Location | None

    @classmethod
    def of(cls, stack: Sequence[BlockLike]) -> "BlockPath | None":
        if not stack:
            return None
        root, last = stack[0], stack[-1]
        below = (outer._name_of_child(inner) for outer, inner in zip(stack, stack[1:]))  # noqa: RUF007
        return cls((root.name or type(root).__name__, *below), type(last).__name__, last._created_at)

    @property
    def dotted(self) -> str:
        return ".".join(self.steps)

    def __str__(self) -> str:
        created = f", created at {self.created_at.short}" if self.created_at else ""
        return f"{self.dotted} ({self.kind}{created})"


class Origin(NamedTuple):
    """What made a graph node: a line and a block, or a file."""

    location: Location | None = None
    block: BlockPath | None = None
    file: str | None = None

    def __str__(self) -> str:
        parts = [self.location, self.block and f"block {self.block}", self.file and f"loaded from {self.file}"]
        return "\n".join(str(part) for part in parts if part) or "unknown"
