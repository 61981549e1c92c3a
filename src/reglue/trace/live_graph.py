"""A graph that is computed as it grows, so that an error comes where it would eagerly.

Only a node with an unknown shape waits, until inference finds the shape from its uses.
"""

import itertools
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, Self
from weakref import WeakValueDictionary

import torch

from reglue.array import dispatch
from reglue.array.array import A, Array, version_of
from reglue.core.devices import Context
from reglue.core.errors import MXNetError
from reglue.core.modes import state, switched
from reglue.core.source import BlockPath, Origin, user_location
from reglue.core.storage import Storage, storage_of
from reglue.graph.graph import walk
from reglue.graph.inference import Inference, sized
from reglue.graph.naming import next_name
from reglue.graph.node import Entry, Node, Operation, Variable, spelled
from reglue.ops.call import Call
from reglue.ops.rules import Spec, is_known
from reglue.trace.values import CAPTURED_PREFIX, GraphBreak, Value, Weight


class _Waiting(NamedTuple):
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    cls: type[Array]
    view: bool
    modes: tuple[bool, bool]


class LiveGraph:
    """Used as a context manager, around one run of a block. ``Trace`` completes it."""

    def __init__(
        self,
        ctx: Context,
        cls: type[Array],
        find_weight: Callable[[str], Weight | None],
        on_abandon: Callable[[GraphBreak], None],
        dry: bool,
    ) -> None:
        self.ctx, self.dry = ctx, dry
        self._on_abandon = on_abandon
        self.cls = cls
        self.nodes: dict[Node, None] = {}
        self.arguments: dict[Node, Value] = {}
        self.weights: dict[Node, Weight] = {}
        self.captured: dict[Node, Array] = {}
        self.inferred_back: set[str] = set()  # the names of the nodes that had to wait for a shape
        self.remarks = 0  # how often it has been abandoned
        self.made_inside: set[Node] = set()  # captured arrays that the block makes anew on each call
        self.client: Any = None  # whoever opened the trace
        self._find_weight = find_weight
        self._by_entry: WeakValueDictionary[Entry, Value] = WeakValueDictionary()
        self._by_array: dict[int, Value] = {}
        self._variables: dict[Node, Value] = {}
        self._by_key: dict[Any, Value] = {}
        self._moved: WeakValueDictionary[int, Value] = WeakValueDictionary()  # those that a write gave another entry
        self._waiting: dict[Operation, _Waiting] = {}
        self._unsized: dict[Node, Weight | None] = {}
        self._inference = Inference()
        self._varying: set[Node] = set()  # what depends on an argument, a parameter or chance
        self._dynamic: set[Node] = set()  # what has a shape that depends on values
        self._paused: set[Node] = set()  # what ran under ``pause()``, and so is on no tape
        self._held_in: dict[Storage, set[Entry]] = {}  # the entries whose values each memory has held
        self._makers: dict[Storage, Node] = {}  # for the memory that this run has made, the node that made it

    def __enter__(self) -> Self:
        self._frame: Any = sys._getframe(1)
        self._depth = max(len(state.blocks) - 1, 0)
        self._outside = {"recording": state.recording and not self.dry, "training": state.training, "dry": self.dry}
        self._scope = switched(trace=self, pinned_recording=None, pinned_training=None, node=None, **self._outside)
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        left = {mode: getattr(state, mode) for mode in self.modes_left()}
        self._scope.__exit__(None, None, None)
        vars(state).update({} if self.dry else left)
        self._frame = None

    def modes_left(self) -> list[str]:
        """Return the modes that the block has switched, and not switched back."""
        return [mode for mode in ("recording", "training") if getattr(state, f"pinned_{mode}") is not None]

    def release(self) -> None:
        """Let go of every array. A Symbol that has escaped keeps its own value and no more."""
        for value in list(self._by_entry.values()) + list(self._variables.values()):
            value.trace = value.view_of = None
        vars(self).clear()

    def suspended(self) -> AbstractContextManager[None]:
        """Run code as the block's caller would, without recording it."""
        return switched(trace=None, **self._outside)

    def origin(self) -> Origin:
        return Origin(user_location(self._frame), BlockPath.of(state.blocks[self._depth :]))

    def abandon(self, what: str) -> None:
        """The block did what no graph can hold. The run goes on to its end, but will not be replayed."""
        self.remarks += 1
        self._on_abandon(GraphBreak(what, self.origin()._replace(location=user_location())))

    # Variables

    def variable(self, node: Node, array: Array | None) -> Value:
        value = self._variables[node] = Value(Entry(node), self)
        self.nodes[node] = None
        self._varying.add(node)
        if array is not None:
            value.hold(array)
        return value

    def argument(self, name: str, array: Array) -> Value:
        node = Variable(name)
        self.arguments[node] = self.variable(node, array)
        return self.arguments[node]

    def weight(self, weight: Weight) -> Value:
        """Return the value of a parameter. Its array waits if its shape is still to be inferred."""
        key = weight.key
        if key not in self._by_key:
            with self.suspended():
                node = weight.variable()
                array = self.client.fetched(weight) if weight.is_ready() else None
                value = self._by_key[key] = self.variable(node, array)
            self.weights[node] = weight
            if value.array is None:
                self._unsized[node] = weight
                self._inference.learn(value.entry, weight.spec())
                self._advance()
        return self._by_key[key]

    def lift(self, array: Array) -> Value:
        """Return the value that an array stands for. One from outside becomes an input, by reference."""
        if id(array) not in self._by_array:
            node = Variable(f"{CAPTURED_PREFIX}{len(self.captured)}")
            self.captured[node] = array
            self._by_array[id(array)] = self.variable(node, array)
            self._varying.remove(node)
        return self._by_array[id(array)]

    def constant(self, array: Array, source: Any = None) -> None:
        """Note an array that the block has just made from the Python data ``source``. Replays start from a copy."""
        self.client.copied_from(source)
        node = self._makers[storage_of(array._data)] = self.lift(array).entry.node
        self.captured[node] = array._wrap(array._data.clone(), array._ctx)
        self.made_inside.add(node)

    def knows(self, array: Array) -> bool:
        return id(array) in self._by_array

    def value_of(self, variable: Node) -> Value:
        return self._variables[variable]

    def values_among(self, variables: Sequence[Node]) -> list[tuple[Node, Value]]:
        """Return those of the variables that have arrays here, with their values."""
        found = ((node, self._variables.get(node)) for node in variables)
        return [(node, value) for node, value in found if value is not None and value.array is not None]

    def distinct(self, values: Sequence[Value]) -> list[Entry]:
        """Return an entry for each value. Arrays that a write has made equal are still two, so one gets a copy."""
        holders = {Entry(node): value.array for node, value in self._variables.items()}
        entries: dict[int, Entry] = {}
        for value in values:
            # The caller may write to what it is given, so a constant of the trace is a copy too.
            is_taken = holders.setdefault(value.entry, value.array) is not value.array
            if (is_taken or value.entry.node in self.made_inside) and id(value.array) not in entries:
                self._append(node := self._node("_copy", value))
                entries[id(value.array)] = Entry(node)
        return [entries.get(id(value.array), value.entry) for value in values]

    def view_as(self, value: Value, cls: type[Array]) -> Value:
        value = self.current(value)
        return self._add(self._node("_copy", value), [value], cls, True)[0]

    def check_variables(self) -> None:
        """Notice any write to an input that the graph does not hold."""
        for value in self._variables.values():
            self.current(value)

    def lower(self, value: Value) -> Array:
        """Return the array of a value, for code that works on arrays."""
        array = self.array_of(value)
        self._by_array[id(array)] = value
        return array

    def current(self, value: Value) -> Value:
        """Return ``value`` as one of this trace's own, whose entry describes its array."""
        if value.trace is not self or value.entry.node not in self.nodes:
            if value.trace is not self and value.array is not None:
                return self.lift(value.array)
            return self._adopt(value.entry)
        if value.array is not None and version_of(value.array) != value.version:
            self.abandon("uses an array after writing to it through another view")
        return value

    def _adopt(self, wanted: Entry) -> Value:
        """Compute an entry that has no value here: one from outside the trace, or an internal one that was freed."""
        found: dict[Node, Sequence[Value]] = {}
        for node in walk([wanted.node], skip=_Alive(self)):
            inputs = [found[e.node][e.output] if e.node in found else self._alive(e) for e in node.inputs]
            if isinstance(node, Operation):
                found[node] = self._add(node.replace([each.entry for each in inputs if each]), inputs, self.cls, False)  # type: ignore[arg-type]
            elif weight := self._find_weight(node.name):
                found[node] = [self.weight(weight)]
            else:
                found[node] = [self.variable(node, None)]
        value = found[wanted.node][wanted.output] if wanted.node in found else self._alive(wanted)
        assert value is not None
        return value

    def _alive(self, entry: Entry) -> Value | None:
        holders = itertools.chain([self._variables.get(entry.node), self._by_entry.get(entry)], self._moved.values())
        return next((each for each in holders if each and each.entry == entry and entry.node in self.nodes), None)

    # Operators

    def apply(
        self, call: Call, name: str, attrs: Mapping[str, str], values: Sequence[Value], cls: type[Array], view: bool
    ) -> Sequence[Value]:
        """Append a node, and compute it if its inputs are there."""
        values = [self.current(value) for value in values]
        node = Operation(call, name, [value.entry for value in values], attrs, self.origin(), state.pinned_training)
        outputs = self._add(node, values, cls, view)
        if state.pinned_recording is False and not call.op.detaches:
            self._paused.add(node)
            return [self._add(self._node("_detach", each), [each], cls, True)[0] for each in outputs]
        return outputs

    def replay(self, node: Operation, values: Sequence[Value], cls: type[Array]) -> Sequence[Value]:
        """Append a copy of a node of another graph, with its name and origin."""
        with switched(node=node):
            return self.apply(node.call, node.name, node.attrs, values, cls, False)

    def invoke(self, call: Call, inputs: Sequence[Array], cls: type[A], view: bool) -> list[Array]:
        """Record a call that was made on arrays."""
        name = next_name(None, f"nd_{call.op.name.strip('_').lower()}")
        unsaid = {"ctx", *(key for key, each in call.op.attributes.items() if each.default is call.values[key] is None)}
        attrs = spelled({key: value for key, value in call.values.items() if key not in unsaid})
        outputs = self.apply(call, name, attrs, [self.lift(array) for array in inputs], cls, view)
        if not inputs and outputs[0].array is None:  # an array's shape is what it says, even with a 0 in it
            self._compute(*self._waiting.popitem())
        return [self.lower(value) for value in outputs]

    def _node(self, op: str, *inputs: Value, **attrs: Any) -> Operation:
        name = f"{inputs[0].entry.node.name}_{op.strip('_').lower()}"
        return Node.of(op, name, [value.entry for value in inputs], self.origin(), **attrs)

    def _append(self, node: Operation) -> None:
        self.nodes[node] = None
        if node.call.random or node.subgraphs or any(entry.node in self._varying for entry in node.inputs):
            self._varying.add(node)
        if node.call.op.dynamic or any(entry.node in self._dynamic for entry in node.inputs):
            self._dynamic.add(node)

    def _add(self, node: Operation, values: Sequence[Value], cls: type[Array], view: bool) -> Sequence[Value]:
        if state.node is not None and state.node.origin is not None:
            node.origin = state.node.origin._replace(block=node.origin and node.origin.block)
        outputs = [Value(entry, self) for entry in node.outputs]
        job = _Waiting(values, outputs, cls, view, (state.recording, state.training))
        self._append(node)
        self._by_entry.update((value.entry, value) for value in outputs)
        if node.call.op.sized_by_use is None and all(value.array is not None for value in values):
            self._compute(node, job)
        else:
            self._waiting[node] = job
            if node.inputs:
                self.inferred_back.add(node.name)
            for value in values:
                self._tell_inference(value)
            self._inference.add(node)
            self._advance()
        return outputs

    def _tell_inference(self, value: Value) -> None:
        if value.array is not None:
            self._inference.learn(value.entry, Spec(tuple(value.array._data.shape), value.array._data.dtype))

    def _compute(self, node: Operation, job: _Waiting) -> None:
        call = node.call
        arrays: list[Any] = [value.array for value in job.inputs]
        if state.dry:
            for position in call.mutated:
                arrays[position] = job.cls._wrap(arrays[position]._data.clone(), self.ctx)
        observers = () if state.dry else state.observers
        with switched(trace=None, node=node, recording=job.modes[0], training=job.modes[1], observers=observers):
            results = dispatch.execute(call, arrays, job.cls, job.view)
        for position in call.mutated:
            job.inputs[position].hold(job.inputs[position].array)  # type: ignore[arg-type]
        for value, array in zip(job.outputs, results):
            self._hold(value, array)
            if not array._ctx.is_beside(self.ctx):
                self.abandon(f"computes on {array._ctx} as well as on {self.ctx}")
            if not (job.view and dispatch.is_alias(array._data, arrays[0]._data)):
                self._makers[storage_of(array._data)] = node
            else:
                value.view_of = job.inputs[0], call
        if job.view and call.op.name == "_index":
            self._sliced(node, job.inputs[0], job.outputs[0])

    def _hold(self, value: Value, array: Array) -> None:
        value.hold(array)
        self._held_in.setdefault(storage_of(array._data), set()).add(value.entry)

    def _sliced(self, node: Operation, source: Value, part: Value) -> None:
        """For a subclass to know of slices, which are views at some sizes and copies at others."""

    def _advance(self) -> None:
        """Compute whatever the shapes inferred so far allow."""
        progress = True
        while progress:
            progress = False
            self._inference.settle()
            for node, weight in list(self._unsized.items()):
                if (spec := self._inference[Entry(node)]).is_known:
                    del self._unsized[node]
                    self._variables[node].hold(self._complete(weight, spec))
            for late, job in list(self._waiting.items()):
                sized_enough = late.inputs or is_known(self._inference[Entry(late)].shape)
                if sized_enough and all(value.array is not None for value in job.inputs):
                    del self._waiting[late]
                    self._compute(sized(late, self._inference), job)
                    for value in job.outputs:
                        self._tell_inference(value)
                    progress = bool(self._waiting)

    def _complete(self, weight: Weight | None, spec: Spec) -> Array:
        assert spec.shape is not None
        if weight is not None:
            with self.suspended():
                weight.complete(spec.shape)
                if weight.is_ready() or not self.dry:
                    return self.client.fetched(weight)  # type: ignore[no-any-return]
        return self.cls._wrap(torch.zeros(spec.shape, dtype=spec.dtype, device=self.ctx.device), self.ctx)

    def array_of(self, value: Value) -> Array:
        """Return the array of a value, or say why it has none."""
        value = self.current(value)
        if value.array is not None:
            return value.array
        causes = []
        for node in walk([value.entry.node]):
            if not node.inputs and self.is_waiting(node):
                shape = self._inference[Entry(node)].shape
                kind = "parameter" if node in self.weights else node.op if node.call else "variable"
                causes.append(f"{kind} {node.name}" + (f" {tuple(max(size, 0) for size in shape)}" if shape else ""))
        raise MXNetError(
            f"The shape of {', '.join(causes)} is unknown, and no operator that uses it can infer it.\n"
            f"  at      {user_location()}\n  block   {BlockPath.of(state.blocks)}\n"
            "  fix     Give the whole shape. A parameter must come from self.params.get(), not from a bare variable."
        )

    def is_waiting(self, node: Node) -> bool:
        return node in self._waiting or (node.call is None and self._variables[node].array is None)


class _Alive:
    """The nodes all of whose outputs have values in a trace."""

    def __init__(self, trace: LiveGraph) -> None:
        self._trace = trace

    def __contains__(self, node: Any) -> bool:
        return all(self._trace._alive(entry) for entry in node.outputs)
