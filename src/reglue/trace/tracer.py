"""The tracer: to a live graph it adds subgraphs, writes, and a note of what the block looked at."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch

from reglue.array import dispatch, tape, writes
from reglue.array.array import Array, version_of
from reglue.core.devices import Context
from reglue.core.modes import state, switched
from reglue.core.source import Origin
from reglue.core.storage import Storage, storage_of
from reglue.graph.graph import walk
from reglue.graph.node import Entry, Node, Operation, Variable
from reglue.ops.attributes import Shape
from reglue.ops.call import Call, bind
from reglue.ops.families.subscript import Span
from reglue.ops.rules import Spec, is_known
from reglue.trace.live_graph import LiveGraph
from reglue.trace.values import GraphBreak, Value, Weight


class Slice(NamedTuple):
    """A slice that is a view at some sizes and a copy at others."""

    source: Entry
    call: Call
    is_view: bool
    origin: Origin


class Trace(LiveGraph):
    """It is ``state.trace`` while the block runs."""

    def __init__(
        self,
        ctx: Context,
        cls: type[Array],
        find_weight: Callable[[str], Weight | None],
        on_abandon: Callable[[GraphBreak], None],
        dry: bool,
    ) -> None:
        super().__init__(ctx, cls, find_weight, on_abandon, dry)
        # What the block looked at. The trace holds only while these stay as they were.
        self.shapes_read: dict[Entry, tuple[Shape, Origin]] = {}
        self.modes_read: dict[str, bool] = {}
        self.captured_read: dict[Node, int] = {}
        self.conditions: list[tuple[Callable[[], bool], str]] = []
        self.views_read: list[Slice] = []  # the slices for which a write has made that matter
        self.arrays_read: set[int] = set()  # the ids of the arrays from outside whose shape was read
        self.inspected: set[Node] = set()  # the nodes whose dtype or shape was read
        self.written: dict[Node, Value] = {}  # the variables that the block wrote to, and what they now hold
        self.paused_writes: dict[Node, bool] = {}  # whether each of those was written under ``pause()``
        self.unrolled_because: str | None = None  # why Python runs a loop or a branch that should have been a node
        self._slices: list[tuple[Slice, Storage, Storage]] = []  # each with the memory of its source and its own
        self._subgraph_start: int | None = None  # the serial number at which the outermost open subgraph began
        self._stands_for: dict[Node, Value] = {}

    # The bodies of loops and branches

    @contextmanager
    def subgraph(self, body: Any) -> Iterator[None]:
        """Trace the function ``body`` dry, and leave its operators and stand-ins out of this trace's own graph."""
        start, outer = len(self.nodes), self._subgraph_start
        self._subgraph_start = outer or Variable("").serial
        try:
            with switched(dry=True, recording=False), self.client.watching(body):
                yield
        finally:
            self._subgraph_start = outer
            for node in list(self.nodes)[start:]:
                if node not in self.weights and node not in self.captured:
                    for table in (self.nodes, self._waiting, self._variables, self._unsized, self.written):
                        table.pop(node, None)  # type: ignore[call-overload]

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
        else:
            self.arrays_read.add(id(array))

    def read_array_dtype(self, array: Array) -> None:
        if id(array) in self._by_array:
            self.inspected.add(self._by_array[id(array)].entry.node)

    def read_dtype(self, value: Value) -> torch.dtype:
        value = self.current(value)
        self.inspected.add(value.entry.node)
        return (value.array is None and self._inference[value.entry].dtype) or self.array_of(value)._data.dtype

    def read_mode(self, mode: str) -> None:
        if getattr(state, f"pinned_{mode}") is None:
            self.modes_read[mode] = self._outside[mode]

    def require(self, holds: Callable[[], bool], otherwise: str) -> None:
        """Add a guard on something that only the caller knows how to check."""
        self.conditions.append((holds, otherwise))

    def set_mode(self, mode: str, value: bool) -> None:
        """A mode that goes back to what the block found follows the caller again."""
        if self.modes_read.get(mode) == value and self._subgraph_start is None:
            setattr(state, mode, value)
            setattr(state, f"pinned_{mode}", None)
        else:
            tape.set_modes(*((value, None) if mode == "recording" else (None, value)))

    def read_value(self, array: Array) -> None:
        node = self.current(self.lift(array)).entry.node
        if node in self._varying:
            self.abandon(self.unrolled_because or "reads the value of an array")
        else:
            self.captured_read.update(
                (each, version_of(self.captured[each])) for each in walk([node]) if each in self.captured
            )

    # Writes

    def write(self, target: Array, source: Array) -> None:
        self.assign(self.lift(target), self.lift(source))

    def _sliced(self, node: Operation, source: Value, part: Value) -> None:
        assert source.array is not None and part.array is not None
        if not _is_always_view(node.values.key):
            found = Slice(source.entry, node.call, part.view_of is not None, node.origin or Origin())
            self._slices.append((found, storage_of(source.array._data), storage_of(part.array._data)))

    def assign(self, target: Value, source: Value) -> None:
        """Make ``target``, and any array of which it is a view, hold ``source`` from now on."""
        target, source = self.current(target), self.current(source)
        old, new = self.array_of(target), self.array_of(source)
        if new._data.dtype != old._data.dtype:
            source = self._add(self._node("Cast", source, dtype=old._data.dtype), [source], type(old), False)[0]
        if new._data.shape != old._data.shape:
            writes.overwrite(old, new)  # which explains
        chain, is_paused = [target], state.pinned_recording is False
        # A recorded write through a detached view changes the base's values but not its tape, which no node says.
        while chain[-1].view_of is not None and (is_paused or not chain[-1].is_detached_view):
            chain.append(self.current(chain[-1].view_of[0]))
        memory = storage_of(old._data)
        maker = self._makers.get(memory)
        if self._subgraph_start is not None and (maker is None or maker.serial < self._subgraph_start):
            self.abandon("writes to an outer array from inside a loop or a branch")
            return
        self._guard_slices(memory)
        if is_paused and self._is_needed_by_backward(memory):
            self.modes_read["recording"] = self._outside["recording"]
            if self._outside["recording"]:
                self.abandon("overwrites, under pause(), an array that a gradient needs")
        # Eager code may not write to a variable under record(), so nothing depends on its being changed.
        if writes.is_recorded_variable(old) or (state.dry and maker is None):
            self._move_to_copy(chain)
        entry, values = source.entry, self.array_of(source)
        with switched(trace=None):
            writes.overwrite(target.array, values)  # type: ignore[arg-type]
        self._repoint(chain, entry, is_paused)

    def _guard_slices(self, memory: Storage) -> None:
        for found, *memories in self._slices:
            if memory in memories and found not in self.views_read and found.source.node in self.nodes:
                if self._subgraph_start is None and found.source.node not in self._dynamic:
                    self.views_read.append(found)
                else:
                    self.abandon("writes to a slice that is a view at some sizes and a copy at others")

    def _is_needed_by_backward(self, memory: Storage) -> bool:
        """Eagerly, a write under ``pause()`` also changes the values that the tape holds. A graph has no such write."""
        held = self._held_in.get(memory, ())
        for node in self.nodes:
            if node.call is not None and node not in self._paused and node.call.differentiable:
                saves = node.call.op.saves
                if "output" in saves and Entry(node) in held:
                    return True
                # A replay overwrites an input too, and so changes what its own tape holds.
                if "inputs" in saves and any(entry in held and entry.node.call for entry in node.inputs):
                    return True
        return False

    def _move_to_copy(self, chain: Sequence[Value]) -> None:
        """Give an array and these views of it new memory. Any other view is out of date from now on."""
        memory, copy = storage_of(self.array_of(chain[0])._data), bind("_copy", {}, 1)
        for value in [*self._by_entry.values(), *self._variables.values()]:
            if value.array is not None and storage_of(value.array._data) is memory:
                value.version = -1
        for value in reversed(chain):
            source, call = (value is not chain[-1] and value.view_of) or (value, copy)
            arrays: list[Any] = [source.array]
            cls: Any = type(value.array)
            value.hold(dispatch.execute(call, arrays, cls, call is not copy)[0])
        self._makers[storage_of(self.array_of(chain[0])._data)] = chain[-1].entry.node

    def _repoint(self, chain: Sequence[Value], entry: Entry, is_paused: bool) -> None:
        """Make the graph say what a write has done to each array of ``chain``."""
        for value in chain:
            following = self._updated_base(value, entry) if value is not chain[-1] else None
            if is_paused:  # the array keeps its place on the tape
                detached = self._appended("_detach", value, [entry])
                entry = self._appended("_overwritten", value, [value.entry, detached])
            self._move(value, entry, is_paused)
            if following is not None:
                self._append(following)
                self._paused.update([following] * is_paused)
                entry = Entry(following)

    def _appended(self, op: str, value: Value, inputs: Sequence[Entry]) -> Entry:
        self._append(node := Node.of(op, f"{value.entry.node.name}{op}", inputs, self.origin()))
        return Entry(node)

    def _updated_base(self, view: Value, entry: Entry) -> Operation:
        assert view.view_of is not None
        base, call = view.view_of
        if call.op.name == "_index":
            inputs, op, attrs = [base.entry, entry], "_index_assign", {"key": call.attrs.key}
        else:
            inputs, op, attrs = [entry, base.entry], "reshape_like", {}
        return Node.of(op, f"{base.entry.node.name}_written", inputs, self.origin(), **attrs)

    def _move(self, value: Value, entry: Entry, is_paused: bool) -> None:
        if (variable := next((node for node, each in self._variables.items() if each is value), None)) is not None:
            self.written[variable] = value
            if self.paused_writes.setdefault(variable, is_paused) != is_paused and variable not in self.made_inside:
                self.abandon("writes to an input both under pause() and outside it")
        value.entry = entry
        self._hold(value, value.array)  # type: ignore[arg-type]
        self._by_entry.setdefault(entry, value)
        self._moved[id(value)] = value

    def check_variables(self) -> None:
        """Also notice an operator that changes an array itself, such as BatchNorm, mixed with writes to that array."""
        super().check_variables()
        entries = {entry for node, value in self.written.items() for entry in (Entry(node), value.entry)}
        if any(node.inputs[i] in entries for node in self.nodes if node.call for i in node.call.mutated):
            self.abandon("writes to an array that an operator also updates")


def _is_always_view(key: Sequence[Any]) -> bool:
    """Whether the key is some integers, at most one range without gaps, and then whole axes."""
    rest = list(itertools.dropwhile(lambda item: isinstance(item, int), (item for item in key if item is not None)))
    if rest and isinstance(rest[0], Span) and rest[0].step in (None, 1):
        rest = rest[1:]
    return all(item is Ellipsis or item == Span() for item in rest)
