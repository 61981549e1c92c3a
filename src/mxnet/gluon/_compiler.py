"""The traces of one hybridized block: when to replay one, when to make another, and when to stay eager."""

import copy
import inspect
import threading
import warnings
from collections import OrderedDict, deque
from collections.abc import Callable, Iterator
from typing import Any

from mxnet.gluon._tracing import Arguments, Replay, TracedRun
from reglue.backends.registry import Choice
from reglue.compile import tree
from reglue.compile.values import Remark
from reglue.core.errors import MXNetError
from reglue.core.modes import state
from reglue.core.report import current_origin
from reglue.core.source import Location, user_location
from reglue.graph.naming import NameManager

_KEYS_KEPT, _TRACES_PER_KEY = 32, 16
_TRACES_BEFORE_WARNING = 8
NOT_COMPILED: Any = object()


def warn_at(location: Location | None, message: str) -> None:
    filename, line = (location.filename, location.line) if location else ("<unknown>", 0)
    warnings.warn_explicit(message, UserWarning, filename, line)


def refusal(why: str) -> Callable[[Remark], None]:
    """Make an error of anything that would abandon a trace."""

    def refuse(remark: Remark) -> None:
        raise MXNetError(
            f"{why}: the block {remark.what}, which a graph cannot hold.\n"
            f"  at      {remark.origin.location}\n  block   {current_origin(remark.origin).block}\n"
            "  fix     Use operators instead, such as F.where or F.contrib.cond for a branch on a value."
        )

    return refuse


class Compiler:
    """It is given its block on each call, since holding it would make a cycle that keeps parameters alive."""

    def __init__(self, backend: Choice | None = None, strict: bool = False) -> None:
        self.backend, self.strict = backend, strict
        self.replays: OrderedDict[Any, list[Replay]] = OrderedDict()
        self.eager_because: Remark | None = None
        self.history: deque[str] = deque(maxlen=50)  # for debug.explain
        self._hooked: list[Any] | None = None  # the hook tables, below the block, that were not empty
        self._lock = threading.RLock()
        self._names: NameManager | None = None
        self._traces = 0
        self._pending_reason = "first call"
        self._said: set[str] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return Compiler, (self.backend, self.strict)

    def forget(self, why: str) -> None:
        with self._lock:
            if self.replays:
                self._pending_reason = why
            self.replays = OrderedDict()
            self._hooked = None

    def __iter__(self) -> Iterator[Replay]:
        return (replay for bucket in list(self.replays.values()) for replay in bucket)

    def __call__(self, block: Any, arguments: Arguments) -> Any:
        """Return the block's result, or NOT_COMPILED if this call has to be eager."""
        if self.eager_because is not None or self._has_hooks(block):
            return NOT_COMPILED
        arrays = arguments.leaves
        if arguments.opaque:
            return self._decline(block, f"takes a {type(arguments.opaque[0]).__name__}, which may change unseen")
        key = self._key(arguments)
        replay = self._find(key, arrays)
        if replay is None:
            if not all(each._ctx.is_beside(arrays[0]._ctx) for each in arrays):
                return self._decline(block, "takes arrays on several contexts")
            with self._lock:
                replay = self._find(key, arrays)
                if replay is None:
                    return self._trace(block, arguments, key)
        return replay(arrays, arguments.given)

    @staticmethod
    def _key(arguments: Arguments) -> Any:
        kinds = [(type(each), each._data.dim(), each._data.dtype, each._ctx) for each in arguments.leaves]
        return arguments.structure, state.np_shape, state.np_array, *kinds

    def _has_hooks(self, block: Any) -> bool:
        if self._hooked is None:
            below = [each for _, each in block._blocks_by_path()]
            for each in below:
                each._add_watcher(self)
            self._hooked = [t for each in below[1:] for t in (each._forward_hooks, each._forward_pre_hooks) if t]
            if self._hooked:
                self.history.append("eager while a block below it has a hook")
        return any(self._hooked)

    def _find(self, key: tuple[Any, ...], arrays: list[Any]) -> Replay | None:
        bucket = self.replays.get(key)
        if bucket is None:
            if self.replays:
                self._pending_reason = "the arguments differ in structure, plain values, rank, dtype or context"
            return None
        for replay in bucket[::-1]:
            objection = replay.recording.objection(arrays)
            if objection is None:
                if not replay.has_changed():
                    return replay
                self.forget("a list or dict among the attributes was changed")
                return None
            self._pending_reason = objection
        return None

    def _run(self, arguments: Arguments, run: TracedRun) -> tuple[Any, Replay]:
        if self._names is None:
            self._names = copy.deepcopy(NameManager._current.value)
            return run.run(arguments, self.backend)
        with copy.deepcopy(self._names):  # so that every trace names its nodes as the first did
            return run.run(arguments, self.backend)

    def _trace(self, block: Any, arguments: Arguments, key: Any) -> Any:
        run = TracedRun(block, dry=False, on_abandon=refusal("hybridize(strict=True)") if self.strict else None)
        result, replay = self._run(arguments, run)
        self._traces += 1
        self.history.append(f"trace {self._traces}: {self._pending_reason}")
        if run.abandoned is not None:
            for each in [block, *run.culprits]:
                if (compiler := getattr(each, "_compiler", None)) is not None:
                    compiler.eager_because = run.abandoned
            self._warn_of_fallback(block, run.abandoned)
            return result
        self._warn_of_unused(block, arguments, replay)
        if self._traces == _TRACES_BEFORE_WARNING:
            message = f"{block.name} has been traced {self._traces} times, which is slow. Why: {self._pending_reason}"
            warn_at(user_location(), message)
        if run.hooked is not None:
            self._hooked = [run.hooked._forward_hooks, run.hooked._forward_pre_hooks]
        elif run.settled:
            self._keep(key, replay, run)
        else:
            self._pending_reason = "the last trace stored an array in an attribute that held none"
        return result

    def _keep(self, key: Any, replay: Replay, run: TracedRun) -> None:
        for each in run.blocks.values():
            each._add_watcher(self)
        self.replays[key] = [*self.replays.pop(key, [])[1 - _TRACES_PER_KEY :], replay]
        if len(self.replays) > _KEYS_KEPT:
            self.replays.popitem(last=False)

    def kept(self, arguments: Arguments) -> Replay | None:
        """Return the trace that a call with these arguments would replay."""
        return None if arguments.opaque else self._find(self._key(arguments), arguments.leaves)

    def dry(self, block: Any, arguments: Arguments, purpose: str) -> Replay:
        """Return the trace for these arguments, making it without side effects if there is none."""
        with self._lock:
            replay = self.kept(arguments)
            if replay is None:
                run = TracedRun(block, dry=True, on_abandon=refusal(f"Cannot {purpose} {block.name}"))
                replay = self._run(arguments, run)[1]
            return replay

    def prepare(self, block: Any, arguments: Arguments) -> Replay:
        """Make and keep the trace for these arguments, without side effects."""
        with self._lock:
            run = TracedRun(block, dry=True, on_abandon=refusal(f"Cannot optimize {block.name}"))
            replay = self._run(arguments, run)[1]
            replay.recording.program  # noqa: B018 (the backend's passes run now, so that their errors come now)
            if run.settled and run.hooked is None and not arguments.opaque:
                self.history.append("traced by optimize_for")
                self._keep(self._key(arguments), replay, run)
            return replay

    def _decline(self, block: Any, what: str) -> Any:
        remark = Remark(what, current_origin())
        if self.strict:
            refusal("hybridize(strict=True)")(remark)
        if what not in self._said:
            self._said.add(what)
            self._warn_of_fallback(block, remark)
        return NOT_COMPILED

    def _warn_of_fallback(self, block: Any, remark: Remark) -> None:
        self.history.append(f"eager: it {remark}")
        message = f"{block.name} runs eagerly, with its children hybridized, because it {remark}"
        warn_at(remark.origin.location, message)

    def _warn_of_unused(self, block: Any, arguments: Arguments, replay: Replay) -> None:
        if replay.recording.unused:
            names = argument_names(block, arguments)
            unused = [names[position] for position in replay.recording.unused if names[position] not in self._said]
            self._said.update(unused)
            if unused:
                warn_at(user_location(), f"{block.name} does not use its input {', '.join(unused)}.")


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
