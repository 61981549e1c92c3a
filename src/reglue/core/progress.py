"""Progress bars."""

import functools
from typing import Any

from reglue.core.forking import new_lock


@functools.cache
def bar_class() -> Any:
    """tqdm's own lock comes from multiprocessing, and making it would settle the program's start method."""
    from tqdm import tqdm

    bar: Any = type("Bar", (tqdm,), {"monitor_interval": 0})
    bar.set_lock(new_lock())
    return bar


def progress(description: str, total: int | None, unit: str) -> Any:
    """Return a bar that shows on a terminal, once the work has taken a second, and leaves nothing behind."""
    return bar_class()(desc=description, total=total, unit=f" {unit}", disable=None, delay=1, leave=False)
