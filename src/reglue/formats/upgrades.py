"""Brings the nodes of older and newer graph files to the form that MXNet 1.9 wrote."""

import re
from collections.abc import Mapping
from typing import Any

from reglue.core.errors import Invalid
from reglue.graph.naming import BARE_ANNOTATIONS
from reglue.graph.node import Entry, Operation, Variable
from reglue.ops.call import bind
from reglue.ops.registry import Op, lookup

_FOR_AN_INPUT = re.compile(rf"(\w+)_({'|'.join(BARE_ANNOTATIONS)})")  # such as weight_lr_mult
# Attributes that MXNet 2 added, with the value at which they change nothing.
_NEUTRAL = {("output_size", "None")}


def with_underscores(attrs: Mapping[str, str]) -> dict[str, str]:
    return {f"__{key}__" if key in BARE_ANNOTATIONS else key: value for key, value in attrs.items()}


def operator(spelling: str) -> Op:
    try:
        return lookup(spelling)
    except Invalid as unknown:
        try:
            return lookup(f"_contrib_{spelling}")  # early detectors were built with operators of their own
        except Invalid:
            raise unknown from None


def is_setting(op: Op, key: str) -> bool:
    """Whether an attribute is for the operator. One that has no settings takes anything as an annotation."""
    return not key.startswith("__") and key != "subgraphs" and bool(op.attributes or op.open_attributes)


def settings(op: Op, attrs: dict[str, str], notes: Mapping[str, str], version: int) -> list[tuple[str, str, str]]:
    """Upgrade ``attrs`` in place. Returns the annotations that are meant for inputs: input, key and value."""
    moved = []
    for key in [key for key in attrs if key not in op.attributes and not key.startswith("__")]:
        if match := _FOR_AN_INPUT.fullmatch(key[:100]):
            moved.append((match[1], f"__{match[2]}__", attrs.pop(key)))
        elif key in notes:
            attrs[f"__{key}__"] = attrs.pop(key)
        elif (key, attrs[key]) in _NEUTRAL:
            del attrs[key]
    if version < 905 and op.name in ("argmax", "argmin") and attrs.get("axis") == "-1":
        del attrs["axis"]  # which meant all axes
    return moved


def omitted_states(op: Op, given: Mapping[str, Any], name: str, count: int) -> list[Entry]:
    """Before 0.9, auxiliary states were not listed as inputs."""
    if op.variadic and not op.input_names:
        return []
    call = bind(op, given)
    return [Entry(Variable(f"{name}_{call.input_names[i]}")) for i in sorted(call.mutated) if i >= count]


def annotate_inputs(node: Operation, moved: list[tuple[str, str, str]], version: int) -> None:
    variables = {key: entry.node for key, entry in zip(node.call.input_names, node.inputs) if entry.node.call is None}
    for name, key, value in moved:
        if name in variables:
            variables[name].attrs[key] = value
    if version < 904:
        for name in variables.keys() & node.call.op.initializers.keys():
            variables[name].attrs.setdefault("__init__", node.call.op.initializers[name])
