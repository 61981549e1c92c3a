"""The tracer: it builds a graph while the block really runs, so an error comes where it would eagerly."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple, Protocol
from weakref import WeakValueDictionary

import torch

from reglue.array import dispatch, writes
from reglue.array.array import A, Array, version_of
from reglue.core.devices import Context
from reglue.core.errors import MXNetError
from reglue.core.modes import state, switched
from reglue.core.source import BlockPath, Origin, user_location
from reglue.graph.graph import walk
from reglue.graph.inference import Inference, sized
from reglue.graph.naming import next_name
from reglue.graph.node import Entry, Node, spelled
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.rules import Spec, is_known

CAPTURED_PREFIX = "_captured"


class Value:
    """One output of a Symbol. In a trace it has the real array, as soon as that can be computed."""

    __slots__ = ("__weakref__", "array", "entry", "trace", "version", "view_of")

    def __init__(self, entry: Entry, trace: "Trace | None" = None) -> None:
        self.entry = entry
        self.trace = trace
        self.array: Array | None = None
        self.version = 0  # of the array's memory when ``entry`` last described it
        self.view_of: tuple[Value, Call] | None = None

    def hold(self, array: Array) -> None:
        self.array, self.version = array, version_of(array)


class Weight(Protocol):
    """A parameter, as the tracer sees it."""

    @property
    def key(self) -> Any:
        """Equal for two weights that always give the same array."""

    def variable(self) -> Node: ...

    def fetch(self) -> Array:
        """Return the array for this run."""

    def is_ready(self) -> bool: ...

    def spec(self) -> Spec: ...

    def complete(self, shape: Shape) -> None:
        """Take the shape that was inferred."""


class Remark(NamedTuple):
    """Something that the block did, and where."""

    what: str
    origin: Origin

    def __str__(self) -> str:
        return f"{self.what} at {self.origin.location}" if self.origin.location else self.what


class _Waiting(NamedTuple):
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    cls: type[Array]
    view: bool
    modes: tuple[bool, bool]


class Trace:
    """Used as a context manager, around one run of a block."""

    def __init__(
        self,
        ctx: Context,
        cls: type[Array],
        find_weight: Callable[[str], Weight | None],
        on_abandon: Callable[[Remark], None],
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
        # What the block looked at. The trace holds only while these stay as they were.
        self.shapes_read: dict[Entry, tuple[Shape, Origin]] = {}
        self.modes_read: dict[str, bool] = {}
        self.captured_read: dict[Node, int] = {}
        self.inspected: set[Node] = set()  # the nodes whose dtype or shape was read
        self.made_inside: set[Node] = set()  # captured arrays that the block makes anew on each call
        self.written: dict[Node, Value] = {}  # the variables that the block wrote to, and what they now hold
        self.client: Any = None  # whoever opened the trace
        self._find_weight = find_weight
        self._by_entry: WeakValueDictionary[Entry, Value] = WeakValueDictionary()
        self._by_array: dict[int, Value] = {}
        self._variables: dict[Node, Value] = {}
        self._by_key: dict[Any, Value] = {}
        self._waiting: dict[Node, _Waiting] = {}
        self._unsized: dict[Node, Weight | None] = {}
        self._subgraph_start: int | None = None  # the serial number at which the outermost open subgraph began
        self._stands_for: dict[Node, Value] = {}
        self._inference = Inference()
        self._varying: set[Node] = set()  # what depends on an argument, a parameter or chance
        self._dynamic: set[Node] = set()  # what has a shape that depends on values

    def __enter__(self) -> "Trace":
        self._frame: Any = sys._getframe(1)
        self._depth = max(len(state.blocks) - 1, 0)
        self._outside = {"recording": state.recording and not self.dry, "training": state.training, "dry": self.dry}
        self._scope = switched(trace=self, pinned_recording=None, pinned_training=None, node=None, **self._outside)
        self._scope.__enter__()
        return self

    def __exit__(self, *exception: Any) -> None:
        self._scope.__exit__(None, None, None)
        self._frame = None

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
        self._on_abandon(Remark(what, self.origin()._replace(location=user_location())))

    # Variables

    def variable(self, node: Node, array: Array | None) -> Value:
        value = self._variables[node] = Value(Entry(node), self)
        self.nodes[node] = None
        self._varying.add(node)
        if array is not None:
            value.hold(array)
        return value

    def argument(self, name: str, array: Array) -> Value:
        node = Node(None, name)
        self.arguments[node] = self.variable(node, array)
        return self.arguments[node]

    def weight(self, weight: Weight) -> Value:
        """Return the value of a parameter. Its array waits if its shape is still to be inferred."""
        key = weight.key
        if key not in self._by_key:
            with self.suspended():
                node = weight.variable()
                value = self._by_key[key] = self.variable(node, weight.fetch() if weight.is_ready() else None)
            self.weights[node] = weight
            if value.array is None:
                self._unsized[node] = weight
                self._inference.learn(value.entry, weight.spec())
                self._advance()
        return self._by_key[key]

    def lift(self, array: Array) -> Value:
        """Return the value that an array stands for. One from outside becomes an input, by reference."""
        if id(array) not in self._by_array:
            node = Node(None, f"{CAPTURED_PREFIX}{len(self.captured)}")
            self.captured[node] = array
            self._by_array[id(array)] = self.variable(node, array)
            self._varying.remove(node)
        return self._by_array[id(array)]

    def constant(self, array: Array) -> None:
        """Note an array that the block has just made from Python data. Replays start from a copy of it."""
        node = self.lift(array).entry.node
        self.captured[node] = array._wrap(array._data.clone(), array._ctx)
        self.made_inside.add(node)

    def knows(self, array: Array) -> bool:
        return id(array) in self._by_array

    def copy_of(self, value: Value) -> Value:
        return self._add(self._node("_copy", value), [value], self.cls, False)[0]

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
            if node.call is not None:
                found[node] = self._add(node.replace([each.entry for each in inputs if each]), inputs, self.cls, False)  # type: ignore[arg-type]
            elif weight := self._find_weight(node.name):
                found[node] = [self.weight(weight)]
            else:
                found[node] = [self.variable(node, None)]
        value = found[wanted.node][wanted.output] if wanted.node in found else self._alive(wanted)
        assert value is not None
        return value

    def _alive(self, entry: Entry) -> Value | None:
        value = self._variables.get(entry.node) or self._by_entry.get(entry)
        return value if value and value.entry == entry and entry.node in self.nodes else None

    # Operators

    def apply(
        self, call: Call, name: str, attrs: Mapping[str, str], values: Sequence[Value], cls: type[Array], view: bool
    ) -> Sequence[Value]:
        """Append a node, and compute it if its inputs are there."""
        values = [self.current(value) for value in values]
        node = Node(call, name, [value.entry for value in values], attrs, self.origin(), state.pinned_training)
        outputs = self._add(node, values, cls, view)
        if state.pinned_recording is False and call.op.name != "_detach":
            return [self._add(self._node("_detach", each), [each], cls, True)[0] for each in outputs]
        return outputs

    def replay(self, node: Node, values: Sequence[Value], cls: type[Array]) -> Sequence[Value]:
        """Append a copy of a node of another graph, with its name and origin."""
        assert node.call is not None
        with switched(node=node):
            return self.apply(node.call, node.name, node.attrs, values, cls, False)

    def invoke(self, call: Call, inputs: Sequence[Array], cls: type[A], view: bool) -> list[Array]:
        """Record a call that was made on arrays."""
        name = next_name(None, f"nd_{call.op.name.strip('_').lower()}")
        unsaid = {"ctx", *(key for key, each in call.op.attributes.items() if each.default is call.values[key] is None)}
        attrs = spelled({key: value for key, value in call.values.items() if key not in unsaid})
        outputs = self.apply(call, name, attrs, [self.lift(array) for array in inputs], cls, view)
        if not inputs and outputs[0].array is None:  # an array's shape is what it says, even with a 0 in it
            self._compute(outputs[0].entry.node, self._waiting.pop(outputs[0].entry.node))
        return [self.lower(value) for value in outputs]

    def _node(self, op: str, *inputs: Value, **attrs: Any) -> Node:
        name = f"{inputs[0].entry.node.name}_{op.strip('_').lower()}"
        return Node.of(op, name, [value.entry for value in inputs], self.origin(), **attrs)

    def _append(self, node: Node) -> None:
        assert node.call is not None
        self.nodes[node] = None
        if node.call.random or node.subgraphs or any(entry.node in self._varying for entry in node.inputs):
            self._varying.add(node)
        if node.call.op.dynamic or any(entry.node in self._dynamic for entry in node.inputs):
            self._dynamic.add(node)

    def _add(self, node: Node, values: Sequence[Value], cls: type[Array], view: bool) -> Sequence[Value]:
        assert node.call is not None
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

    def _compute(self, node: Node, job: _Waiting) -> None:
        call = node.call
        assert call is not None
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
            value.hold(array)
            if not array._ctx.is_beside(self.ctx):
                self.abandon(f"computes on {array._ctx} as well as on {self.ctx}")
            if job.view and call.op.name != "_detach" and dispatch.is_alias(array._data, arrays[0]._data):
                value.view_of = job.inputs[0], call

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
            for node, job in list(self._waiting.items()):
                sized_enough = node.inputs or is_known(self._inference[Entry(node)].shape)
                if sized_enough and all(value.array is not None for value in job.inputs):
                    del self._waiting[node]
                    self._compute(sized(node, self._inference), job)
                    for value in job.outputs:
                        self._tell_inference(value)
                    progress = bool(self._waiting)

    def _complete(self, weight: Weight | None, spec: Spec) -> Array:
        assert spec.shape is not None
        if weight is not None:
            with self.suspended():
                weight.complete(spec.shape)
                if weight.is_ready() or not self.dry:
                    return weight.fetch()
        return self.cls._wrap(torch.zeros(spec.shape, dtype=spec.dtype, device=self.ctx.device), self.ctx)

    def array_of(self, value: Value) -> Array:
        """Return the array of a value, or say why it has none."""
        value = self.current(value)
        if value.array is not None:
            return value.array
        causes = []
        for node in walk([value.entry.node]):
            if not node.inputs and (
                node in self._waiting or (node.call is None and self._variables[node].array is None)
            ):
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

    # The bodies of loops and branches

    @contextmanager
    def subgraph(self) -> Iterator[None]:
        """Trace dry, and leave the operators and stand-ins that are made out of this trace's own graph."""
        start, outer = len(self.nodes), self._subgraph_start
        self._subgraph_start = outer or Node(None, "").serial
        try:
            with switched(dry=True, recording=False):
                yield
        finally:
            self._subgraph_start = outer
            for node in list(self.nodes)[start:]:
                if node not in self.weights and node not in self.captured:
                    for table in (self.nodes, self._waiting, self._variables, self._unsized, self.written):
                        table.pop(node, None)

    def stand_in(self, node: Node, like: Value, row: bool) -> Value:
        """Return a variable of a subgraph that has the value of ``like``, or of its first row."""
        like = self.current(like)
        value = self.variable(node, None)
        self._stands_for[node] = like
        if like.array is None:
            shape, dtype = self._inference[like.entry]
            self._unsized[node] = None
            self._inference.learn(value.entry, Spec(shape and shape[row:], dtype))
        else:
            data = like.array._data
            if row:
                data = data[0] if len(data) else data.new_zeros(data.shape[1:])
                data = data if state.np_shape else torch.atleast_1d(data)
            value.hold(like.array._wrap(data, like.array._ctx))
        return value

    def _outside_subgraphs(self, value: Value) -> list[Value]:
        """Return the values of the trace's own graph whose shapes decide that of a value inside a subgraph."""
        assert self._subgraph_start is not None
        found, seen, pending = [], set(), [value.entry]
        while pending:
            node, _ = entry = pending.pop()
            if entry not in seen:
                seen.add(entry)
                if node in self._stands_for:
                    pending.append(self._stands_for[node].entry)
                elif node.call is not None and node.serial > self._subgraph_start:
                    pending += node.inputs
                else:
                    found.append(self.current(Value(entry)))
        return found

    # What the block looks at

    def read_shape(self, value: Value, rank_only: bool = False) -> Shape:
        value = self.current(value)
        self.inspected.add(value.entry.node)
        inferred = self._inference[value.entry].shape
        waiting = value.array is None and inferred is not None and (rank_only or is_known(inferred))
        shape: Any = inferred if waiting else tuple(self.array_of(value)._data.shape)
        if value.entry.node in self._dynamic:
            if not rank_only:
                self.abandon("reads a shape that depends on values")
        elif self._subgraph_start is None:
            self._guard(value, shape, rank_only)
        else:
            for outer in self._outside_subgraphs(value):
                if outer.array is not None:
                    self._guard(outer, tuple(outer.array._data.shape), rank_only)
        return tuple(shape)

    def _guard(self, value: Value, shape: Shape, rank_only: bool) -> None:
        if value.entry.node not in self.weights and not is_known(self.shapes_read.get(value.entry, (None,))[0]):
            self.shapes_read[value.entry] = (-1,) * len(shape) if rank_only else shape, self.origin()

    def read_array_shape(self, array: Array, rank_only: bool = False) -> None:
        if id(array) in self._by_array:
            self.read_shape(self._by_array[id(array)], rank_only)

    def read_dtype(self, value: Value) -> torch.dtype:
        value = self.current(value)
        self.inspected.add(value.entry.node)
        return (value.array is None and self._inference[value.entry].dtype) or self.array_of(value)._data.dtype

    def read_mode(self, mode: str) -> None:
        if getattr(state, f"pinned_{mode}") is None:
            self.modes_read[mode] = self._outside[mode]

    def read_value(self, array: Array) -> None:
        node = self.current(self.lift(array)).entry.node
        if node in self._varying:
            self.abandon("reads the value of an array")
        else:
            self.captured_read.update(
                (each, version_of(self.captured[each])) for each in walk([node]) if each in self.captured
            )

    # Writes

    def write(self, target: Array, source: Array) -> None:
        self.assign(self.lift(target), self.lift(source))

    def assign(self, target: Value, source: Value) -> None:
        """Make ``target``, and any array of which it is a view, hold ``source`` from now on."""
        target, source = self.current(target), self.current(source)
        old, new = self.array_of(target), self.array_of(source)
        if new._data.dtype != old._data.dtype:
            source = self._add(self._node("Cast", source, dtype=old._data.dtype), [source], type(old), False)[0]
        if new._data.shape != old._data.shape:
            writes.overwrite(old, new)  # which explains
        chain = [target]
        while chain[-1].view_of is not None:
            chain.append(self.current(chain[-1].view_of[0]))
        base = chain[-1].entry.node
        if self._subgraph_start is not None and (base.serial < self._subgraph_start or base.call is None):  # noqa: SIM102
            if base not in self._stands_for:
                self.abandon("writes to an outer array from inside a loop or a branch")
                return
        # Eager code may not write to a variable under record(), so nothing depends on its being changed.
        if state.dry or writes.is_recorded_variable(old):
            self._assign_to_copies(chain, source)
        else:
            with switched(trace=None):
                writes.overwrite(old, self.array_of(source))
            self._repoint(chain, source.entry)

    def _updated_base(self, view: Value, entry: Entry) -> Node:
        assert view.view_of is not None
        base, call = view.view_of
        if call.op.name == "_index":
            inputs, op, attrs = [base.entry, entry], "_index_assign", {"key": call.attrs.key}
        else:
            inputs, op, attrs = [entry, base.entry], "reshape_like", {}
        return Node.of(op, f"{base.entry.node.name}_written", inputs, self.origin(), **attrs)

    def _repoint(self, chain: Sequence[Value], entry: Entry) -> None:
        for value in chain:
            following = self._updated_base(value, entry) if value.view_of else None
            self._move(value, entry, value.array)
            if following is not None:
                self._append(following)
                entry = Entry(following)

    def _assign_to_copies(self, chain: Sequence[Value], source: Value) -> None:
        for value in chain:
            following = source
            if value.view_of is not None:
                node = self._updated_base(value, source.entry)
                inputs = [source if entry == source.entry else value.view_of[0] for entry in node.inputs]
                following = self._add(node, inputs, self.cls, False)[0]
            self._move(value, source.entry, source.array)
            source = following

    def _move(self, value: Value, entry: Entry, array: Array | None) -> None:
        assert array is not None
        if value.entry.node.call is None and self._variables.get(value.entry.node) is value:
            self.written[value.entry.node] = value
        value.entry = entry
        value.hold(array)
        self._by_entry[entry] = value


class _Alive:
    """The nodes all of whose outputs have values in a trace."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace

    def __contains__(self, node: Any) -> bool:
        return all(self._trace._alive(entry) for entry in node.outputs)
