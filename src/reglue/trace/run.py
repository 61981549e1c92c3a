"""One traced run of a block. All that it does is a read, which is guarded; an effect, which is replayed; or else a
reason not to keep the trace."""

import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from reglue.array.array import Array
from reglue.core.devices import Context, current_context
from reglue.core.modes import state, switched
from reglue.core.source import Location, Origin, user_location
from reglue.core.storage import storage_of
from reglue.trace import tree
from reglue.trace.arguments import OPERANDS, Arguments, input_names, ungrouped
from reglue.trace.effects import Store
from reglue.trace.places import Records, array_in, arrays_in, is_equivalent
from reglue.trace.recording import Compile, Recording
from reglue.trace.snapshot import Assignment, Snapshot, StateGuard
from reglue.trace.tracer import Trace
from reglue.trace.values import MISSING, REVISION, GraphBreak, Value, Weight


class Replay(NamedTuple):
    """A recording, and what is needed to give its outputs back as the block did."""

    recording: Recording
    structure: Any
    stores: Sequence[Store]
    edits: Any  # the structure of what the block leaves in the lists and dicts among its arguments, if it changes any
    python: StateGuard
    is_settled: bool  # False if it changes an attribute so that the next call may take another way

    def __call__(self, arrays: Sequence[Array], given: Any = ()) -> Any:
        if self.structure is tree.LEAF and not (self.stores or self.edits):
            return self.recording(arrays)[0]
        return self.deliver(iter(self.recording(arrays)), given)

    def deliver(self, outputs: Iterator[Array], given: Any) -> Any:
        result = tree.unflatten(self.structure, outputs)
        for store in self.stores:
            store(outputs)
        if self.edits and given:
            tree.apply_edits(given, tree.unflatten(self.edits, outputs))
        return result


class NotAGraph(Exception):
    """The body of a loop or a branch did something that its subgraph would not do again."""


class TracedRun:
    """Runs a block once under a trace. Blocks report to it through ``state.trace.client``."""

    def __init__(self, block: Any, dry: bool, on_abandon: Callable[[GraphBreak], None] | None = None) -> None:
        self._block, self._dry, self._on_abandon = block, dry, on_abandon
        self.abandoned: GraphBreak | None = None  # what no graph can hold
        self.unkept: GraphBreak | None = None  # what a replay would not do, though a later run may not do it
        self.unsettled: GraphBreak | None = (
            None  # an assignment that a replay does make, but after which it does not hold
        )
        self.is_history = False  # what was not kept feeds the result: chance, or an array of the last call
        self.culprits: list[Any] = []  # the blocks that were running when it was abandoned
        self.hooked: Any = None  # a block with hooks, which a replay would not call
        self._assigned: dict[tuple[int, str], tuple[Any, Location | None]] = {}
        self._temporary: dict[int, Any] = {}  # the blocks that the run makes
        self._depth = 0
        self.snapshot = Snapshot([block], "forward" if block._traces_forward else "hybrid_forward")

    # What blocks and the tracer report

    def visit(self, block: Any) -> None:
        if block not in self.snapshot.reach and id(block) not in self._temporary:
            self.snapshot.add(block)
        if block._forward_hooks or block._forward_pre_hooks:
            self.hooked = block

    def assigning(self, block: Any, name: str) -> None:
        if "_children" not in vars(block):
            self._temporary[id(block)] = block
        elif id(block) not in self._temporary:
            if block not in self.snapshot.reach:
                self.snapshot.add(block)
            self._assigned[id(block), name] = block, user_location()

    def copied_from(self, source: Any) -> None:
        self.snapshot.copied_from(source)

    def fetched(self, weight: Weight) -> Array:
        if weight.is_ready():
            return weight.fetch()
        with self.snapshot.ignoring_draws():
            return weight.fetch()

    @contextmanager
    def watching(self, body: Any) -> Iterator[None]:
        """A subgraph holds operators only. So if ``body`` changes Python's state, undo that and raise NotAGraph."""
        before = Snapshot([*self.snapshot.reach.blocks, body])
        try:
            yield
        except Exception:
            before.restore()
            raise
        if before.change() or any(not is_equivalent(each.old, each.new) for each in before.assignments()):
            before.restore()
            raise NotAGraph("changes Python's state inside a loop or a branch")

    def _abandon(self, cause: GraphBreak) -> None:
        if self._on_abandon is not None:
            self._on_abandon(cause)
        self.abandoned = self.abandoned or cause
        self.culprits += state.blocks[self._depth :]

    def _find_weight(self, name: str) -> Weight | None:
        found = self._block.collect_params()._params.get(name)
        return None if found is None else found._trace_binding()

    # The run

    def run(self, arguments: Arguments, compile: Compile, restores: bool = True) -> tuple[Any, Replay]:
        """Return what the block returned, as arrays, and the means to do the same again.

        A dry run puts Python's state back afterwards, if it ``restores``.
        """
        block, arrays = self._block, arguments.leaves
        ctx: Context = arrays[0]._ctx if arrays else current_context()
        trace = Trace(ctx, arrays[0]._array_class, self._find_weight, self._abandon, self._dry)
        trace.client = self
        running = state.blocks if state.blocks and state.blocks[-1] is block else [*state.blocks, block]
        self._depth = len(running) - 1
        try:
            with switched(blocks=running), ctx, trace:
                result, edits = self._call(trace, arguments)
                return self._finish(trace, result, edits, arguments, compile)
        finally:
            trace.release()
            if self._dry and restores:
                self.snapshot.restore()

    def _call(self, trace: Trace, arguments: Arguments) -> tuple[Any, dict[int, Any]]:
        """Return the block's result, and its changes to the lists and dicts that it was given."""
        block, operands = self._block, []
        known = set(map(id, self.snapshot.reach.arrays))
        for name, array in zip(input_names(len(arguments.leaves)), arguments.leaves):
            # The block may also reach this array another way, and the trace has to tell the two apart.
            is_known = block._traces_forward or id(array) in known or array._label is not None
            value = trace.argument(name, array._alias(type(array)) if is_known else array)
            operands.append(trace.lower(value) if block._traces_forward else array._symbol_class._of([value]))
        args, kwargs = pair = arguments.rebuilt([operands[first] for first in arguments.repeats] or operands)
        edits = tree.Edits(pair)
        return block.forward(*args, **kwargs) if block._traces_forward else block._forward_symbols(*pair), edits.found()

    def _finish(
        self, trace: Trace, result: Any, edits: dict[int, Any], arguments: Arguments, compile: Compile
    ) -> tuple[Any, Replay]:
        leaves: list[Any] = []
        opaque: list[Any] = []
        structure = tree.flatten(ungrouped(result), OPERANDS, leaves, opaque)
        assignments = self._assignments()
        stores = [store for each in assignments if (store := self._store(each, leaves)) is not None]
        edited = tree.flatten(ungrouped(edits), OPERANDS, leaves, opaque) if edits else None
        if opaque:
            trace.abandon(f"returns a {type(opaque[0]).__name__}, which cannot be rebuilt")
        for mode in trace.modes_left():
            trace.abandon(f"leaves the {mode} mode switched")
        values: list[Value] = [trace.lift(each) if isinstance(each, Array) else each._values[0] for each in leaves]
        recording = Recording(trace, values, compile)
        used = {id(array) for array in trace.captured.values()} | trace.arrays_read
        self._judge(trace, assignments, used)
        # An argument is returned as itself, unless a write has moved its value to a copy.
        pairs = zip(trace.arguments.values(), arguments.leaves)
        given = {id(value): array for value, array in pairs if trace.array_of(value)._data is array._data}
        outputs = iter([given.get(id(value), trace.array_of(value)) for value in values])
        guard = StateGuard(self.snapshot, used)
        replay = Replay(recording, structure, stores, edited, guard, self.unsettled is None)
        return replay.deliver(outputs, () if self._dry else arguments.given), replay

    def _assignments(self) -> list[Assignment]:
        found = {(id(each.block), each.name): each for each in self.snapshot.assignments()}
        for key, (block, _) in self._assigned.items():
            value = vars(block).get(key[1], MISSING)
            if key not in found and arrays_in(value):  # it got the array that it had, but may have another next time
                found[key] = Assignment(block, key[1], value, value)
        return list(found.values())

    def _assignment_remark(self, assignment: Assignment) -> GraphBreak:
        block, name, *_ = assignment
        location = self._assigned.get((id(block), name), (None, self.snapshot.reach.lines.get(name)))[1]
        what = f"changes the parts of {block.name}" if name == REVISION else f"changes {block.name}.{name}"
        return GraphBreak(what, Origin(location))

    def _store(self, assignment: Assignment, leaves: list[Any]) -> Store | None:
        """Return the effect that makes an assignment again, if there is one, and add its arrays to ``leaves``."""
        block, name, old, new = assignment
        found: list[Any] = []
        opaque: list[Any] = []
        records = Records(known=self.snapshot.reach)
        structure = tree.flatten(ungrouped(new), OPERANDS, found, opaque, records)
        # A replay would make a copy of a list or a dict that was there before.
        is_shared = any(each in self.snapshot.reach for each in tree.containers([new, *records.fields]))
        if opaque or is_shared or any(array_in(each) is None for each in found):
            if not is_equivalent(old, new):
                self.unkept = self.unkept or self._assignment_remark(assignment)
            return None
        leaves += found
        return Store(weakref.ref(block), name, structure)

    def _judge(self, trace: Trace, assignments: Sequence[Assignment], used: set[int]) -> None:
        """Look for what the run has done that a replay would not."""
        captured = {id(array) for array in trace.captured.values()}
        for assignment in assignments:
            block, name, old, new = assignment
            cause = self._assignment_remark(assignment)
            if not is_equivalent(old, new) and any(id(array) in captured for array in arrays_in(old)):
                what = f"carries an array from one call to the next in {block.name}.{name}"
                self.unkept, self.is_history = cause._replace(what=what), True
                if not self._dry:
                    self._abandon(self.unkept)
                    self.culprits.append(block)
            elif not is_equivalent(old, new, used) and self.snapshot.reach.reader()(type(block), name):
                self.unsettled = self.unsettled or cause
        if not self.is_history and (change := self.snapshot.change()) is not None:
            cause, self.is_history = GraphBreak(change.what, Origin(change.location)), change.is_random
            self.unkept = cause if change.is_random else self.unkept or cause
        # An array that the block makes in a way that the tracer does not see would pass for one from outside.
        outside = {storage_of(array._data) for array in self.snapshot.reach.arrays}
        for node in trace.written.keys() & trace.captured.keys() - trace.made_inside:
            if storage_of(trace.captured[node]._data) not in outside:
                trace.abandon("writes to an array that is not a parameter, an argument or an attribute")
