"""The default backend: one straight-line Python function over torch operators and regions."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Container, Mapping, Sequence
from types import CodeType
from typing import Any

from torch import Tensor

from reglue.core.errors import MXNetError
from reglue.core.report import show_shape
from reglue.core.source import EMITTED_FILE
from reglue.graph.graph import Graph
from reglue.graph.inference import Inference, node_error
from reglue.graph.interpreter import specs_of
from reglue.graph.node import Entry, Node, Operation
from reglue.ops.registry import Run
from reglue.passes.buffers import Destination


@functools.lru_cache(maxsize=64)
def _compiled(source: str) -> CodeType:
    return compile(source, EMITTED_FILE, "exec")


def define(source: str, name: str, scope: dict[str, Any]) -> Callable[..., Any]:
    """Return the function that ``source`` defines. It leaves its own globals, so that no cycle keeps them alive."""
    exec(_compiled(source), scope)
    return scope.pop(name)  # type: ignore[no-any-return]


class Emitted:
    """A graph as a function of its variables' tensors. Its text holds no name that a user or a file chose."""

    def __init__(
        self,
        graph: Graph,
        specs: Inference,
        run: Run,
        tracked: Container[Entry] = (),
        targets: Mapping[Node, Destination] | None = None,
        name: str = "plan",
    ) -> None:
        """``tracked`` are the entries that may require a gradient. ``targets`` say where some results go.

        A function named ``backward`` takes its variables in one list, which it empties, so that they can die early.
        """
        self.graph, self._specs, self.targets = graph, specs, targets or {}
        self._names = {Entry(variable): f"x{number}" for number, variable in enumerate(graph.variables)}
        variables, consumes = ", ".join(self._names.values()), name == "backward"
        self._lines = [f"def {name}({'values' if consumes else variables}):"]
        self._lines += [f"    {variables}, = values", "    values.clear()"] * consumes
        self._node_at: dict[int, Operation] = {}
        self._kernels: dict[str, Node] = {}
        self._scope: dict[str, Any] = {}
        remaining = Counter(graph.uses)
        for number, node in enumerate(graph.operators):
            self._emit(node, number, run, tracked)
            remaining.subtract(node.inputs)
            finished = [e for e in dict.fromkeys((*node.inputs, *node.outputs)) if remaining[e] <= 0]
            finished = [entry for entry in finished if consumes or entry.node.call]
            if finished:
                self._lines.append(f"    del {', '.join(self._names[entry] for entry in finished)}")
        self._lines.append(f"    return [{', '.join(self._names[head] for head in graph.heads)}]")
        self._fast: Callable[..., Any] | None = None
        self._function: Callable[..., list[Tensor]] = define("\n".join(self._lines), name, self._scope)

    def _emit(self, node: Operation, number: int, run: Run, tracked: Container[Entry]) -> None:
        call = node.call
        inputs = tuple(self._specs[entry] for entry in node.inputs)
        run = run if node.training is None else Run(run.ctx, node.training)
        arguments = [
            self._names[entry] + (".detach()" if position in call.blocked and entry in tracked else "")
            for position, entry in enumerate(node.inputs)
        ]
        results = [f"v{number}" + (f"_{index}" if index else "") for index in range(call.output_count)]
        self._names.update(zip(node.outputs, results))
        name = f"{re.sub(r'[^0-9a-z_]', '', call.op.title.lower()).strip('_')}_{number}"
        targets = ", ".join(results)
        if (target := self.targets.get(node)) is not None:
            if target.in_place:
                name += "_in_place"
                self._scope[name] = call.op.in_place
                arguments.insert(0, arguments.pop(node.inputs.index(target.entry)))
            else:
                assert call.op.into is not None
                self._scope[name] = call.op.into(call.attrs, inputs)
                arguments.append(f"out={self._names[target.entry]}")
        elif all(spec.is_known for spec in inputs):
            kernel = call.prepare(inputs).kernel
            self._scope[name] = functools.partial(kernel, run=run) if call.op.needs_run else kernel
            if len(results) == 1 and (call.op.splits or node.subgraphs):
                self._scope[name] = _first(self._scope[name])
        else:  # a shape depends on values, so the checks wait for the run
            self._scope[name] = lambda *tensors: call.run(tensors, run)
            targets += "," * (len(results) == 1)
        self._lines.append(f"    {targets} = {name}({', '.join(arguments)})")
        self._node_at[len(self._lines)] = self._kernels[name] = node

    def speed_up(self, compile: Callable[[Any, dict[str, Node]], Callable[..., Any]]) -> None:
        self._fast = compile(self._function, self._kernels)

    def __call__(self, tensors: Sequence[Tensor]) -> list[Tensor]:
        try:
            return (self._fast or self._function)(*tensors)
        except Exception as error:
            if self._fast is None:
                raise self._traced_back(error)  # noqa: B904
            failure = error
        try:
            self._function(*tensors)  # if an operator is at fault, this names it
        except Exception as error:
            raise self._traced_back(error)  # noqa: B904
        raise failure

    def _traced_back(self, error: Exception) -> Exception:
        link = error.__traceback__
        while link is not None and link.tb_frame.f_code is not self._function.__code__:
            link = link.tb_next
        if link is None or isinstance(error, MXNetError):
            return error
        node, values = self._node_at[link.tb_lineno], link.tb_frame.f_locals
        return node_error(error, node, specs_of([values[self._names[entry]] for entry in node.inputs]))

    @property
    def source(self) -> str:
        """The code, with the shape of each result beside it."""
        lines = list(self._lines)
        for number, node in self._node_at.items():
            shapes = [show_shape(self._specs[entry].shape) for entry in node.outputs]
            lines[number - 1] += f"  # {', '.join(shapes) if len(set(shapes)) > 1 else shapes[0]}"
        for name, each in self._kernels.items():
            if code := getattr(each.values, "code", None):  # a step has source of its own
                lines += [f"# {name}", code.source]
        if note := getattr(self._fast, "note", None):
            lines.insert(0, f"# {note}")
        return "\n".join(lines)


def _first(kernel: Callable[..., Any]) -> Callable[..., Tensor]:
    def run(*tensors: Tensor) -> Tensor:
        result = kernel(*tensors)
        return result if isinstance(result, Tensor) else result[0]

    return run
