"""A symbol bound to arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from mxnet.ndarray._custom import keeping_operators
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol._inference import split_variables
from mxnet.symbol.symbol import Symbol
from reglue.array import tape
from reglue.compile.program import Program
from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.errors import MXNetError, MXNetValueError, entry_point
from reglue.core.modes import state, switched
from reglue.core.storage import writable
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, infer
from reglue.graph.node import Entry, Node, open_shape
from reglue.ops.rules import Spec, is_known

__all__ = ["Executor"]


class Executor:
    """Runs a graph forwards and backwards on arrays that stay bound to it. ``Symbol.bind`` makes one."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Context,
        arg_arrays: list[NDArray],
        grad_arrays: list[NDArray | None],
        grad_req: list[str],
        aux_arrays: list[NDArray],
    ) -> None:
        self._symbol, self._ctx, self._grad_req = symbol, ctx, grad_req
        self.arg_arrays, self.grad_arrays, self.aux_arrays = arg_arrays, grad_arrays, aux_arrays
        graph = symbol._graph
        self._program = Program(keeping_operators(graph))
        arguments, auxiliary = split_variables(graph)
        self.arg_dict = {node.name: array for node, array in zip(arguments, arg_arrays)}
        self.grad_dict = {node.name: array for node, array in zip(arguments, grad_arrays)}
        self.aux_dict = {node.name: array for node, array in zip(auxiliary, aux_arrays)}
        # The tape goes through aliases, so that the caller's own arrays do not become variables.
        bound = dict(zip(auxiliary, aux_arrays))
        for node, array, gradient, request in zip(arguments, arg_arrays, grad_arrays, grad_req):
            bound[node] = array._alias(type(array))
            tape.mark_variable(bound[node], gradient, request)
        self._inputs = [bound[node] for node in graph.variables]
        self._differentiable = any(array._leaf for array in self._inputs)
        specs = infer(graph, self._program.setting(self._inputs, ctx).inputs)
        self.outputs = [_zeros(specs[head] if specs[head].is_known else Spec((0,)), ctx) for head in graph.heads]
        self._heads: list[NDArray] | None = None

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        return dict(zip(self._symbol.list_outputs(), self.outputs))

    def _run(self, training: bool, recording: bool) -> list[NDArray]:
        with switched(recording=recording, training=training):
            return self._program(self._inputs, self._ctx, [NDArray] * len(self.outputs))

    @entry_point
    def forward(self, is_train: bool = False, **kwargs: Any) -> list[NDArray]:
        """Copy the keywords into the arguments of those names, and compute ``outputs``."""
        for name, value in kwargs.items():
            if name not in self.arg_dict:
                raise MXNetValueError(f"There is no argument {name!r}. The arguments are {list(self.arg_dict)}.")
            if tuple(value.shape) != self.arg_dict[name].shape:
                raise MXNetValueError(f"{name} was bound with shape {self.arg_dict[name].shape}, not {value.shape}.")
            self.arg_dict[name][:] = value
        recording = bool(is_train) and self._differentiable
        self._heads = None
        results = self._run(bool(is_train), recording)
        self._heads = results if recording else None
        for output, result in zip(self.outputs, results):
            if output._data.shape == result._data.shape:
                writable(output._data).copy_(result._data)
            else:  # its shape depends on values
                output._data = result._data.clone()
        return self.outputs

    @entry_point
    def backward(self, out_grads: Any = None, is_train: bool = True) -> None:
        """Compute the gradients of the last forward, weighted by ``out_grads``."""
        if not self._differentiable:
            return
        if isinstance(out_grads, dict):
            out_grads = [out_grads[name] for name in self._symbol.list_outputs()]
        given = [out_grads] if isinstance(out_grads, NDArray) else list(out_grads or ())
        heads = self._heads or self._run(training=False, recording=True)
        pairs = [(head, g) for head, g in zip(heads, given + [None] * len(heads)) if head._tape is not None]
        if pairs:
            tape.backward(*zip(*pairs), retain_graph=True, train_mode=is_train)  # type: ignore[misc]


def _zeros(spec: Spec, ctx: Context) -> NDArray:
    return NDArray._wrap(torch.zeros(spec.shape or (), dtype=spec.dtype, device=ctx.device), ctx)


def _in_order(what: str, given: Any, nodes: Sequence[Node], default: Any = ...) -> list[Any]:
    """Return one item for each variable, from a list or a dict by name."""
    names = [node.name for node in nodes]
    if isinstance(given, Mapping):
        if default is ... and (missing := [name for name in names if name not in given]):
            raise MXNetValueError(f"{what} lacks {', '.join(missing)}.")
        return [given.get(name, default) for name in names]
    if len(given) != len(names):
        raise MXNetValueError(f"{what} has {len(given)} items, but there must be one for each of {names}.")
    return list(given)


def _requests(grad_req: Any, arguments: Sequence[Node]) -> list[str]:
    return (
        [grad_req] * len(arguments) if isinstance(grad_req, str) else _in_order("grad_req", grad_req, arguments, "null")
    )


def bind(
    symbol: Symbol,
    ctx: Context,
    args: Any,
    args_grad: Any,
    grad_req: Any,
    aux_states: Any,
    group2ctx: Any,
    shared_exec: Any,
) -> Executor:
    arguments, auxiliary = split_variables(symbol._graph)
    return Executor(
        symbol,
        ctx,
        _in_order("args", args, arguments),
        _in_order("args_grad", args_grad or {}, arguments, None),
        _requests(grad_req, arguments),
        _in_order("aux_states", aux_states or {}, auxiliary),
    )


def infer_for_binding(graph: Graph, shapes: Mapping[str, Any], types: Mapping[str, Any]) -> Inference:
    """Infer every variable's shape and dtype. One whose dtype nothing decides is float32."""
    given = {
        node: Spec(
            open_shape(shapes.get(node.name), state.np_shape),
            dtypes.as_torch(types[node.name]) if node.name in types else None,
        )
        for node in graph.variables
    }
    specs = infer(graph, given)
    for node in graph.variables:
        if (spec := specs[Entry(node)]).dtype is None:
            specs.learn(Entry(node), Spec(spec.shape, torch.float32))
            specs.settle()
    if unknown := [node.name for node in graph.variables if not is_known(specs[Entry(node)].shape)]:
        raise MXNetError(f"The shapes {dict(shapes)} are not enough to infer those of {', '.join(unknown)}.")
    return specs


def simple_bind(
    symbol: Symbol,
    ctx: Context,
    grad_req: Any,
    type_dict: Any,
    stype_dict: Any,
    group2ctx: Any,
    shared_arg_names: Any,
    shared_exec: Any,
    shared_buffer: Any,
    shapes: Mapping[str, Any],
) -> Executor:
    graph = symbol._graph
    specs = infer_for_binding(graph, shapes, type_dict or {})
    arguments, auxiliary = split_variables(graph)
    requests = _requests(grad_req, arguments)
    return Executor(
        symbol,
        ctx,
        [_zeros(specs[Entry(node)], ctx) for node in arguments],
        [None if request == "null" else _zeros(specs[Entry(node)], ctx) for node, request in zip(arguments, requests)],
        requests,
        [_zeros(specs[Entry(node)], ctx) for node in auxiliary],
    )
