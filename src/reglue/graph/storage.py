"""The storage types in a graph, as they follow from those of its variables."""

from collections.abc import Mapping
from typing import NamedTuple

from reglue.core.errors import Invalid
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, node_error
from reglue.graph.node import Entry, Node
from reglue.ops.sparse import routes
from reglue.ops.sparse.routes import CSR, DENSE, ROWS

_BY_CODE = {"1": ROWS, "2": CSR}


class StorageTypes(NamedTuple):
    values: dict[Entry, str]
    gradients: dict[Node, str]  # of the variables


def declared(variable: Node) -> str:
    return _BY_CODE.get(variable.attrs.get("__storage_type__", ""), DENSE)


def infer_storage(graph: Graph, stypes: Mapping[Node, str], specs: Inference) -> StorageTypes:
    """A variable's gradient is row_sparse if every use gives it one."""
    values = {Entry(variable): stypes[variable] for variable in graph.variables}
    by_rows: dict[Entry, bool] = {}
    for node in graph.operators:
        call = node.call
        kinds, route = tuple(values[entry] for entry in node.inputs), None
        if call.makes_sparse or "sparse_grad" in call.values or any(kind != DENSE for kind in kinds):
            try:
                route = routes.find(call, kinds, [specs[entry].shape or () for entry in node.inputs])
            except Invalid as problem:
                raise node_error(problem, node, [specs[entry] for entry in node.inputs])  # noqa: B904
        values.update(dict.fromkeys(node.outputs, route.stype if route else DENSE))
        for position, entry in enumerate(node.inputs):
            if position not in call.blocked:
                by_rows[entry] = by_rows.get(entry, True) and route is not None and position in route.by_rows
    return StorageTypes(values, {node: ROWS if by_rows.get(Entry(node)) else DENSE for node in graph.variables})
