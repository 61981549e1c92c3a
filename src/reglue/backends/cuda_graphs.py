"""Replays all the kernel launches of a plan as one CUDA graph, for calls that are not recorded."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.backends.registry import Backend, register
from reglue.core.forking import new_lock
from reglue.core.modes import state
from reglue.graph.effects import effects_of
from reglue.graph.node import Node

Function = Callable[..., Sequence[Tensor]]


def objection(node: Node, training: bool) -> str | None:
    return next(iter(effects_of(node, training)), None)


def capture(function: Function, inputs: Sequence[Tensor]) -> tuple[Callable[[], None], Sequence[Tensor]]:
    """Return a function that does the work again on the memory of ``inputs``, and the tensors that it fills."""
    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream(inputs[0].device)  # torch's capture stream is on the first GPU that used it
    with torch.cuda.device(inputs[0].device), torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        outputs = function(*inputs)
    return graph.replay, outputs


def is_on_gpu(tensors: Sequence[Tensor]) -> bool:
    return bool(tensors) and all(tensor.is_cuda for tensor in tensors)


class Replayer:
    """An input that keeps its address, as a weight does, is read where it is. The others are copied in."""

    def __init__(self, function: Function, kernels: dict[str, Node]) -> None:
        self._function, self._lock = function, new_lock()
        reasons = (
            f"{node.name} ({node.op}) {why}" for node in kernels.values() if (why := objection(node, state.training))
        )
        self._refusal = next(reasons, None)
        self._inputs: list[Tensor] = []
        self._copied: set[int] = set()
        self._captured: tuple[Callable[[], None], Sequence[Tensor]] | None = None

    @property
    def note(self) -> str:
        if self._refusal:
            return f"no CUDA graph: {self._refusal}"
        return "replayed as a CUDA graph" if self._captured else "no CUDA graph yet: one is made on the second run"

    def __call__(self, *tensors: Tensor) -> Any:
        if self._refusal is None and not is_on_gpu(tensors):
            self._refusal = "the arrays are not on a GPU"
        if self._refusal is None and any(tensor.requires_grad for tensor in tensors):
            self._refusal = "the call is recorded for autograd"
        if self._refusal is None:
            with self._lock:
                if self._inputs and (outputs := self._replay(tensors)) is not None:
                    return outputs
                self._inputs = [] if self._refusal else list(tensors)  # this run lets the kernels load and tune
        return self._function(*tensors)

    def _replay(self, tensors: Sequence[Tensor]) -> list[Tensor] | None:
        for position, (tensor, held) in enumerate(zip(tensors, self._inputs)):
            if position in self._copied:
                held.copy_(tensor)
            elif tensor.data_ptr() != held.data_ptr():
                self._copied.add(position)
                self._inputs[position], self._captured = tensor.clone(), None
        if self._captured is None:
            try:
                self._captured = capture(self._function, self._inputs)
            except RuntimeError as error:  # a kernel that waits for the host cannot be captured
                self._refusal = f"the capture failed: {str(error).splitlines()[0]}"
                return None
        replay, outputs = self._captured
        replay()
        return [output.clone() for output in outputs]


register(Backend("cuda_graphs", compile=Replayer))
