"""Graphs run node by node: the plain meaning that every compiled form must keep."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from torch import Tensor

from reglue.array import dispatch
from reglue.array.array import A, Array
from reglue.core.modes import state, switched
from reglue.graph.graph import Graph
from reglue.graph.inference import node_error
from reglue.graph.node import Entry, Operation
from reglue.ops.gradients import with_zero_gradients
from reglue.ops.registry import Run
from reglue.ops.rules import Spec

V = TypeVar("V")


def evaluate(graph: Graph, inputs: Sequence[V], step: Callable[[Operation, list[V]], Sequence[V]]) -> list[V]:
    """Give each variable its input, call ``step`` on each operator, and drop each value after its last use."""
    values = {Entry(variable): value for variable, value in zip(graph.variables, inputs, strict=True)}
    remaining = Counter(graph.uses)
    for node in graph.operators:
        results = step(node, [values[entry] for entry in node.inputs])
        values.update(zip(node.outputs, results))
        for entry in node.inputs:
            remaining[entry] -= 1
            if not remaining[entry]:
                del values[entry]
    return [values[head] for head in graph.heads]


def run_node(node: Operation, inputs: Sequence[Array], cls: type[A], view: bool = False) -> list[A]:
    """Run a node as the eager call that it stands for."""
    with switched(node=node, training=state.training if node.training is None else node.training):
        return dispatch.execute(node.call, inputs, cls, view)


def run_on_tensors(graph: Graph, inputs: Sequence[Tensor], run: Run) -> list[Tensor]:
    """Run a subgraph from inside a kernel."""

    def step(node: Operation, tensors: list[Tensor]) -> Sequence[Tensor]:
        call = node.call
        blocked = [tensors[position] for position in call.blocked if tensors[position].requires_grad]
        if blocked:
            tensors = [tensor.detach() if i in call.blocked else tensor for i, tensor in enumerate(tensors)]
        try:
            results = call.run(tensors, run if node.training is None else Run(run.ctx, node.training))
        except Exception as error:
            raise node_error(error, node, specs_of(tensors))  # noqa: B904
        if blocked and not call.op.detaches:
            return [
                with_zero_gradients(result, blocked) if result.is_floating_point() else result for result in results
            ]
        return results

    return evaluate(graph, inputs, step)


def specs_of(tensors: Sequence[Tensor]) -> list[Spec]:
    return [Spec(tuple(tensor.shape), tensor.dtype) for tensor in tensors]
