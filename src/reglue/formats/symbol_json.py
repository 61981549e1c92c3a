"""Graph files: ``-symbol.json``."""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from reglue.core.collector import uncollected
from reglue.core.errors import Invalid
from reglue.core.modes import state
from reglue.core.source import Origin
from reglue.formats import fused, text, upgrades
from reglue.formats.files import Malformed, parsing
from reglue.formats.stand_ins import stand_in
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node, Operation, Variable, declared_spec
from reglue.ops.call import MAX_OUTPUTS, bind

_VERSION = 10901
MAX_NESTING = 32
_COUNTS = ("num_args", "num_arrays", "num_outputs", "num_tensors", "num_weights")


@uncollected
def dumps(graph: Graph) -> str:
    attrs = {"mxnet_version": ["int", _VERSION], **({"is_np_shape": ["int", 1]} if state.np_shape else {})}
    return json.dumps({**_encode(graph), "attrs": attrs}, indent=2)


def _spelling(node: Node, key: str) -> str:
    """A reader takes a plain key for a setting of the operator, and refuses one that the operator does not have."""
    op = node.call and node.call.op
    is_note = op and upgrades.is_setting(op, key) and not op.open_attributes and key not in op.attributes
    return f"__{key}__" if is_note else key


def _encode(graph: Graph) -> dict[str, Any]:
    graph = Graph.of(graph.heads)  # MXNet numbers the inputs of a graph in this order
    number = {node: index for index, node in enumerate(graph.nodes)}

    def entry(each: Entry) -> list[int]:
        return [number[each.node], each.output, int(each.node in graph.auxiliary)]

    nodes = []
    for node in graph.nodes:
        fields: dict[str, Any] = {"op": node.op, "name": node.name}
        attrs = {_spelling(node, key): value for key, value in node.attrs.items()}
        if node.call and "num_args" in node.call.values:
            attrs.setdefault("num_args", str(node.values.num_args))
        if attrs:
            fields["attrs"] = dict(sorted(attrs.items()))
        fields["inputs"] = [entry(each) for each in node.inputs]
        if node.subgraphs:
            fields["subgraphs"] = [_encode(subgraph) for subgraph in node.subgraphs]
        nodes.append(fields)
    return {
        "nodes": nodes,
        "arg_nodes": [number[node] for node in graph.variables],
        "node_row_ptr": [0, *itertools.accumulate(len(node.outputs) for node in graph.nodes)],
        "heads": [entry(head) for head in graph.heads],
    }


@uncollected
def loads(content: str | bytes, source: str | None = None, stand_ins: bool = False) -> Graph:
    """Read a graph of any age. ``source`` names the file, in errors now and in those of its nodes later.

    With ``stand_ins``, an operator that is not registered is no error.
    """
    raw = content.encode(errors="replace") if isinstance(content, str) else content
    with parsing(source or "the symbol JSON", raw, "JSON"):
        try:
            fields = json.loads(text.decode(raw).strip(), strict=False)
        except RecursionError:
            raise Malformed(
                f"it nests too deeply. Subgraphs may nest {MAX_NESTING} deep, and attributes are flat"
            ) from None
        except ValueError as error:
            raise Malformed(f"it is cut short or not JSON ({error})") from None
        graph = _Decoder(_version(fields), Origin(file=source), stand_ins).graph(fields, 0)
    if state.np_shape and "is_np_shape" not in (fields.get("attrs") or ()):  # then its unknown sizes are 0, not -1
        for variable in graph.variables:
            if "__shape__" in variable.attrs:
                variable.attrs["__shape__"] = str(declared_spec(variable, np_shape=False).shape)
    return graph


def _version(fields: Any) -> int:
    match fields:
        case {"attrs": {"mxnet_version": [_, int(version)]}}:
            return version
    return 800


def _list(fields: Any, key: str) -> list[Any]:
    if not isinstance(fields, dict) or not isinstance(found := fields.get(key), list):
        raise Malformed(f"it is JSON, but not an MXNet graph: there is no list of {key}")
    return found


def _strings(fields: dict[str, Any], key: str) -> dict[str, str]:
    attrs = fields.get(key, {})
    if not isinstance(attrs, dict) or any(isinstance(value, dict | list) for value in attrs.values()):
        raise Malformed(f"its {key} must be strings by name")
    return {name: str(value) for name, value in attrs.items()}


def _entry(item: Any, outputs: Sequence[Sequence[Entry]]) -> Entry:
    match item:
        case [int(node), int(output), *_] if 0 <= node < len(outputs) and 0 <= output < len(outputs[node]):
            return outputs[node][output]
    raise Malformed(f"{item!r:.80} is not an output of an earlier node")


def _outputs_in_use(fields: Any) -> dict[int, int]:
    """For each node, how many outputs it must have."""
    counts: dict[int, int] = {}
    taken = (each.get("inputs") for each in _list(fields, "nodes") if isinstance(each, dict))
    for items in (*taken, _list(fields, "heads")):
        for item in items if isinstance(items, list) else ():
            match item:
                case [int(node), int(output), *_]:
                    counts[node] = max(counts.get(node, 1), output + 1)
    return counts


def _is_registered(spelling: str, attrs: dict[str, str]) -> bool:
    try:
        if (op := upgrades.operator(spelling)).name == "Custom":
            bind(op, {key: value for key, value in attrs.items() if upgrades.is_setting(op, key)})
    except Invalid:
        return False
    return True


class _Decoder:
    def __init__(self, version: int, origin: Origin, stand_ins: bool) -> None:
        self._version, self._origin, self._stand_ins = version, origin, stand_ins
        self._outputs_left = MAX_OUTPUTS

    def graph(self, fields: Any, depth: int) -> Graph:
        if depth > MAX_NESTING:
            raise Malformed(f"subgraphs nest more than {MAX_NESTING} deep")
        outputs: list[Sequence[Entry]] = []
        counts = _outputs_in_use(fields) if self._stand_ins else {}
        for each in _list(fields, "nodes"):
            if not (isinstance(each, dict) and isinstance(each.get("op"), str) and isinstance(each.get("name"), str)):
                raise Malformed(f"node {len(outputs)} lacks an op or a name")
            try:
                outputs.append(self._node(each, outputs, depth, counts.get(len(outputs), 1)))
            except Exception as error:  # an operator's own code may trip over any attribute
                raise Malformed(f"in node {each['name']!r:.100} ({each['op']:.100}), {error}") from None
        if not (heads := [_entry(head, outputs) for head in _list(fields, "heads")]):
            raise Malformed("the graph has no outputs")
        return Graph.of(heads)

    def _count(self, outputs: int) -> None:
        self._outputs_left -= outputs
        if self._outputs_left < 0:
            raise Malformed(f"the graph passes the limit of {MAX_OUTPUTS} outputs")

    def _node(
        self, fields: dict[str, Any], outputs: Sequence[Sequence[Entry]], depth: int, used: int
    ) -> Sequence[Entry]:
        name, spelling = fields["name"], fields["op"]
        notes = _strings(fields, "attr")
        attrs = upgrades.with_underscores({**_strings(fields, "param"), **notes, **_strings(fields, "attrs")})
        inputs = [_entry(item, outputs) for item in _list(fields, "inputs")]
        if spelling == "null":
            return [Entry(Variable(name, attrs, self._origin))]
        subgraphs = tuple(self.graph(each, depth + 1) for each in fields.get("subgraphs", ()))
        if fused.is_fused(spelling):
            return fused.expand(name, attrs, inputs, subgraphs, self._origin)
        if self._stand_ins and not _is_registered(spelling, attrs):
            self._count(used)
            return stand_in(spelling, name, inputs, attrs, used, self._origin).outputs
        op = upgrades.operator(spelling)
        moved = upgrades.settings(op, attrs, notes if "param" in fields else {}, self._version)
        given: dict[str, Any] = {key: value for key, value in attrs.items() if upgrades.is_setting(op, key)}
        for key in _COUNTS:
            if key in given and key in op.attributes and not float(given[key]) <= MAX_OUTPUTS:
                raise Malformed(f"{key} is {given[key]:.40}, and the limit is {MAX_OUTPUTS}")
        if subgraphs:
            given["subgraphs"] = subgraphs
        elif "subgraphs" in op.attributes:
            raise Malformed("the subgraphs are missing")
        if self._version < 900:
            inputs += upgrades.omitted_states(op, given, name, len(inputs))
        call = bind(op, given, len(inputs))
        self._count(call.output_count)
        node = Operation(call, name, inputs, attrs, self._origin)
        upgrades.annotate_inputs(node, moved, self._version)
        return fused.without_requantize(node).outputs
