"""Exception types, and the means to keep our own frames out of tracebacks."""

import difflib
import functools
from collections.abc import Callable, Iterable, Mapping
from types import TracebackType
from typing import ParamSpec, TypeVar

from reglue.core import settings
from reglue.core.source import is_internal
from reglue.core.torch_modes import in_torch_mode, outside_torch_modes

P = ParamSpec("P")
R = TypeVar("R")


class MXNetError(RuntimeError):
    """An operator, a graph or a file was refused."""


class MXNetIndexError(MXNetError, IndexError):
    """An index is out of range."""


class MXNetValueError(MXNetError, ValueError):
    """An argument has a value that is not allowed."""


class MXNetTypeError(MXNetError, TypeError):
    """An argument has a type that is not allowed."""


class Invalid(Exception):
    """Raised by a kernel or a rule to say what is wrong. Its caller adds where, and raises ``kind``."""

    def __init__(
        self,
        problem: str,
        *,
        fix: str | None = None,
        notes: Mapping[str, str] | None = None,
        kind: type[MXNetError] = MXNetError,
    ) -> None:
        super().__init__(problem)
        self.fix = fix
        self.notes = notes or {}  # remarks on inputs, by input name
        self.kind = kind


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return " Did you mean 'x'?" for the nearest known name, or nothing when none is near."""
    nearest = difflib.get_close_matches(name, list(known), n=1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


_show_all_frames = settings.FULL_TRACEBACK.get()


def show_all_frames(enabled: bool = True) -> bool:
    """Choose whether tracebacks include reglue's own frames. Returns the previous choice."""
    global _show_all_frames
    previous, _show_all_frames = _show_all_frames, enabled
    return previous


def hide_frames(error: BaseException) -> None:
    """Drop our frames from the traceback of ``error``. A bare ``raise`` afterwards adds none back."""
    if _show_all_frames:
        return
    links = []
    link = error.__traceback__
    while link is not None:
        links.append(link)
        link = link.tb_next
    # Any other exception that starts in our code may be our bug, and then the frames are the evidence.
    if links and not isinstance(error, MXNetError) and is_internal(links[-1].tb_frame.f_code):
        return
    kept = None
    for link in reversed(links):
        if not is_internal(link.tb_frame.f_code):
            kept = TracebackType(kept, link.tb_frame, link.tb_lasti, link.tb_lineno)
    error.__traceback__ = kept


def entry_point(function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function that users call. Its errors' tracebacks end in their code, and torch's modes do not reach it."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            if in_torch_mode():
                return outside_torch_modes(function, *args, **kwargs)
            return function(*args, **kwargs)
        except Exception as error:
            hide_frames(error)
            raise

    return call
