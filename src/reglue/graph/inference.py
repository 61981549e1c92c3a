"""Shapes and dtypes, inferred forwards and backwards until nothing more can be learned."""

import heapq
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from reglue.core.errors import Invalid, MXNetError
from reglue.core.modes import state
from reglue.core.report import OperandInfo, operator_error
from reglue.graph.graph import Graph
from reglue.graph.node import Entry, Node, Operation, declared_spec
from reglue.ops.call import Call
from reglue.ops.rules import Shapes, Slots, Spec, is_known

UNKNOWN = Spec()


class Inference:
    """What is known of the entries of some nodes. Nodes and facts can be added at any time."""

    def __init__(self, shapes: bool = True, dtypes: bool = True) -> None:
        self._shapes, self._dtypes = shapes, dtypes
        self._zero_is_unknown = not state.np_shape
        self._specs: dict[Entry, Spec] = {}
        self._users: dict[Entry, list[Operation]] = {}
        self._order: dict[Node, int] = {}
        self._queue: list[tuple[int, Operation]] = []
        self._queued: set[Node] = set()
        # Nodes that follow from one whose shape depends on values. They are checked when they run.
        self._dynamic: set[Node] = set()

    def __getitem__(self, entry: Entry) -> Spec:
        return self._specs.get(entry, UNKNOWN)

    def add(self, node: Node) -> None:
        if isinstance(node, Operation):
            self._order[node] = len(self._order)
            for entry in node.inputs:
                self._users.setdefault(entry, []).append(node)
            self._wake(node)

    def run_forwards(self, graph: Graph, given: Mapping[Node, Spec], assumes_float32: bool = False) -> bool:
        """Take the quick way, if each node's outputs and new variables follow from what comes before. They mostly do.

        With ``assumes_float32`` it succeeds only if every variable can be float32.
        """
        specs: dict[Any, Spec] = {}
        solved: dict[Any, Any] = {}
        for node in graph.variables:
            spec = _starting_spec(node, given)
            specs[node, 0] = Spec(spec.shape, spec.dtype or torch.float32) if assumes_float32 else spec
        for node in graph.operators:
            key = node.call, tuple([specs[entry] for entry in node.inputs])
            found = solved.get(key) or solved.setdefault(key, self._solve(*key))
            if found is None:
                return False
            if (inputs := found[0]) is not None:
                if len(set(node.inputs)) < len(inputs):
                    return False
                specs.update(zip(node.inputs, inputs))
            for index, spec in enumerate(found[1]):
                specs[node, index] = spec
        if assumes_float32 and any(spec.dtype is not torch.float32 for spec in specs.values()):
            return False
        self._specs = specs
        return True

    def _is_complete(self, spec: Spec) -> bool:
        return (not self._shapes or is_known(spec.shape)) and (not self._dtypes or spec.dtype is not None)

    def _solve(self, call: Call, inputs: Sequence[Spec]) -> tuple[Sequence[Spec] | None, Sequence[Spec]] | None:
        """Return the inputs, if the rules add to them, and the outputs. None leaves the node to the slow way."""
        if call.op.dynamic:
            return None
        learned: list[Spec] | None = None
        outputs: Sequence[Spec]
        try:
            if all(spec.is_known for spec in inputs) and self._shapes and self._dtypes:
                outputs = call.output_specs(tuple(inputs))
            else:
                shapes, types = [spec.shape for spec in inputs], [spec.dtype for spec in inputs]
                output_shapes: list[Any] = [None] * call.output_count
                output_types: list[Any] = [None] * call.output_count
                if self._shapes:
                    call.infer_shapes(shapes, output_shapes, self._zero_is_unknown)
                if self._dtypes:
                    call.infer_dtypes(types, output_types)
                learned, outputs = list(map(Spec, shapes, types)), list(map(Spec, output_shapes, output_types))
                if not all(map(self._is_complete, learned)):
                    return None
                outputs = self._from_complete_inputs(call, tuple(learned)) or outputs
        except Exception:  # the slow way explains it
            return None
        is_open = call.op.sized_by_use and not all(spec.shape and all(spec.shape) for spec in outputs)
        return None if is_open or not all(map(self._is_complete, outputs)) else (learned, outputs)

    def learn(self, entry: Entry, spec: Spec, source: Node | None = None) -> None:
        if spec != self[entry]:
            self._specs[entry] = spec
            for node in (entry.node, *self._users.get(entry, ())):
                if node is not source and isinstance(node, Operation) and node in self._order:
                    self._wake(node)

    def _wake(self, node: Operation) -> None:
        if node not in self._queued:
            self._queued.add(node)
            heapq.heappush(self._queue, (self._order[node], node))

    def settle(self) -> "Inference":
        # Earliest first, so that an error is found at the node where eager code would have stopped.
        while self._queue:
            node = heapq.heappop(self._queue)[1]
            self._queued.remove(node)
            try:
                self._visit(node)
            except Exception as error:
                raise node_error(error, node, [self[entry] for entry in node.inputs])  # noqa: B904
        return self

    def _visit(self, node: Operation) -> None:
        call = node.call
        outputs = node.outputs
        inputs = tuple([self[entry] for entry in node.inputs])
        shapes: list[Any] = [self[entry].shape for entry in outputs]
        types: list[Any] = [self[entry].dtype for entry in outputs]
        input_shapes, input_types = [spec.shape for spec in inputs], [spec.dtype for spec in inputs]
        found = self._from_complete_inputs(call, inputs)
        # With all its inputs known, an output can be unknown only because values decide it.
        if call.op.dynamic or (found and not all(is_known(spec.shape) for spec in found)):
            self._dynamic.add(node)
        if self._dynamic and any(e.node in self._dynamic and not is_known(self[e].shape) for e in node.inputs):
            self._dynamic.add(node)
        for index, spec in enumerate(found or ()):
            Shapes((), [], shapes).unify_output(index, spec.shape)
            Slots((), [], types).unify_output(index, spec.dtype)
        if not found:
            if self._shapes:
                self._apply_shape_rule(node, input_shapes, shapes)
            if self._dtypes:
                call.infer_dtypes(input_types, types)
            for entry, shape, dtype in zip(node.inputs, input_shapes, input_types):
                known = self[entry]  # an entry may be two of the inputs
                if entry.node in self._dynamic:
                    shape = None
                self.learn(entry, Spec(Shapes.merge(known.shape, shape), known.dtype or dtype))
        for entry, shape, dtype in zip(outputs, shapes, types):
            self.learn(entry, Spec(shape, dtype), source=node)

    def _apply_shape_rule(self, node: Operation, inputs: list[Any], outputs: list[Any]) -> None:
        if node in self._dynamic and node.call.op.name.startswith("_python_"):
            return  # it would take the unknown operand to have the shape of the other
        node.call.infer_shapes(inputs, outputs, self._zero_is_unknown)

    def _from_complete_inputs(self, call: Call, inputs: tuple[Spec, ...]) -> Sequence[Spec] | None:
        if not (self._shapes and all(is_known(spec.shape) for spec in inputs)) or call.op.sized_by_use:
            return None
        if self._dtypes and all(spec.dtype for spec in inputs):
            return call.output_specs(inputs)
        if call.op.shape is None and not self._dtypes:
            guessed = tuple(Spec(spec.shape, spec.dtype or torch.float32) for spec in inputs)
            return [Spec(spec.shape) for spec in call.output_specs(guessed)]
        return None


def _starting_spec(variable: Node, given: Mapping[Node, Spec]) -> Spec:
    spec = given.get(variable, UNKNOWN)
    if spec.is_known or not ("__shape__" in variable.attrs or "__dtype__" in variable.attrs):
        return spec
    declared = declared_spec(variable, state.np_shape)
    return Spec(declared.shape if spec.shape is None else spec.shape, spec.dtype or declared.dtype)


def infer(graph: Graph, given: Mapping[Node, Spec], shapes: bool = True, dtypes: bool = True) -> Inference:
    """Infer from ``given``, and from the annotations of the variables where it is silent."""
    inference = Inference(shapes, dtypes)
    return inference if inference.run_forwards(graph, given) else _infer_both_ways(inference, graph, given)


def _infer_both_ways(inference: Inference, graph: Graph, given: Mapping[Node, Spec]) -> Inference:
    for node in graph.nodes:
        inference.add(node)
        if node.call is None:
            inference.learn(Entry(node), _starting_spec(node, given))
    return inference.settle()


def infer_with_float32(graph: Graph, given: Mapping[Node, Spec]) -> Inference:
    """As ``infer``, but a variable whose dtype nothing decides is float32."""
    if (specs := Inference()).run_forwards(graph, given, assumes_float32=True):
        return specs
    specs = _infer_both_ways(Inference(), graph, given)
    for node in graph.variables:
        if (spec := specs[Entry(node)]).dtype is None:
            specs.learn(Entry(node), Spec(spec.shape, torch.float32))
            specs.settle()
    return specs


def has_open_shape(node: Node) -> bool:
    """Does the node wait for its uses to tell it its shape?"""
    if node.call is None or node.call.op.sized_by_use is None:
        return False
    shapes: list[Any] = [None] * node.call.output_count
    node.call.infer_shapes([None] * len(node.inputs), shapes, not state.np_shape)
    return not is_known(shapes[0])


def sized(node: Operation, inference: Inference) -> Operation:
    """Return the node with attributes that give the shape which its uses asked for, if they left it open."""
    call = node.call
    if call.op.sized_by_use is None:
        return node
    shape, own = inference[Entry(node)].shape, call.prepare(()).outputs[0].shape
    if shape is None or not is_known(shape) or shape == own:
        return node
    return node.replace(**call.op.sized_by_use(call.attrs, shape))


def node_error(cause: Exception, node: Operation, inputs: Sequence[Spec]) -> MXNetError:
    if isinstance(cause, ValueError) and not cause.args:
        cause = Invalid("one input is used twice, with shapes that conflict.")
    operands = [
        OperandInfo(name, spec.dtype, spec.shape, _label(entry.node))
        for name, spec, entry in zip(node.call.input_names, inputs, node.inputs)
    ]
    return operator_error(node.call.op.title, cause, operands, node.origin, node.name)


def _label(node: Node) -> str | None:
    if node.call is not None:
        return None
    return f"{'parameter' if '__lr_mult__' in node.attrs else 'variable'} {node.name}"
