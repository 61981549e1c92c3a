"""Detection labels: a row for each object, of class, left, top, right and bottom, as shares of the image's size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from reglue.core.checks import require

Objects = np.ndarray[Any, Any]


def objects_in(label: Any) -> Objects:
    """A flat label starts with the length of its header and the width of a row."""
    flat = np.asarray(label).ravel()
    fits = len(flat) >= 2 and 2 <= flat[0] <= len(flat) and flat[1] >= 5 and (len(flat) - flat[0]) % flat[1] == 0
    require(fits, f"A label of {len(flat)} numbers that starts {flat[:2]} is not a header and rows of objects.")
    return flat[int(flat[0]) :].reshape(-1, int(flat[1])).copy()


def areas(objects: Objects) -> Any:
    return (objects[:, 3:5] - objects[:, 1:3]).clip(0).prod(1)


def seen_through(objects: Objects, window: Sequence[float]) -> Objects:
    """The objects in the frame of a window, given as left, top, width and height, and cut at its edges."""
    moved = objects.copy()
    moved[:, 1:5] = ((objects[:, 1:5] - np.tile(window[:2], 2)) / np.tile(window[2:], 2)).clip(0, 1)
    return moved


def overlaps(objects: Objects, window: Sequence[float]) -> Any:
    """The area that each object shares with the window."""
    return areas(seen_through(objects, window)) * window[2] * window[3]


def mirrored(objects: Objects) -> Objects:
    moved = objects.copy()
    moved[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return moved


def on_canvas(image: Any, window: Sequence[int], fill: Any) -> Any:
    """The image within a larger window, in pixels, whose left and top are 0 or less."""
    left, top, width, height = window
    canvas = np.full((height, width, image.shape[2]), fill, image.dtype)
    canvas[-top : image.shape[0] - top, -left : image.shape[1] - left] = image
    return canvas


def shares(window: Sequence[int], image: Any) -> list[float]:
    """A window in pixels, as shares of the image's size."""
    return [each / size for each, size in zip(window, image.shape[1::-1] * 2)]
