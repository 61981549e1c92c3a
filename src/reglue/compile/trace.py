"""The tracer: to a live graph it adds subgraphs, writes, and a note of what the block looked at."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch

from reglue.array import writes
from reglue.array.array import Array, version_of
from reglue.compile.live_graph import LiveGraph
from reglue.compile.values import Remark, Value, Weight
from reglue.core.devices import Context
from reglue.core.modes import state, switched
from reglue.core.source import Origin
from reglue.graph.graph import walk
from reglue.graph.node import Entry, Node
from reglue.ops.attributes import Shape
from reglue.ops.rules import Spec, is_known


class Trace(LiveGraph):
    """It is ``state.trace`` while the block runs."""

    def __init__(
        self,
        ctx: Context,
        cls: type[Array],
        find_weight: Callable[[str], Weight | None],
        on_abandon: Callable[[Remark], None],
        dry: bool,
    ) -> None:
        super().__init__(ctx, cls, find_weight, on_abandon, dry)
        # What the block looked at. The trace holds only while these stay as they were.
        self.shapes_read: dict[Entry, tuple[Shape, Origin]] = {}
        self.modes_read: dict[str, bool] = {}
        self.captured_read: dict[Node, int] = {}
        self.inspected: set[Node] = set()  # the nodes whose dtype or shape was read
        self.written: dict[Node, Value] = {}  # the variables that the block wrote to, and what they now hold
        self._subgraph_start: int | None = None  # the serial number at which the outermost open subgraph began
        self._stands_for: dict[Node, Value] = {}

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
