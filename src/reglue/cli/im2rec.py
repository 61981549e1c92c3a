"""``reglue im2rec``: pack the images of each list into a ``.rec`` and its ``.idx``."""

import functools
import os
import warnings
from argparse import Namespace
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from reglue.cli.image_lists import write_lists
from reglue.cli.output import Outcome
from reglue.core import pictures
from reglue.core.errors import Invalid, MXNetError
from reglue.core.progress import progress
from reglue.formats import files, records, text

Entry = tuple[int, tuple[list[float], str]]


def _converted(content: bytes, arguments: Namespace) -> bytes:
    image = pictures.decode(content, arguments.color, to_rgb=False)
    if arguments.center_crop:
        side = min(image.shape[:2])
        top, left = ((size - side) // 2 for size in image.shape[:2])
        image = image[top : top + side, left : left + side]
    if arguments.resize:
        size = pictures.short_side(image.shape[0], image.shape[1], arguments.resize)
        image = pictures.resize(image, *size, pictures.opencv().INTER_LINEAR)
    return pictures.encode(image, arguments.encoding, arguments.quality)


def _record(entry: Entry, arguments: Namespace) -> bytes:
    key, (labels, name) = entry
    content = files.read_bytes(os.path.join(arguments.root, name))
    label = labels if arguments.pack_label and len(labels) > 1 else labels[0]
    return records.pack_labelled(label, key, 0, content if arguments.pass_through else _converted(content, arguments))


def _in_order(work: Callable[[Entry], bytes], entries: Sequence[Entry], threads: int) -> Iterator[Future[bytes]]:
    """OpenCV lets threads run side by side. Few results wait, however long the list is."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[bytes]] = deque()
        for entry in entries:
            waiting.append(pool.submit(work, entry))
            if len(waiting) > 4 * threads:
                yield waiting.popleft()
        yield from waiting


def _checked(path: str, arguments: Namespace) -> list[Entry]:
    entries = text.read_image_entries(path)
    keys = {key for key, _ in entries}
    if outside := [key for key in keys if not 0 <= key < 2**64]:
        raise ValueError(f"{path} has the key {outside[0]}, but keys go from 0 to 2**64 - 1.")
    if len(keys) < len(entries):
        warnings.warn(f"Keys repeat in {path}. A reader that goes by key finds only the last of each.", stacklevel=1)
    if not arguments.pack_label and any(len(labels) > 1 for _, (labels, _) in entries):
        warnings.warn(f"{path} has several labels a line. Without --pack-label, only the first is kept.", stacklevel=1)
    return entries


def _pack(path: str, entries: list[Entry], arguments: Namespace) -> dict[str, Any]:
    stem, skipped = path.removesuffix(".lst"), []
    results = _in_order(functools.partial(_record, arguments=arguments), entries, arguments.num_thread or 1)
    with (
        files.replacing(f"{stem}.idx") as index,
        files.replacing(f"{stem}.rec") as file,
        progress(os.path.basename(path), len(entries), "images") as bar,
    ):
        for (key, (_, name)), result in zip(entries, results):
            bar.update()
            try:
                record = result.result()
            except (Invalid, MXNetError) as problem:
                skipped.append(name)
                bar.clear()
                warnings.warn(f"Skipped {name}: {problem}", stacklevel=1)
                continue
            index.write(text.index_line(key, file.tell()))
            records.write_record(file, record)
        if entries and len(skipped) == len(entries):
            raise ValueError(f"No image of {path} could be packed. Its names must lead from {arguments.root}.")
    return {"file": f"{stem}.rec", "images": len(entries) - len(skipped), "skipped": skipped}


def main(arguments: Namespace) -> Outcome:
    if not os.path.isdir(arguments.root):
        raise ValueError(f"There is no folder {arguments.root}.")
    if arguments.list:
        return write_lists(arguments)
    if not arguments.pass_through:
        pictures.opencv()  # its absence is no fault of an image
    elif arguments.resize or arguments.center_crop or arguments.color != 1:
        warnings.warn("With --pass-through, images are not resized, cropped or changed in colour.", stacklevel=1)
    prefix = os.path.abspath(arguments.prefix)
    folder, start = (prefix, "") if os.path.isdir(prefix) else os.path.split(prefix)
    lists = _lists(folder, start) or _lists(*os.path.split(prefix))
    if not lists:
        raise ValueError(f"There is no list {os.path.join(folder, start)}*.lst. Make one with --list.")
    checked = {path: _checked(path, arguments) for path in lists}
    packed = [_pack(path, entries, arguments) for path, entries in checked.items()]
    lines = [f"{each['file']}: {each['images']:,} images, {len(each['skipped']):,} skipped" for each in packed]
    return Outcome({"packed": packed}, "\n".join(lines))


def _lists(folder: str, start: str) -> list[str]:
    with files.reporting("read", folder):
        names = sorted(name for name in os.listdir(folder) if name.startswith(start) and name.endswith(".lst"))
    return [path for name in names if os.path.isfile(path := os.path.join(folder, name))]
