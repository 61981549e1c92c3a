"""Timing operators, and writing a Chrome trace that has their block paths and source lines."""

import atexit
import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch

from reglue.array.array import A, Array
from reglue.array.tape import steps_between
from reglue.core import settings
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetValueError, suggestion
from reglue.core.modes import state
from reglue.core.report import current_origin
from reglue.formats import files
from reglue.ops.call import Call

__all__ = [
    "Counter",
    "Domain",
    "Event",
    "Frame",
    "Marker",
    "Task",
    "dump",
    "dump_profile",
    "dumps",
    "pause",
    "profiler_set_config",
    "profiler_set_state",
    "resume",
    "set_config",
    "set_state",
]

_DEFAULTS: dict[str, Any] = {
    "filename": "profile.json",
    "profile_all": False,
    "profile_symbolic": True,
    "profile_imperative": True,
    "profile_memory": True,
    "profile_api": True,
    "continuous_dump": False,
    "dump_period": 1.0,
    "aggregate_stats": False,
    "profile_process": "worker",
}


class _Profile:
    def __init__(self) -> None:
        self.config = dict(_DEFAULTS)
        self.running = self.paused = False
        self.events: list[dict[str, Any]] = []
        self.durations: dict[tuple[str, str], list[float]] = defaultdict(list)
        self.last_dump = 0.0

    def add(self, phase: str, category: str, name: str, start: float | None = None, **more: Any) -> None:
        if not self.running or self.paused:
            return
        now = _now()
        event = {"ph": phase, "cat": category, "name": name, "pid": os.getpid(), "tid": threading.get_ident(), **more}
        self.events.append(event | ({"ts": now} if start is None else {"ts": start, "dur": now - start}))
        if start is not None:
            self.durations[category, name].append((now - start) / 1000)
        if self.config["continuous_dump"] and now - self.last_dump > self.config["dump_period"] * 1e6:
            dump(finished=False)

    def wants(self, what: str) -> bool:
        return bool(self.config["profile_all"] or self.config[f"profile_{what}"])


_profile = _Profile()


def _now() -> float:
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() * 1e6


def _time_operator(call: Call, inputs: Sequence[Array], compute: Callable[[], list[A]]) -> list[A]:
    node = state.node
    if _profile.paused or not _profile.wants("imperative" if node is None else "symbolic"):
        return compute()
    location, block, _ = current_origin(node and node.origin)
    facts: dict[str, Any] = {"block": block and block.dotted, "line": location and str(location)}
    facts["shapes"] = [list(array._data.shape) for array in inputs]
    start = _now()
    outputs = compute()
    if _profile.wants("memory"):
        facts["output bytes"] = sum(array._data.nbytes for array in outputs)
    _profile.add("X", "operator", call.op.title, start, args=facts)
    name, starts = f"_backward_{call.op.title}", list[float]()
    for step, _edges in steps_between(inputs, outputs):
        step.register_prehook(lambda _: starts.append(_now()))
        step.register_hook(lambda *_: _profile.add("X", "operator", name, starts.pop(), args=facts))
    return outputs


def _this_process(profile_process: str) -> None:
    require(profile_process == "worker", "There are no server processes to profile: profile_process must be 'worker'.")


def set_config(**kwargs: Any) -> None:
    """Choose the ``filename`` of the trace and what goes into it.

    ``profile_imperative`` times eager operators, ``profile_symbolic`` those of graphs, and ``profile_memory`` notes
    the size of their outputs; ``profile_all`` does all three. ``continuous_dump`` writes the file every
    ``dump_period`` seconds. There are no C API calls for ``profile_api`` to time, and the totals that
    ``aggregate_stats`` asked for are always kept.
    """
    for name in kwargs:
        if name not in _DEFAULTS:
            raise MXNetValueError(f"The profiler has no setting {name!r}.{suggestion(name, _DEFAULTS)}")
    _this_process(kwargs.get("profile_process", "worker"))
    _profile.config = _DEFAULTS | kwargs


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start ('run') or 'stop' timing the calling thread's operators. Meanwhile graphs run one operator at a time."""
    _this_process(profile_process)
    require(state in ("run", "stop"), f"state must be 'run' or 'stop', but it is {state!r}.")
    _observe(state == "run")
    if _profile.running and state == "stop" and _profile.config["continuous_dump"]:
        dump(finished=False)
    _profile.running = state == "run"


def _observe(active: bool) -> None:
    state.observers = tuple(each for each in state.observers if each is not _time_operator) + (_time_operator,) * active


def pause(profile_process: str = "worker") -> None:
    """Leave out what follows, until ``resume``."""
    _this_process(profile_process)
    _profile.paused = True


def resume(profile_process: str = "worker") -> None:
    """Go on after ``pause``."""
    _this_process(profile_process)
    _profile.paused = False


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the trace, for chrome://tracing or Perfetto. If ``finished``, also stop and forget it."""
    _this_process(profile_process)
    _profile.last_dump = _now()
    with files.replacing(_profile.config["filename"]) as file:
        file.write(json.dumps({"traceEvents": _profile.events, "displayTimeUnit": "ms"}).encode())
    if finished:
        _observe(False)
        _profile.running, _profile.events = False, []


@atexit.register
def _dump_unwritten() -> None:
    if _profile.running and _profile.events:
        dump()


_COLUMNS: dict[str, tuple[str, Callable[[list[float]], float]]] = {
    "count": ("Count", len),
    "total": ("Total", sum),
    "min": ("Min", min),
    "max": ("Max", max),
    "avg": ("Avg", lambda times: sum(times) / len(times)),
}


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """Return the times in milliseconds per operator, as a 'table' or as 'json'."""
    require(sort_by in _COLUMNS, f"sort_by must be one of {list(_COLUMNS)}, but it is {sort_by!r}.")
    require(format in ("table", "json"), f"format must be 'table' or 'json', but it is {format!r}.")
    rows = sorted(_profile.durations.items(), key=lambda row: _COLUMNS[sort_by][1](row[1]), reverse=not ascending)
    groups: dict[str, dict[str, dict[str, float]]] = {}
    for (category, name), times in rows:
        groups.setdefault(category, {})[name] = {title: measure(times) for title, measure in _COLUMNS.values()}
    if reset:
        _profile.durations.clear()
    if format == "json":
        return json.dumps({"Time": groups, "Memory": {}, "Unit": {"Time": "ms", "Memory": "kB"}})
    lines = []
    for category, group in groups.items():
        lines += ["", f"{category + ' (ms)':<36}" + "".join(f"{title:>12}" for title, _ in _COLUMNS.values())]
        lines += [f"{name:<36}" + "".join(f"{v:>12.6g}" for v in row.values()) for name, row in group.items()]
    return "\n".join(lines)


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The former ``set_config``. ``mode`` is 'symbolic' or 'all'."""
    one_of("mode", mode, ("symbolic", "all"))
    set_config(filename=filename, profile_imperative=mode == "all")


def profiler_set_state(state: str = "stop") -> None:
    """The former name of ``set_state``."""
    set_state(state)


def dump_profile() -> None:
    """The former name of ``dump``."""
    dump()


if settings.PROFILER_AUTOSTART.get():
    set_state("run")


class _Named:
    def __init__(self, domain: "Domain | None", name: str) -> None:
        self.domain, self.name = domain, name
        self._category = "event" if domain is None else domain.name

    def __str__(self) -> str:
        return self.name


class Domain:
    """A heading for your own tasks, frames, counters and markers."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __str__(self) -> str:
        return self.name

    def new_task(self, name: str) -> "Task":
        """Return a task under this heading."""
        return Task(self, name)

    def new_frame(self, name: str) -> "Frame":
        """Return a frame under this heading."""
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> "Counter":
        """Return a counter under this heading."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> "Marker":
        """Return a marker under this heading."""
        return Marker(self, name)


class Task(_Named):
    """A span of time that you mark yourself."""

    _start: float | None = None

    def start(self) -> None:
        """Begin the span."""
        self._start = _now()

    def stop(self) -> None:
        """End the span."""
        require(self._start is not None, f"{self.name} has not been started.")
        _profile.add("X", self._category, self.name, self._start)


class Frame(Task):
    """A span that repeats, such as one batch."""


class Event(Task):
    """A span that belongs to no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(None, name)


class Counter(_Named):
    """A number that the trace plots over time."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        super().__init__(domain, name)
        self._value = 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Set the number."""
        self._value = value
        _profile.add("C", self._category, self.name, args={self.name: value})

    def increment(self, delta: int = 1) -> None:
        """Add to the number."""
        self.set_value(self._value + delta)

    def decrement(self, delta: int = 1) -> None:
        """Subtract from the number."""
        self.set_value(self._value - delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Named):
    """A moment that you mark yourself."""

    def mark(self, scope: str = "process") -> None:
        """Mark this moment, across the 'global' trace, the 'process', or just the 'thread' or 'task'."""
        one_of("scope", scope, ("global", "process", "thread", "task", "marker"))
        _profile.add("i", self._category, self.name, s={"global": "g", "process": "p"}.get(scope, "t"))
