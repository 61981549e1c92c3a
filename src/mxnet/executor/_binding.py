"""Finds or makes the arrays that an executor is bound to."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mxnet.ndarray.ndarray import NDArray
from reglue.array import sparse
from reglue.array.array import join
from reglue.core import dtypes
from reglue.core.checks import one_of
from reglue.core.devices import Context
from reglue.core.errors import MXNetError, MXNetTypeError, MXNetValueError, suggestion
from reglue.core.modes import state
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer_with_float32
from reglue.graph.node import Entry, Node, open_shape
from reglue.ops.rules import Spec, is_known


def zeros(spec: Spec, ctx: Context, stype: str = "default") -> NDArray:
    return sparse.zeros(stype, spec.shape or (), spec.dtype or torch.float32, ctx)  # type: ignore[no-any-return]


def within(array: NDArray | None, spec: Spec, ctx: Context, stype: str = "default") -> NDArray:
    """Return the start of ``array``, in the shape of ``spec``. If there is no room there, return new zeros."""
    size = math.prod(spec.shape or ())
    if stype != "default" or (array is not None and array._is_sparse):
        fits = array is not None and (array.stype, array.shape, array._data.dtype) == (stype, *spec)
        return array if array is not None and fits else zeros(spec, ctx, stype)
    if array is None or array._data.numel() < size or array._data.dtype is not spec.dtype:
        return zeros(spec, ctx)
    if array._data.shape == spec.shape:
        return array
    view = array._wrap(array._data.view(-1)[:size].view(spec.shape or ()), array._ctx)
    join(array, view)
    return view


def in_order(what: str, given: Any, nodes: Sequence[Node], default: Any = ...) -> list[Any]:
    """Return one item for each variable, from a list or a dict by name."""
    names = [node.name for node in nodes]
    if isinstance(given, Mapping):
        if default is ... and (missing := [name for name in names if name not in given]):
            raise MXNetValueError(
                f"{what} lacks {', '.join(missing)}.{suggestion(missing[0], set(given) - set(names))}"
            )
        return [given.get(name, default) for name in names]
    if not isinstance(given, list | tuple):
        raise MXNetTypeError(f"{what} must be a list or a dict, but it is a {type(given).__name__}.")
    if len(given) != len(names):
        raise MXNetValueError(f"{what} has {len(given)} items, but there must be one for each of {names}.")
    return list(given)


def arrays_in_order(what: str, given: Any, nodes: Sequence[Node], default: Any = ...) -> list[Any]:
    arrays = in_order(what, given, nodes, default)
    for node, array in zip(nodes, arrays):
        if not isinstance(array, NDArray) and array is not default:
            raise MXNetTypeError(f"{what} must hold NDArrays, but {node.name} is a {type(array).__name__}.")
    return arrays


def requests(grad_req: Any, arguments: Sequence[Node]) -> list[str]:
    chosen = (
        [grad_req] * len(arguments) if isinstance(grad_req, str) else in_order("grad_req", grad_req, arguments, "null")
    )
    for request in set(chosen):
        one_of("grad_req", request, ("write", "add", "null"))
    return chosen


def placement(graph: Graph, ctx: Context, group2ctx: Mapping[str, Context] | None) -> dict[Node, Context]:
    """Each node goes with its ``ctx_group``, else with its first input that has a place, else with its user."""
    places: dict[Node, Context] = {}
    for node in graph.nodes if group2ctx else ():
        inherited = next((places[entry.node] for entry in node.inputs if entry.node in places), None)
        if place := (group2ctx or {}).get(node.attrs.get("__ctx_group__", ""), inherited):
            places[node] = place
    for node in reversed(graph.nodes):
        for entry in node.inputs if node in places else ():
            places.setdefault(entry.node, places[node])
    return {node: places.get(node, ctx) for node in graph.nodes}


def infer_for_binding(graph: Graph, shapes: Mapping[str, Any], types: Mapping[str, Any]) -> Inference:
    """Infer every variable's shape and dtype. One whose dtype nothing decides is float32."""
    given = {
        node: Spec(
            open_shape(shapes.get(node.name), state.np_shape),
            None if types.get(node.name) is None else dtypes.as_torch(types[node.name]),
        )
        for node in graph.variables
    }
    specs = infer_with_float32(graph, given)
    if unknown := [node.name for node in graph.variables if not is_known(specs[Entry(node)].shape)]:
        raise MXNetError(f"The shapes {dict(shapes)} are not enough to infer those of {', '.join(unknown[:20])}.")
    return specs
