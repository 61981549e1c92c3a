"""The traces of one hybridized block: when to replay one, when to make another, and when to stay eager."""

import copy
import inspect
import operator
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from reglue.core.caches import Latest
from reglue.core.errors import MXNetError
from reglue.core.forking import new_lock
from reglue.core.modes import state
from reglue.core.report import current_origin
from reglue.core.source import Location, Origin, user_location
from reglue.graph.graph import Graph
from reglue.graph.naming import NameManager
from reglue.trace import tree
from reglue.trace.arguments import Arguments
from reglue.trace.recording import Compile
from reglue.trace.run import Replay, TracedRun
from reglue.trace.values import REVISION, GraphBreak

_KEYS_KEPT, _TRACES_PER_KEY = 32, 16
_TRACES_BEFORE_WARNING = 8
_STALE_KEPT = 3  # of a key's traces for other values of Python's state. Each may hold packed weights.
# Tracing costs several eager calls. A trace that changes the state runs up a debt, as does one made for changed
# state; replays pay it off. At the limit the block stays eager.
_DEBT_OF_CHANGING, _DEBT_OF_CHANGED, _DEBT_LIMIT = 16, 10, 64
_VALUE_FIX = "Use operators instead, such as F.where or F.contrib.cond for a branch on a value."
STATE_FIX = "Take the state as an input and return the new one, or change it only if autograd.is_training()."
_KIND = operator.attrgetter("__class__", "_data.ndim", "_data.dtype", "_ctx.device_typeid", "_ctx.device_id")
_SPEC = operator.attrgetter("__class__", "_data.shape", "_data.dtype", "_ctx")
_MODES = operator.attrgetter(
    "trace", "dry", "compiling", "observers", "training", "recording", "np_shape", "np_array", "casting"
)
_SWITCHES = operator.attrgetter("_active", "_op_hook", "_last_call_made")
NOT_COMPILED: Any = object()


def warn_at(location: Location | None, message: str) -> None:
    filename, line = (location.filename, location.line) if location else ("<unknown>", 0)
    warnings.warn_explicit(message, UserWarning, filename, line)


def refusal(why: str) -> Callable[..., None]:
    """Make an error of anything that would abandon a trace."""

    def refuse(cause: GraphBreak, fix: str = _VALUE_FIX) -> None:
        raise MXNetError(
            f"{why}: the block {cause.what}, which a graph cannot hold.\n"
            f"  at      {cause.origin.location}\n  block   {current_origin(cause.origin).block}\n"
            f"  fix     {fix}"
        )

    return refuse


class TraceCache:
    """It is given its block on each call, since holding it would make a cycle that keeps parameters alive."""

    def __init__(self, compile: Compile, strict: bool = False) -> None:
        self.compile, self.strict = compile, strict
        self.replays: Latest[Any, list[Replay]] = Latest(_KEYS_KEPT)
        self.eager_because: GraphBreak | None = None
        self.history: deque[str] = deque(maxlen=50)  # for debug.explain
        self._hooked: list[Any] = []  # the hook tables, below the block, that were not empty
        self._lock = new_lock()
        self._names: NameManager | None = None
        self._traces = self._debt = 0
        self._pending_reason = "first call"
        self._said: set[Any] = set()
        self._latest: tuple[Any, Replay] | None = None  # the last call's signature, and what served it

    def forget(self, why: str) -> None:
        with self._lock:
            if self.replays:
                self._pending_reason = why
            self.replays, self._latest = Latest(_KEYS_KEPT), None

    def __iter__(self) -> Iterator[Replay]:
        return (replay for bucket in list(self.replays.values()) for replay in bucket)

    def __call__(self, block: Any, arguments: Arguments) -> Any:
        """Return the block's result, or NOT_COMPILED if this call has to be eager."""
        self._latest = None
        if self.eager_because is not None or (self._hooked and any(self._hooked)):
            return NOT_COMPILED
        arrays = arguments.leaves
        if arguments.opaque:
            return self._decline(block, f"takes a {type(arguments.opaque[0]).__name__}, which may change unseen")
        key = self._key(block, arguments)
        replay = self._find(key, arrays)
        if replay is None:
            if self._has_hooks(block):
                return NOT_COMPILED
            if not all(each._ctx.is_beside(arrays[0]._ctx) for each in arrays):
                return self._decline(block, "takes arrays on several contexts")
            with self._lock:
                replay = self._find(key, arrays)
                if replay is None:
                    return self._trace(block, arguments, key)
        if self._debt > 0:
            self._debt -= 2
        elif not (arguments.given or arguments.repeats) and replay.recording.guards_only_the_call:
            self._latest = _signature(block, arrays), replay
        return replay(arrays, arguments.given)

    def repeat(self, block: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run a call that has the modes, shapes and types of the last one, without a search. Else NOT_COMPILED."""
        if (latest := self._latest) is None or kwargs:
            return NOT_COMPILED
        try:
            signature = _signature(block, args)
        except AttributeError:  # not all are arrays
            return NOT_COMPILED
        if signature != latest[0] or len(set(map(id, args))) < len(args) or latest[1].python.failure() is not None:
            return NOT_COMPILED
        return latest[1](args)

    @staticmethod
    def _key(block: Any, arguments: Arguments) -> Any:
        """The block is part of it because ``copy.copy`` makes two blocks share one cache."""
        kinds = list(map(_KIND, arguments.leaves))
        repeats = len(kinds) > 1 and arguments.repeats
        return id(block), arguments.structure, repeats, state.np_shape, state.np_array, state.casting, *kinds

    def _has_hooks(self, block: Any) -> bool:
        below = [each for _, each in block._blocks_by_path()][1:]
        self._hooked = [table for each in below for table in (each._forward_hooks, each._forward_pre_hooks) if table]
        if self._hooked:
            self.history.append("eager while a block below it has a hook")
        return bool(self._hooked)

    def _find(self, key: tuple[Any, ...], arrays: list[Any]) -> Replay | None:
        bucket = self.replays.get(key)
        if bucket is None:
            if self.replays:
                self._pending_reason = "the arguments differ in structure, plain values, rank, dtype or context"
            return None
        for replay in bucket[::-1]:
            # Python's state comes first: if a part was replaced, the other guards speak of one that is gone.
            if (name := replay.python.failure()) is not None:
                self._pending_reason = f"{_described(name)} has changed"
            elif (reason := replay.recording.failed_guard(arrays)) is not None:
                self._pending_reason = reason
            else:
                return replay
        return None

    def _run(self, arguments: Arguments, run: TracedRun, restores: bool = True) -> tuple[Any, Replay]:
        if self._names is None:
            self._names = copy.deepcopy(NameManager._current.value)
            return run.run(arguments, self.compile, restores)
        with copy.deepcopy(self._names):  # so that every trace names its nodes as the first did
            return run.run(arguments, self.compile, restores)

    def _trace(self, block: Any, arguments: Arguments, key: Any) -> Any:
        changed = self._drop_stale(key)
        run = TracedRun(block, dry=False, on_abandon=refusal("hybridize(strict=True)") if self.strict else None)
        result, replay = self._run(arguments, run)
        self._traces += 1
        self.history.append(f"trace {self._traces}: {self._pending_reason}")
        if cause := run.abandoned or self._in_debt(run.unkept or run.unsettled, changed):
            self._fall_back(block, cause, run.culprits)
            return result
        self._warn_of_unused(block, arguments, replay)
        if self._traces == _TRACES_BEFORE_WARNING:
            message = f"{block.name} has been traced {self._traces} times, which is slow. Why: {self._pending_reason}"
            warn_at(user_location(), message)
        if run.hooked is not None:
            self._hooked = [run.hooked._forward_hooks, run.hooked._forward_pre_hooks]
        elif run.unkept is None:
            self._keep(key, replay)
        else:
            self._pending_reason = f"the last run {run.unkept}"
        return result

    def _drop_stale(self, key: Any) -> GraphBreak | None:
        """Drop most traces for other values of Python's state. If all were such, return what has changed."""
        bucket = self.replays.get(key, [])
        failures = [(replay, name) for replay in bucket if (name := replay.python.failure()) is not None]
        if not failures:
            return None
        dropped = [replay for i, (replay, name) in enumerate(failures[::-1]) if i >= _STALE_KEPT or name == REVISION]
        self.replays[key] = [replay for replay in bucket if not any(replay is each for each in dropped)]
        replay, name = failures[-1]
        cause = GraphBreak(f"reads {_described(name)}, which keeps changing,", Origin(replay.python.lines.get(name)))
        return cause if len(failures) == len(bucket) and name != REVISION else None

    def _in_debt(self, changing: GraphBreak | None, changed: GraphBreak | None) -> GraphBreak | None:
        """Return the reason to stay eager, if the block's state does not settle."""
        self._debt += _DEBT_OF_CHANGING if changing else _DEBT_OF_CHANGED if changed and not self.strict else 0
        if self._debt < _DEBT_LIMIT:
            return None
        if changing and self.strict:
            refusal("hybridize(strict=True)")(changing, STATE_FIX)
        return changing or changed

    def _fall_back(self, block: Any, cause: GraphBreak, culprits: list[Any]) -> None:
        for each in [block, *culprits]:
            if (cache := getattr(each, "_compiler", None)) is not None:
                cache.eager_because = cause
                cache.forget(str(cause))
        self._warn_of_fallback(block, cause)
        # A child may meet the same cause when it is traced alone, and one warning is enough.
        for _, each in block._blocks_by_path():
            if (cache := getattr(each, "_compiler", None)) is not None:
                cache._said.add(str(cause))

    def _keep(self, key: Any, replay: Replay) -> None:
        self.replays.keep(key, [*self.replays.get(key, [])[1 - _TRACES_PER_KEY :], replay])

    def kept(self, block: Any, arguments: Arguments) -> Replay | None:
        """Return the trace that a call with these arguments would replay."""
        return None if arguments.opaque else self._find(self._key(block, arguments), arguments.leaves)

    def dry(self, block: Any, arguments: Arguments, purpose: str) -> Replay:
        """Return a trace that holds for every call with such arguments, and leave the block as it is."""
        refuse = refusal(f"Cannot {purpose} {block.name}")
        with self._lock:
            if (replay := self.kept(block, arguments)) is not None and replay.is_settled:
                return replay
            first = TracedRun(block, dry=True, on_abandon=refuse)
            try:
                replay = self._run(arguments, first, restores=False)[1]
                if first.unkept and first.is_history:
                    refuse(first.unkept, STATE_FIX)
                if cause := first.unkept or first.unsettled:  # harmless, as a count of calls is, if the graph stays
                    again = self._run(arguments, TracedRun(block, dry=True, on_abandon=refuse))[1]
                    if _outline(again) != _outline(replay):
                        refuse(cause._replace(what=f"{cause.what}, and computes otherwise after that"), STATE_FIX)
            finally:
                first.snapshot.restore()
            return replay

    def prepare(self, block: Any, arguments: Arguments) -> Replay:
        """Make and keep the trace for these arguments, without side effects."""
        with self._lock:
            run = TracedRun(block, dry=True, on_abandon=refusal(f"Cannot optimize {block.name}"))
            replay = self._run(arguments, run)[1]
            replay.recording.program  # noqa: B018 (the backend's passes run now, so that their errors come now)
            if run.unkept is None and run.hooked is None and not arguments.opaque:
                self.history.append("traced by optimize_for")
                self._keep(self._key(block, arguments), replay)
            return replay

    def _decline(self, block: Any, what: str) -> Any:
        cause = GraphBreak(what, current_origin())
        if self.strict:
            refusal("hybridize(strict=True)")(cause)
        if what not in self._said:
            self._said.add(what)
            self._warn_of_fallback(block, cause)
        return NOT_COMPILED

    def _warn_of_fallback(self, block: Any, cause: GraphBreak) -> None:
        self.history.append(f"eager: it {cause}")
        message = f"{block.name} runs eagerly, with its children hybridized, because it {cause}"
        if str(cause) not in self._said:
            warn_at(cause.origin.location, message)

    def _warn_of_unused(self, block: Any, arguments: Arguments, replay: Replay) -> None:
        repeats = arguments.repeats
        if positions := [each for each in replay.recording.unused if not repeats or repeats[each] == each]:
            names = argument_names(block, arguments)
            unused = [names[position] for position in positions if names[position] not in self._said]
            self._said.update(unused)
            if unused:
                warn_at(user_location(), f"{block.name} does not use its input {', '.join(unused)}.")


def _signature(block: Any, arrays: Sequence[Any]) -> tuple[Any, ...]:
    return id(block), _SWITCHES(block), _MODES(state), *map(_SPEC, arrays)


def _described(name: str) -> str:
    return "a part, a hook or the dtype of a block" if name == REVISION else name


def _outline(replay: Replay) -> Any:
    """Return a value that is equal for two traces if they compute the same results."""
    recording = replay.recording
    heads = recording.graph.heads[: len(list(tree.paths(replay.structure, "")))]
    sources: dict[Any, Any] = {node: number for number, node in enumerate(recording.arguments)}
    sources |= {node: weight.key for node, weight in recording.weights.items()}
    for node, array in recording.captured.items():
        sources[node] = repr(array._data.tolist()) if node in recording.made_inside else id(array)

    def outline(graph: Graph) -> Any:
        numbers = {node: number for number, node in enumerate(graph.nodes)}
        return [
            (node.op, node.attrs, [(numbers[n], i) for n, i in node.inputs], list(map(outline, node.subgraphs)))
            if node.call
            else sources.get(node)
            for node in graph.nodes
        ]

    return outline(Graph.of(heads))


def argument_names(block: Any, arguments: Arguments) -> list[str]:
    """Name each array among the arguments as the block's own code does."""
    function, skipped = (block.forward, 0) if block._traces_forward else (block.hybrid_forward, 1)
    named = [p.name for p in inspect.signature(function).parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    positional, keywords = arguments.structure.children
    names = dict(enumerate(named[skipped:]))
    parts = [(names.get(i, f"number {i}"), child) for i, child in enumerate(positional.children)]
    return [
        path for name, child in [*parts, *zip(keywords.keys, keywords.children)] for path in tree.paths(child, name)
    ]
