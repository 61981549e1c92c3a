"""The choices that this machine has made, one small file each. They stand, so that every run gives the same bits."""

import contextlib
import functools
import hashlib
import json
import os
import platform
from collections.abc import Container, Iterator
from pathlib import Path
from typing import NamedTuple

import torch

import reglue
from reglue.core import settings

_LONGEST_FILE = 4096


class Decision(NamedTuple):
    variant: str
    milliseconds: dict[str, float]  # of each variant that was timed

    def __str__(self) -> str:
        times = ", ".join(f"{name} {each:.3g} ms" for name, each in self.milliseconds.items())
        return f"{self.variant} ({times or 'not timed'})"


@functools.cache
def _machine() -> str:
    facts = platform.machine(), dict(torch.cpu.get_capabilities()), torch.__version__, reglue.__version__
    limits = [each.get() for each in settings.INSTRUCTION_LIMITS]
    return hashlib.sha256(repr((facts, limits)).encode()).hexdigest()[:16]


def folder() -> Path:
    """It differs by CPU, by torch's version and by the number of threads."""
    root = settings.CACHE.get() or os.path.join(
        settings.XDG_CACHE_HOME.get() or os.path.expanduser("~/.cache"), "reglue"
    )
    return Path(root, "tuning", f"{_machine()}-{torch.get_num_threads()}")


def _read(path: Path) -> Decision | None:
    try:
        with path.open("rb") as file:
            variant, times = json.loads(file.read(_LONGEST_FILE))
        return Decision(str(variant), {str(name): float(each) for name, each in times.items()})
    except (OSError, ValueError, TypeError, AttributeError, RecursionError):
        return None


def find(key: str, variants: Container[str]) -> Decision | None:
    """A file that is damaged, or that names no such variant, is removed."""
    path = folder() / key
    choice = _read(path)
    if choice is not None and choice.variant in variants:
        return choice
    with contextlib.suppress(OSError):
        path.unlink()
    return None


def can_keep(key: str) -> bool:
    with contextlib.suppress(OSError):
        folder().mkdir(parents=True, exist_ok=True)
    return os.access(folder(), os.W_OK) and folder().is_dir() and not (folder() / key).exists()


def keep(key: str, choice: Decision) -> Decision | None:
    """Return the choice that stands: another process may have been first, or the disk may be full."""
    path = folder() / key
    with contextlib.suppress(OSError), path.open("x", encoding="utf-8") as file:
        file.write(json.dumps(choice))
    return _read(path)


def kept() -> Iterator[tuple[str, Decision]]:
    for path in sorted(folder().glob("*")):
        if choice := _read(path):
            yield path.name, choice
