"""Progress bars."""

from typing import Any


def progress(description: str, total: int | None, unit: str) -> Any:
    """Return a bar that shows on a terminal, once the work has taken a second, and leaves nothing behind."""
    from tqdm import tqdm

    return tqdm(desc=description, total=total, unit=f" {unit}", disable=None, delay=1, leave=False)
