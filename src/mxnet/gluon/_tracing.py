"""One traced run of a block: its arguments go in as values, and its results and side effects come out."""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from mxnet._dispatch import Symbolic
from mxnet.gluon._traced_parameter import Binding
from reglue.array.array import Array
from reglue.backends.registry import Choice
from reglue.compile import tree
from reglue.compile.recording import Recording
from reglue.compile.trace import Trace
from reglue.compile.values import Remark, Value
from reglue.core.devices import Context, current_context
from reglue.core.modes import state, switched

OPERANDS = (Array, Symbolic)
_OWN_FIELDS = frozenset({"_children", "_reg_params", "_forward_hooks", "_forward_pre_hooks", "_flags"})
_LARGEST_WATCHED = 1024


class Arguments(NamedTuple):
    """The arguments of a call, taken apart."""

    structure: Any  # of the pair (args, kwargs)
    leaves: list[Any]
    opaque: list[Any]
    given: Any = ()  # the pair itself, if it may hold lists or dicts

    @classmethod
    def of(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Arguments":
        if not kwargs:
            for each in args:
                if not isinstance(each, Array):
                    break
            else:
                return cls(_flat_structure(len(args)), list(args), [])
        leaves: list[Any] = []
        opaque: list[Any] = []
        return cls(tree.flatten((args, kwargs), OPERANDS, leaves, opaque), leaves, opaque, (args, kwargs))

    def rebuilt(self, leaves: Sequence[Any]) -> Any:
        return tree.unflatten(self.structure, iter(leaves))


@functools.cache
def _flat_structure(count: int) -> Any:
    """That of the usual call, on arrays alone."""
    return tree.flatten(((0,) * count, {}), int, [], [])


def input_names(count: int) -> list[str]:
    return ["data"] if count == 1 else [f"data{number}" for number in range(count)]


def ungrouped(result: Any) -> Any:
    """A group of outputs is a list, as the eager operator returns."""
    leaves: list[Any] = []
    structure = tree.flatten(result, Symbolic, leaves, [])
    return tree.unflatten(structure, (list(each) if len(each._values) > 1 else each for each in leaves))


class Replay(NamedTuple):
    """A recording, and what is needed to give its outputs back as the block did."""

    recording: Recording
    structure: Any
    # The attributes that the block sets to arrays, which are further outputs.
    stores: Sequence[tuple[weakref.ref[Any], str, Any]]
    # The lists and dicts among the attributes, each with a copy: they can change without being set.
    containers: Sequence[tuple[Any, Any]]
    edits: Any  # the structure of what the block leaves in the lists and dicts among its arguments, if it changes any

    def __call__(self, arrays: Sequence[Array], given: Any = ()) -> Any:
        if self.structure is tree.LEAF and not (self.stores or self.edits):
            return self.recording(arrays)[0]
        outputs = iter(self.recording(arrays))
        result = tree.unflatten(self.structure, outputs)
        for block, name, structure in self.stores:
            value = tree.unflatten(structure, outputs)
            if (alive := block()) is not None:
                vars(alive)[name] = value
        if self.edits and given:
            tree.apply_edits(given, tree.unflatten(self.edits, outputs))
        return result

    def has_changed(self) -> bool:
        for container, snapshot in self.containers:  # noqa: SIM110 (this runs on every call)
            if _differs(container, snapshot):
                return True
        return False


class _Same:
    """Stands in a snapshot for an object that is compared by identity."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return self.item is other

    __hash__ = None  # type: ignore[assignment]


def _snapshot(item: Any, depth: int = 0) -> Any:
    if isinstance(item, int | float | str | type(None)):
        return item
    if depth < 4 and isinstance(item, list | tuple | dict | set) and len(item) <= _LARGEST_WATCHED:
        if isinstance(item, dict):
            return {key: _snapshot(value, depth + 1) for key, value in item.items()}
        if isinstance(item, set):
            return set(item)
        return (list if isinstance(item, list) else tuple)(_snapshot(each, depth + 1) for each in item)
    return _Same(item)


class TracedRun:
    """Runs a block once under a trace. Blocks report to it through ``state.trace.client``."""

    def __init__(self, block: Any, dry: bool, on_abandon: Callable[[Remark], None] | None = None) -> None:
        self._block, self._dry, self._on_abandon = block, dry, on_abandon
        self.blocks: dict[int, Any] = {id(each): each for _, each in block._blocks_by_path()}
        self.abandoned: Remark | None = None
        self.culprits: list[Any] = []  # the blocks that were running when it was abandoned
        self.hooked: Any = None  # a block with hooks, which a replay would not call
        self.settled = True  # False if the next call may take another way, since an attribute changed its form
        self._set: dict[tuple[int, str], tuple[Any, Any, bool]] = {}
        self._depth = 0

    def visit(self, block: Any) -> None:
        self.blocks[id(block)] = block
        if block._forward_hooks or block._forward_pre_hooks:
            self.hooked = block

    def attribute_set(self, block: Any, name: str, old: Any, existed: bool) -> None:
        if id(block) in self.blocks and name not in block._children and name not in block._reg_params:
            self._set.setdefault((id(block), name), (block, old, existed))

    def _abandon(self, remark: Remark) -> None:
        if self._on_abandon is not None:
            self._on_abandon(remark)
        self.abandoned = self.abandoned or remark
        self.culprits += state.blocks[self._depth :]

    def _find_weight(self, name: str) -> Binding | None:
        found = self._block.collect_params()._params.get(name)
        return None if found is None else found._trace_binding()

    def run(self, arguments: Arguments, backend: Choice | None = None) -> tuple[Any, Replay]:
        """Return what the block returned, as arrays, and the means to do the same again."""
        block, arrays = self._block, arguments.leaves
        ctx: Context = arrays[0]._ctx if arrays else current_context()
        trace = Trace(ctx, arrays[0]._array_class, self._find_weight, self._abandon, self._dry)
        trace.client = self
        running = state.blocks if state.blocks and state.blocks[-1] is block else [*state.blocks, block]
        self._depth = len(running) - 1
        before = self._containers()
        try:
            with switched(blocks=running), ctx, trace:
                result, edits = self._call(trace, arguments)
                return self._finish(trace, result, edits, arguments, before, backend)
        finally:
            trace.release()
            if self._dry:
                self._undo()

    def _call(self, trace: Trace, arguments: Arguments) -> tuple[Any, dict[int, Any]]:
        """Return the block's result, and its changes to the lists and dicts that it was given."""
        block, names = self._block, input_names(len(arguments.leaves))
        if block._traces_forward:
            # Each argument gets an array of its own, as one array may be passed twice.
            values = [trace.argument(name, each._alias(type(each))) for name, each in zip(names, arguments.leaves)]
            args, kwargs = arguments.rebuilt([trace.lower(value) for value in values])
            edits = tree.Edits((args, kwargs))
            return block.forward(*args, **kwargs), edits.found()
        symbols = [each._symbol_class._of([trace.argument(name, each)]) for name, each in zip(names, arguments.leaves)]
        edits = tree.Edits(pair := arguments.rebuilt(symbols))
        return block._forward_symbols(*pair), edits.found()

    def _finish(
        self,
        trace: Trace,
        result: Any,
        edits: dict[int, Any],
        arguments: Arguments,
        before: Sequence[tuple[Any, Any]],
        backend: Choice | None,
    ) -> tuple[Any, Replay]:
        leaves: list[Any] = []
        opaque: list[Any] = []
        structure = tree.flatten(ungrouped(result), OPERANDS, leaves, opaque)
        if opaque:
            trace.abandon(f"returns a {type(opaque[0]).__name__}, which cannot be rebuilt")
        stores, arrays = self._stores(trace, leaves, before), arguments.leaves
        edited = tree.flatten(ungrouped(edits), OPERANDS, leaves, opaque) if edits else None
        values: list[Value] = [trace.lift(each) if isinstance(each, Array) else each._values[0] for each in leaves]
        recording = Recording(trace, values, backend)
        # An argument is returned as itself, unless a write has moved its value to a copy.
        given = {id(v): x for v, x in zip(trace.arguments.values(), arrays) if trace.array_of(v)._data is x._data}
        outputs = iter([given.get(id(value), trace.array_of(value)) for value in values])
        result = tree.unflatten(structure, outputs)
        for block, name, stored in stores:
            vars(block())[name] = tree.unflatten(stored, outputs)
        if edited and arguments.given and not self._dry:
            tree.apply_edits(arguments.given, tree.unflatten(edited, outputs))
        return result, Replay(recording, structure, stores, self._containers(), edited)

    def _stores(self, trace: Trace, leaves: list[Any], before: Sequence[tuple[Any, Any]]) -> list[Any]:
        """Find the attributes that now hold arrays of this run, and add those arrays to ``leaves``."""
        stores = []
        for (_, name), (block, old, _) in self._set.items():
            found: list[Any] = []
            structure = tree.flatten(ungrouped(vars(block).get(name)), OPERANDS, found, [])
            if not found or any(isinstance(each, Symbolic) and each._values[0].array is None for each in found):
                continue
            previous: list[Any] = []
            if not _same_form(tree.flatten(old, OPERANDS, previous, []), structure):
                self.settled = False
            if not self._dry and any(_is_captured(trace, each) for each in previous):
                trace.abandon(f"carries an array from one call to the next in {block.name}.{name}")
            stores.append((weakref.ref(block), name, structure))
            leaves += found
        for container, snapshot in before if not self._dry else ():
            if _differs(container, snapshot):
                found = []
                tree.flatten(container, OPERANDS, found, [])
                if any(trace.knows(e) if isinstance(e, Array) else e._values[0].trace is trace for e in found):
                    trace.abandon(f"puts an array into a {type(container).__name__} that outlives the call")
        return stores

    def _containers(self) -> list[tuple[Any, Any]]:
        return [
            (value, _snapshot(value))
            for block in self.blocks.values()
            for name, value in vars(block).items()
            if isinstance(value, list | dict | set) and name not in _OWN_FIELDS and len(value) <= _LARGEST_WATCHED
            if (id(block), name) not in self._set
        ]

    def _undo(self) -> None:
        for (_, name), (block, old, existed) in self._set.items():
            if existed:
                vars(block)[name] = old
            else:
                vars(block).pop(name, None)


def _differs(container: Any, snapshot: Any) -> bool:
    try:
        return bool(snapshot != container)
    except (ValueError, TypeError):  # a number has given way to an array
        return True


def _same_form(a: Any, b: Any) -> bool:
    return list(tree.paths(a, "")) == list(tree.paths(b, ""))


def _is_captured(trace: Trace, operand: Any) -> bool:
    array = operand if isinstance(operand, Array) else operand._values[0].array
    return any(array is each for each in trace.captured.values())
