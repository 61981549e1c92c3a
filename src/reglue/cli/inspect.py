"""``reglue inspect``: what a model, an array file or a record file holds."""

import math
import os
from argparse import Namespace
from collections import Counter
from typing import Any

from reglue.backends import registry
from reglue.cli import drawing, models
from reglue.cli.flops import flops, total
from reglue.cli.models import Loaded
from reglue.cli.output import Outcome, show_sizes, table
from reglue.core import dtypes
from reglue.core.errors import MXNetError, MXNetValueError
from reglue.core.terminal import escaped
from reglue.export.obstacles import WAYS, obstacles
from reglue.export.sizes import SizeProbe
from reglue.formats import files, records
from reglue.graph.graph import Graph
from reglue.graph.node import Entry
from reglue.ops.rules import is_known

_SIGNATURES = {b"\xff\xd8\xff": "JPEG", b"\x89PNG": "PNG"}


def _taken(graph: Graph, name: str) -> dict[str, Any]:
    try:
        fused = registry.BackendChoice(name, {}).apply(graph)
    except MXNetError as error:
        return {"unavailable": str(error)}
    if registry.find(name).build is None:
        return {"regions": 0, "operators": len(graph.operators), "left": {}}
    left = Counter(node.op for node in fused.operators if node.op != "_region")
    regions = [node.subgraphs[0] for node in fused.operators if node.op == "_region"]
    return {"regions": len(regions), "operators": sum(len(each.operators) for each in regions), "left": dict(left)}


def _describe_taken(taken: dict[str, Any], total: int) -> str:
    if "unavailable" in taken:
        return str(taken["unavailable"])
    regions = f" in {taken['regions']} region{'s' * (taken['regions'] != 1)}" if taken["regions"] else ""
    left = ", ".join(f"{count} {op}" for op, count in taken["left"].items())
    return f"{taken['operators']} of {total} operators{regions}" + (f"; left to torch: {left}" if left else "")


def _model(loaded: Loaded, page: str | None) -> Outcome:
    model, graph = loaded.model, loaded.model.graph
    specs = model.specs(loaded.given)
    # Without weights, a Gluon parameter is known by its annotations.
    unstored = (
        {v for v in graph.variables if v in model.parameters or "__lr_mult__" in v.attrs}
        if not model.weights
        else model.parameters
    )
    uncounted = {
        v for v in graph.variables if v.name in model.weights or (v in unstored and v.name not in loaded.given)
    }
    inputs = [node for node in model.inputs if node not in uncounted]

    def value(entry: Entry) -> dict[str, Any]:
        shape, dtype = specs[entry]
        return {"name": entry.name, "shape": shape, "dtype": dtype and dtypes.name_of(dtype)}

    layers: list[dict[str, Any]] = []
    for node in graph.operators:
        own = {entry.node for entry in node.inputs} & uncounted
        uncounted -= own  # a shared parameter counts once
        shapes = [specs[Entry(variable)].shape for variable in own]
        count = total([math.prod(shape or ()) if is_known(shape) else None for shape in shapes])
        outputs = [specs[entry].shape for entry in node.outputs]
        layers.append(
            {
                "name": node.name,
                "operator": node.op,
                "shapes": outputs,
                "parameters": count,
                "flops": flops(node, SizeProbe(graph, specs)),
            }
        )
    blocking = {
        way: obstacles(loaded.for_export()[0].model.graph, way, [*model.weights, *(v.name for v in model.parameters)])
        for way in WAYS
    }
    fields: dict[str, Any] = {
        "graph": loaded.graph_file,
        "weights": loaded.weights_file,
        "inputs": [value(Entry(node)) for node in inputs],
        "outputs": list(map(value, graph.heads)),
        "layers": layers,
        **{key: total([layer[key] for layer in layers]) for key in ("parameters", "flops")},
        "backends": {name: _taken(graph, name) for name in models.cpu_backends()},
        "ways_out": {way: [each._asdict() for each in found] for way, found in blocking.items()},
    }
    facts = [("graph", loaded.graph_file), ("weights", loaded.weights_file or "none found")]
    for kind in ("input", "output"):
        facts += [(kind, f"{x['name']}  {show_sizes(x['shape'])} {x['dtype'] or ''}") for x in fields[f"{kind}s"]]
    for label, count in (("parameters", fields["parameters"]), ("FLOPs", fields["flops"])):
        advice = (
            "register the operators with --import"
            if obstacles(graph) and loaded.given
            else "give the shapes with --input"
        )
        facts.append((label, f"unknown: {advice}" if count is None else f"{count:,}"))
    facts += [(name, _describe_taken(taken, len(layers))) for name, taken in fields["backends"].items()]
    for way, found in blocking.items():
        texts = [f"blocked by {each}" for each in found]
        if way == ".pt2" and (
            traced := [each.operator for each in blocking[".py"] if each.layers not in [x.layers for x in found]]
        ):
            texts.append(f"torch.export may fail on the kernels of {', '.join(traced)}")
        facts += [(f"to {way}", text) for text in texts or ["no operator blocks it"]]
    if page:
        with files.replacing(page) as file:
            file.write(drawing.page(graph, specs, inputs, facts).encode(errors="backslashreplace"))
    rows = [
        [
            x["name"],
            x["operator"],
            ", ".join(map(show_sizes, x["shapes"][:3])),
            x["parameters"] or None,
            x["flops"] or None,
        ]
        for x in layers
    ]
    summary = "\n".join(f"{label:<12} {escaped(text)}" for label, text in facts)
    return Outcome(fields, f"{table(['layer', 'operator', 'output', 'parameters', 'FLOPs'], rows)}\n\n{summary}")


def _arrays(path: str) -> Outcome:
    arrays = [
        {
            "name": name,
            "shape": x.shape or tuple(x.data.shape),
            "dtype": dtypes.name_of(x.data.dtype),
            "storage": x.stype,
        }
        | {"values": x.data.numel(), "not_finite": int((~x.data.isfinite()).sum())}
        for name, x in models.stored_arrays(path).items()
    ]
    rows: list[Any] = [[*(show_sizes(v) if isinstance(v, tuple) else v for v in each.values())] for each in arrays]
    count = sum(row[4] for row in rows)
    text = table(["name", "shape", "dtype", "storage", "values", "NaN or inf"], rows)
    return Outcome({"arrays": arrays, "values": count}, f"{text}\n\n{len(rows)} arrays, {count:,} values")


def _records(path: str) -> Outcome:
    reader, kinds, labels, offset = records.RecordReader(path), Counter[str](), set[float](), 0
    while not reader.ends_at(offset):
        record, offset = reader.read(offset)
        try:
            (count, label, _, _), payload = records.unpack_labelled(record)
        except MXNetValueError:
            count, label, payload = 0, 0, b""
        kind = next((name for start, name in _SIGNATURES.items() if payload.startswith(start)), "other")
        kinds[kind] += 1
        if kind != "other" and count <= 1 and math.isfinite(number := float(label[0] if count else label)):
            labels.add(number)
    fields: dict[str, Any] = {"records": kinds.total(), "bytes": os.path.getsize(path), "kinds": dict(kinds)}
    text = f"{kinds.total():,} records in {fields['bytes']:,} bytes" + "".join(
        f", {n:,} {kind}" for kind, n in kinds.items()
    )
    if labels:
        fields["labels"] = {"distinct": len(labels), "least": min(labels), "greatest": max(labels)}
        text += f"\n{len(labels):,} distinct labels, from {min(labels):g} to {max(labels):g}"
    return Outcome(fields, text)


def main(arguments: Namespace) -> Outcome:
    if arguments.model.endswith((".params", ".nd", ".rec")):
        if arguments.html or arguments.input or arguments.params or arguments.output or arguments.imports:
            raise MXNetValueError(
                f"--html, --input, --output, --import and --params need a graph, but {arguments.model} has none."
            )
        return (_records if arguments.model.endswith(".rec") else _arrays)(arguments.model)
    with models.loading(arguments, needs_weights=False, must_run=False) as loaded:
        return _model(loaded, arguments.html)
