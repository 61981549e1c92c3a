"""``infer_shape`` and ``infer_type``, in the terms of the public API."""

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reglue.core import dtypes
from reglue.core.errors import MXNetError, MXNetTypeError, MXNetValueError, suggestion
from reglue.core.modes import state
from reglue.graph.graph import Graph
from reglue.graph.inference import infer
from reglue.graph.node import Entry, Node, open_shape
from reglue.ops.rules import Spec, is_known


def _by_variable(graph: Graph, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[Node, Any]:
    if args and kwargs:
        raise MXNetValueError("Give what is known either by position or by name, not both.")
    names = {variable.name for variable in graph.variables}
    for name in kwargs:
        if name not in names:
            raise MXNetError(f"The symbol has no input {name!r}.{suggestion(name, names)} It has {sorted(names)}.")
    given = dict(zip(graph.split_variables()[0], args)) | {v: kwargs.get(v.name) for v in graph.variables if kwargs}
    return {variable: value for variable, value in given.items() if value is not None}


def _report(
    graph: Graph,
    found: Callable[[Entry], Any],
    complete: Callable[[Any], bool],
    show: Callable[[Any], Any],
    partial: bool,
) -> Any:
    arguments, auxiliary = graph.split_variables()
    groups = [[v.outputs[0] for v in arguments], graph.heads, [v.outputs[0] for v in auxiliary]]
    values = [list(map(found, group)) for group in groups]
    if not partial and not all(map(complete, set().union(*values))):
        unknown = [entry.name for group in groups for entry in group if not complete(found(entry))]
        listed = ", ".join(unknown[:10]) + (", ..." if len(unknown) > 10 else "")
        warnings.warn(f"Too little is known to infer {listed}. Give more inputs.", stacklevel=5)
        return None, None, None
    return tuple(list(map(show, group)) for group in values)


def infer_shapes(graph: Graph, args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool) -> Any:
    given = {}
    for variable, shape in _by_variable(graph, args, kwargs).items():
        if not isinstance(shape, tuple | list):
            raise MXNetTypeError(f"The shape of {variable.name} must be a tuple, but it is {shape!r}.")
        given[variable] = Spec(open_shape(shape, state.np_shape))
    if state.trace is not None and not given:  # use the traced shapes, which adds a guard on them
        given = {node: Spec(state.trace.read_shape(value)) for node, value in state.trace.values_among(graph.variables)}
    specs = infer(graph, given, dtypes=False)

    @functools.cache
    def show(shape: Any) -> Any:
        return shape if state.np_shape else tuple(max(size, 0) for size in shape or ())

    return _report(graph, lambda entry: specs[entry].shape, is_known, show, partial)


def infer_dtypes(graph: Graph, args: Sequence[Any], kwargs: Mapping[str, Any], partial: bool) -> Any:
    given = {v: Spec(dtype=dtypes.as_torch(dtype)) for v, dtype in _by_variable(graph, args, kwargs).items()}
    if state.trace is not None and not given:
        given = {v: Spec(dtype=state.trace.read_dtype(value)) for v, value in state.trace.values_among(graph.variables)}
    specs = infer(graph, given, shapes=False)
    return _report(graph, lambda entry: specs[entry].dtype, bool, dtypes.TO_NUMPY.get, partial)
