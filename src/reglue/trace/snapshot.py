"""The Python state that a run started from: what the run changed of it, and whether it is the same again."""

import itertools
import operator
import random
import threading
import weakref
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from reglue.core.source import Location
from reglue.trace import places
from reglue.trace.places import Place, is_equivalent
from reglue.trace.reach import Reach
from reglue.trace.values import MISSING, Watched, latest_edit

_MOST_PROBES = 50_000


def _fields(block: Watched) -> dict[str, Any]:
    skipped = block._unwatched
    return {name: value for name, value in list(vars(block).items()) if name not in skipped}


class Assignment(NamedTuple):
    """An attribute of a block that holds another object than it did. Either may be ``MISSING``."""

    block: Any
    name: str
    old: Any
    new: Any


class Change(NamedTuple):
    what: str
    location: Location | None
    is_random: bool = False


class Snapshot:
    """Take it before the run."""

    def __init__(self, roots: Sequence[Any], entry: str = "forward") -> None:
        self.reach = Reach(entry)
        self._blocks: list[tuple[Watched, dict[str, Any]]] = []
        self._streams: list[Place] = []
        self._streams_taken = 0
        self.add(*roots)
        # Loaders draw numbers in other threads, so there it takes a sign that the block does.
        if self.reach.lines and ("random" in self.reach.lines or threading.active_count() == 1):
            shared = (random.random.__self__, np.random.random.__self__)  # type: ignore[attr-defined]
            self._streams += [places.stream(each, "random") for each in shared]

    def add(self, *roots: Any) -> None:
        self.reach.add(*roots)
        self._blocks += [(block, _fields(block)) for block in self.reach.blocks[len(self._blocks) :]]
        self._streams += [places.stream(*each) for each in self.reach.generators[self._streams_taken :]]
        self._streams_taken = len(self.reach.generators)

    def copied_from(self, source: Any) -> None:
        """Note that the run has copied ``source``. If that is part of a large array, this part is watched."""
        for array, name in self.reach.large:
            if isinstance(source, np.ndarray) and np.may_share_memory(source, array):
                self.reach.places.append(places.elements(source.view(), name))

    @contextmanager
    def ignoring_draws(self) -> Iterator[None]:
        """For initializers, which draw once and not on each call."""
        still = [place for place in self._streams if place.change() is None]
        yield
        for place in still:
            place.seen = [probe() for probe in place.probes]

    def assignments(self) -> Iterator[Assignment]:
        for block, before in self._blocks:
            now = _fields(block)
            for name in now | before:
                if (old := before.get(name, MISSING)) is not (new := now.get(name, MISSING)):
                    yield Assignment(block, name, old, new)

    def change(self) -> Change | None:
        """Return a change that is no assignment to a block, and that no replay would make."""
        reach = self.reach
        for place in self._streams:
            if (name := place.change()) is not None:
                return Change("draws Python or NumPy random numbers", reach.lines.get(name), True)
        if (name := reach.iterator_in_use()) is not None:
            return Change(f"takes values from {name}", reach.lines.get(name), True)
        for place in reach.places:
            if (name := place.change()) is not None:
                return Change(f"changes {name}", reach.lines.get(name))
        if sum(len(place.probes) for place in reach.places) > _MOST_PROBES:
            return Change("refers to more Python objects than can be checked on each call", None)
        return None

    def restore(self) -> None:
        for place in (*self.reach.places, *self._streams):
            place.restore()
        for block, name, old, _ in list(self.assignments()):
            if name not in block._children and name not in block._reg_params:  # parts that it built are kept
                block._put(name, old)


class _BlockGuard:
    """Holds its block weakly, since the block holds the trace."""

    def __init__(self, block: Watched, fields: dict[str, Any]) -> None:
        self.block, self.fields = weakref.ref(block), fields
        self.checked: Any = MISSING  # the block's latest edit when it was last found the same


class StateGuard:
    """Tells whether the state is as a snapshot found it. ``used`` has the ids of the arrays that the run used."""

    def __init__(self, snapshot: Snapshot, used: Container[int]) -> None:
        reach = snapshot.reach
        watched = [*reach.places, *reach.block_fields]
        self._probes = [probe for place in watched for probe in place.probes]
        self._seen = [value for place in watched for value in place.seen]
        self._names = [name for place in watched for name in place.names]
        self._strict = sum(len(place.probes) for place in reach.places)
        self._blocks = [_BlockGuard(block, fields) for block, fields in snapshot._blocks]
        self._used, self._is_read, self.lines = used, reach.reader(), reach.lines
        self._checked: Any = None

    def failure(self) -> str | None:
        """Return the name of something that has changed."""
        if self._checked is not (latest := latest_edit[0]):
            for guard in self._blocks:
                if (name := self._changed_field(guard)) is not None:
                    return name
            self._checked = latest
        try:
            if all(map(operator.is_, map(operator.call, self._probes), self._seen)):
                return None
            moved = map(operator.is_not, map(operator.call, self._probes), self._seen)
            for index in itertools.compress(itertools.count(), moved):
                used = None if index < self._strict else self._used
                if not is_equivalent(self._seen[index], self._probes[index](), used):
                    return self._names[index]
        except (ReferenceError, ValueError):  # a block has died, or a variable was deleted
            return "a variable"
        return None

    def _changed_field(self, guard: _BlockGuard) -> str | None:
        block = guard.block()
        if block is None:
            return "a block"
        if guard.checked is (latest := block._latest_edit):
            return None
        now, before = _fields(block), guard.fields
        for name in now | before:
            same = is_equivalent(before.get(name, MISSING), now.get(name, MISSING), self._used)
            if not same and (name.startswith("_") or self._is_read(type(block), name)):
                return name
        guard.checked = latest
        return None
