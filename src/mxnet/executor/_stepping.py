"""Runs a bound graph node by node, for a monitor to watch or to cross from device to device."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from mxnet.ndarray.ndarray import NDArray
from reglue.array import tape
from reglue.array.sparse import converted
from reglue.core.devices import Context
from reglue.core.modes import state, switched
from reglue.graph.graph import Graph
from reglue.graph.interpreter import evaluate, run_node
from reglue.graph.node import Node, Operation

_NUMBERED_INPUTS = ("Activation", "SoftmaxActivation")  # MXNet's monitors call their input input0


class Watcher:
    """Shows a callback each output and gradient, and with ``inputs`` each input too."""

    def __init__(self, callback: Callable[[bytes, NDArray], Any], inputs: bool) -> None:
        self._callback, self._inputs = callback, inputs

    def show(self, name: str, array: NDArray) -> None:
        with switched(recording=False):
            self._callback(name.encode(), converted(array, array._ctx))

    def before(self, node: Operation, arrays: list[NDArray]) -> list[NDArray]:
        watched = list(arrays)
        for position, (key, entry, array) in enumerate(zip(node.call.input_names, node.inputs, arrays)):
            key = f"input{position}" if node.op in _NUMBERED_INPUTS else key
            if self._inputs:
                if entry.node.call is None:
                    self.show(entry.name, array)
                self.show(f"{node.name}_{key}", array)
            if (
                state.recording
                and not array._is_sparse
                and array._data.is_floating_point()
                and position not in node.call.mutated
            ):
                watched[position] = self._with_hook(f"{node.name}_backward_{key}", array)
        return watched

    def _with_hook(self, name: str, array: NDArray) -> NDArray:
        """The same values, with a place of their own on the tape, where the gradient of this one use passes."""
        source, data, ctx = tape.tracked(array), array._data, array._ctx
        tensor = (data.detach().requires_grad_() if source is None else source).view_as(data)

        def show_gradient(gradient: torch.Tensor | None) -> None:
            dense = torch.zeros_like(data) if gradient is None else gradient.detach().to_dense().contiguous()
            self.show(name, NDArray._wrap(dense, ctx))

        tensor.register_hook(show_gradient)
        alias = NDArray._wrap(data, ctx)
        tape.put_on_tape(alias, tensor)
        return alias


def run(
    graph: Graph, inputs: Sequence[NDArray], place: Callable[[Node], Context], watcher: Watcher | None
) -> list[NDArray]:
    def step(node: Operation, arrays: list[NDArray]) -> list[NDArray]:
        ctx = place(node)
        arrays = [array if array._data.device == ctx.device else array.copyto(ctx) for array in arrays]
        with ctx:
            results = run_node(node, watcher.before(node, arrays) if watcher else arrays, NDArray)
        for entry, result in zip(node.outputs, results):
            if watcher:
                watcher.show(entry.name, result)
        return results

    return evaluate(graph, inputs, step)
