"""``reglue im2rec --list``. The same images give the same lists as with MXNet's tool, so splits can be made again."""

import os
import random
import warnings
from argparse import Namespace
from collections.abc import Collection, Iterator

from reglue.cli.output import Outcome
from reglue.formats import files

_SEED = 100


def _folders(root: str, extensions: Collection[str], recursive: bool) -> Iterator[tuple[str, list[str]]]:
    """Each folder that has images, with their paths from ``root``."""
    above: dict[str, frozenset[str]] = {}
    walk = os.walk(root, onerror=lambda error: warnings.warn(str(error), stacklevel=1), followlinks=True)
    for folder, subfolders, names in walk:
        seen = above.pop(folder, frozenset()) | {os.path.realpath(folder)}
        # A link to a folder above it would be followed for ever.
        subfolders[:] = sorted(s for s in subfolders if recursive and os.path.realpath(f"{folder}/{s}") not in seen)
        above |= {os.path.join(folder, each): seen for each in subfolders}
        paths = [
            os.path.join(folder, name) for name in sorted(names) if os.path.splitext(name)[1].lower() in extensions
        ]
        if images := [os.path.relpath(path, root) for path in paths if os.path.isfile(path)]:
            yield os.path.relpath(folder, root), images


def _can_be_listed(path: str) -> bool:
    fits = path == path.strip() and not any(each in "\t\n\r" or "\ud800" <= each <= "\udfff" for each in path)
    if not fits:
        warnings.warn(f"Skipped {path!r}: a list cannot hold that name. Rename the file.", stacklevel=1)
    return fits


def _splits(lines: list[str], size: int, train: float, test: float) -> dict[str, list[str]]:
    """The shares are of ``size``, which the last chunk may fall short of."""
    if train == 1:
        return {"": lines}
    start = int(size * test)
    end = start + int(size * train)
    parts = {
        "_test": (test, lines[:start]),
        "_val": (train + test < 1, lines[end:]),
        "_train": (True, lines[start:end]),
    }
    return {ending: part for ending, (wanted, part) in parts.items() if wanted}


def write_lists(arguments: Namespace) -> Outcome:
    extensions = {f".{each.lower().lstrip('.')}" if each else "" for each in arguments.exts}
    folders = dict(_folders(arguments.root, extensions, arguments.recursive))
    found = [(label, path) for label, paths in enumerate(folders.values()) for path in paths if _can_be_listed(path)]
    if not found:
        advice = "" if arguments.recursive else " Add --recursive to search its subfolders."
        raise ValueError(f"{arguments.root} has no file that ends in {' or '.join(sorted(extensions))}.{advice}")
    if arguments.train_ratio == 1 and arguments.test_ratio:
        warnings.warn("--test-ratio has no effect without a --train-ratio below 1.", stacklevel=1)
    lines = [f"{key}\t{label:f}\t{path}\n" for key, (label, path) in enumerate(found)]
    if arguments.shuffle:
        random.Random(_SEED).shuffle(lines)
    size, counts = -(-len(lines) // arguments.chunks), {}
    for number in range(arguments.chunks):
        stem = os.path.abspath(arguments.prefix) + (f"_{number}" if arguments.chunks > 1 else "")
        chunk = lines[number * size :][:size]
        for ending, part in _splits(chunk, size, arguments.train_ratio, arguments.test_ratio).items():
            with files.replacing(path := f"{stem}{ending}.lst") as file:
                file.write("".join(part).encode())
            counts[path] = len(part)
    if lost := len(lines) - sum(counts.values()):
        warnings.warn(f"The shares are rounded down, which leaves {lost} of the images in no list.", stacklevel=1)
    labels = {folder: label for label, folder in enumerate(folders)} if arguments.recursive else {}
    # Scripts keep this output as their table of classes, so it has nothing else.
    return Outcome({"labels": labels, "lists": counts}, "\n".join(f"{name} {n}" for name, n in labels.items()))
