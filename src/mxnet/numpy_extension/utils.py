"""Saving and loading ``mx.np`` arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from mxnet.ndarray import utils
from mxnet.numpy._types import ndarray
from reglue.core.errors import entry_point
from reglue.core.modes import switched
from reglue.formats import files

__all__ = ["load", "save"]


@entry_point
def save(file: files.Path, arr: ndarray | Sequence[ndarray] | Mapping[str, ndarray]) -> None:
    """Write an array, a list of them, or a dict of them by name."""
    with switched(np_shape=True):
        utils.save(file, arr)


@entry_point
def load(file: files.Path) -> Any:
    """Read what ``save`` wrote, as a list or a dict."""
    with files.reading(file) as stream:
        return utils._load(stream, file, ndarray)
