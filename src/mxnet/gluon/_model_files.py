"""``Block.save`` and ``Block.load``: a list of the blocks in a model, beside its parameters."""

import json
from collections.abc import Iterator
from typing import Any

from mxnet.gluon import _loading
from reglue.core.errors import MXNetError
from reglue.formats import files


def _numbered(root: Any) -> Iterator[tuple[str, str, Any]]:
    for number, (path, block) in enumerate(root._blocks_by_path()):
        yield f"{type(block).__name__.lower()}{number}", path, block


def save(root: Any, prefix: str) -> None:
    model = {}
    for key, _, block in _numbered(root):
        entry = model[key] = {"orig_name": block.name}
        if hasattr(block, "_cached_graph"):
            graph = block._cached_graph if block._active else ()
            entry["hybridized"] = bool(graph)
            if graph:
                entry.update(in_format=block._in_format, out_format=block._out_format)
                entry.update(inputs=[each.tojson() for each in graph[0]], symbol=graph[1].tojson())
        entry["children"] = {child.name: name for name, child in block._children.items()}
    with files.replacing(f"{prefix}-model.json") as file:
        file.write(json.dumps(model).encode())
        root.save_parameters(f"{prefix}-model.params")


def load(root: Any, prefix: str) -> None:
    source = f"{prefix}-model.json"
    try:
        model = json.loads(files.read_bytes(source, "JSON"))
        entries = {path: (model[key], block) for key, path, block in _numbered(root)}
    except KeyError as key:
        raise MXNetError(f"{source} is for another model: it has no block {key}.") from None
    except (ValueError, TypeError) as error:
        raise MXNetError(f"Cannot load {source}: {error}") from None
    # Children may be registered under names that differ from one instance to the next.
    saved_path = {"": ""}
    for path, (entry, block) in entries.items():
        for name in block._children:
            below = f"{path}.{name}".lstrip(".")
            saved_name = entry["children"].get(entries[below][0]["orig_name"], name)
            saved_path[below] = f"{saved_path[path]}.{saved_name}".lstrip(".")
    parameters = {}
    for full, parameter in root._collect_params_with_prefix().items():
        path, _, name = full.rpartition(".")
        parameters[f"{saved_path.get(path, path)}.{name}".lstrip(".")] = parameter
    _loading.assign(parameters, _loading.read(f"{prefix}-model.params"), f"{prefix}-model.params", _loading.Options())
    for entry, block in entries.values():
        if entry.get("hybridized"):
            block.hybridize()
