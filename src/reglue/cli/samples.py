"""The samples that a model is calibrated or checked on: read from a file, or made up."""

import os
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reglue.cli.models import Loaded
from reglue.compile.model import Model
from reglue.core import pictures
from reglue.core.errors import Invalid, MXNetValueError
from reglue.formats import files, records
from reglue.graph.node import Entry, Node
from reglue.ops.rules import Spec

_IMAGES = (".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_BATCH = 8
_CHECKED = 8  # samples
_KEEPING = ("Cast", "Reshape", "Flatten", "transpose", "SwapAxis", "SliceChannel", "BlockGrad", "_copy", "slice_axis")


def _spread(count: int, most: int) -> list[int]:
    """Data is often sorted by class, so the first samples would not stand for all."""
    return [index * count // min(count, most) for index in range(min(count, most))]


def _encoded(path: str) -> tuple[Sequence[Any], Callable[[Any], bytes]]:
    if os.path.isdir(path):
        found = (each for each in Path(path).rglob("*") if each.suffix.lower() in _IMAGES and each.name[0] != ".")
        return sorted(found), files.read_bytes
    reader = records.RecordReader(path)
    return list(reader.offsets()), lambda offset: records.unpack_labelled(reader.read(offset)[0])[1]


def _images(path: str, most: int, arguments: Namespace, shape: Sequence[int]) -> Any:
    """RGB or grey images, scaled to cover the input and cut to its centre."""
    if len(shape) != 4 or shape[1] not in (1, 3):
        raise MXNetValueError(f"Images need an input of batch, 1 or 3 channels, height and width, but it is {shape}.")
    (items, read), (_, channels, height, width), images = _encoded(path), shape, []
    mean, std = np.array(arguments.mean or [0], "float32"), np.array(arguments.std or [1], "float32")
    if {mean.size, std.size} - {1, channels} or not std.all():
        raise MXNetValueError(f"--mean and --std must have 1 or {channels} numbers, and --std no zero.")
    for index in _spread(len(items), most):
        try:
            image = pictures.decode(read(items[index]), int(channels == 3))
        except Invalid as error:
            where = items[index] if isinstance(items[index], Path) else f"Record {index} of {path}"
            raise MXNetValueError(f"{where}: {error}") from None
        scale = max(height / image.shape[0], width / image.shape[1])
        image = pictures.resize(
            image, round(image.shape[1] * scale), round(image.shape[0] * scale), 3 if scale < 1 else 1
        )
        top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
        images.append(((image[top : top + height, left : left + width] - mean) / std).transpose(2, 0, 1))
    return np.array(images)


def _arrays(path: str, most: int, arguments: Namespace, names: Sequence[str]) -> dict[str, Any]:
    if arguments.mean or arguments.std:
        raise MXNetValueError(f"--mean and --std are for images. {path} must hold what the model takes.")
    with files.reporting("read", path):
        try:
            found = np.load(path, mmap_mode="r")
        except (ValueError, EOFError):
            raise MXNetValueError(f"{path} does not hold NumPy arrays of numbers.") from None
    arrays = {names[0]: found} if isinstance(found, np.ndarray) else dict(found)
    if missing := [name for name in names if name not in arrays]:
        raise MXNetValueError(f"{path} has nothing for the input {missing[0]}. Give a .npz with each of {list(names)}.")
    if len({arrays[name].shape[:1] for name in names}) > 1 or not arrays[names[0]].ndim:
        raise MXNetValueError(f"The arrays in {path} must have one row for each sample.")
    return {name: arrays[name][_spread(len(arrays[name]), most)] for name in names}


def batches(path: str, most: int, arguments: Namespace, loaded: Loaded) -> list[dict[str, Tensor]]:
    """With --input, each batch has that size, as a model may take no other."""
    inputs, specs = loaded.model.inputs, loaded.model.specs(loaded.given)
    if path.lower().endswith((".npy", ".npz")):
        arrays = _arrays(path, most, arguments, [node.name for node in inputs])
    elif len(inputs) == 1:
        arrays = {inputs[0].name: _images(path, most, arguments, loaded.inputs()[inputs[0].name].shape or ())}
    else:
        raise MXNetValueError(f"The model has the inputs {[node.name for node in inputs]}. Give a .npz with each.")
    tensors = {node.name: torch.tensor(arrays[node.name]).to(specs[Entry(node)].dtype) for node in inputs}
    count, size = len(arrays[inputs[0].name]), _BATCH
    if count == 0:
        raise MXNetValueError(f"{path} has no samples.")
    for name, (shape, _) in loaded.given.items():
        if shape and name in tensors:
            if tensors[name].shape[1:] != shape[1:]:
                raise MXNetValueError(
                    f"The samples of {name} are {tuple(tensors[name].shape[1:])}, but --input says {shape[1:]}."
                )
            size = shape[0]
    starts = range(0, max(count - size + 1, 1) if loaded.given else count, size)
    return [{name: each[start : start + size] for name, each in tensors.items()} for start in starts]


def _source(entry: Entry) -> Node:
    """The node that a value comes from, through operators that keep whole numbers as they are."""
    while entry.node.op in _KEEPING:
        entry = entry.node.inputs[0]
    return entry.node


def made_up(model: Model, inputs: Mapping[str, Spec]) -> dict[str, Tensor]:
    """Random inputs that are the same each time. Words, lengths, regions and image sizes are in their ranges."""
    generator, specs = torch.Generator().manual_seed(0), model.specs(inputs)
    noise = {name: torch.rand(shape or (), generator=generator) for name, (shape, _) in inputs.items()}
    image = next((shape[2:] for shape, _ in inputs.values() if shape and len(shape) == 4), (1, 1))
    counts = {
        name: 256 if dtype is torch.uint8 else 2
        for name, (_, dtype) in inputs.items()
        if dtype and not dtype.is_floating_point
    }
    batch = noise | {name: (noise[name] * count).floor() for name, count in counts.items()}
    for node in model.graph.operators:
        for role, entry in zip(node.call.input_names if node.call else (), node.inputs):
            if (values := noise.get(name := _source(entry).name)) is None:
                continue
            if node.op == "Embedding" and role == "data":
                batch[name] = (values * node.values.input_dim).floor()
            elif role in ("sequence_length", "length") and (shape := specs[node.inputs[0]].shape):
                batch[name] = (values * shape[getattr(node.values, "axis", 0)]).floor() + 1
            elif role == "im_info" and values.shape[-1] == 3:
                batch[name] = torch.tensor([*image, 1]).expand_as(values)
            elif role == "rois" and values.shape[-1] == 5:
                corners = values[..., 1:].unflatten(-1, (2, 2)).sort(-2).values * torch.tensor(image[::-1])
                batch[name] = torch.cat([values[..., :1] * 0, corners.flatten(-2)], -1)
    return {name: values.to(inputs[name].dtype).contiguous() for name, values in batch.items()}


def for_checking(
    arguments: Namespace, loaded: Loaded, others: Sequence[Mapping[str, Spec]] = ()
) -> list[dict[str, Tensor]]:
    """Batches of the model's own shapes, from --samples if there is that, and one more for each of ``others``."""
    inputs = loaded.inputs()
    if arguments.samples is None and (arguments.mean or arguments.std):
        raise MXNetValueError("--mean and --std need images in --samples.")
    if arguments.samples is None:
        return [made_up(loaded.model, each) for each in (inputs, *others)]
    size = next((shape[0] for shape, _ in inputs.values() if shape), 1)
    read = batches(arguments.samples, max(_CHECKED, size), arguments, loaded._replace(given=inputs))
    return [
        _resized(batch, each)
        for batch, each in (*((each, inputs) for each in read), *((read[0], each) for each in others))
    ]


def _resized(batch: Mapping[str, Tensor], inputs: Mapping[str, Spec]) -> dict[str, Tensor]:
    """Real samples at another size, repeated or cut along each axis."""
    found = {}
    for name, (shape, _) in inputs.items():
        found[name] = batch[name]
        for axis, size in enumerate(shape or ()):
            found[name] = found[name].index_select(axis, torch.arange(size) % batch[name].shape[axis])
    return found
