"""Makes a module of each run of layers whose names share a prefix, as ``stage1_conv0`` and ``stage1_bn0`` do."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from reglue.export.source.code import ForwardBody, Member, Statement, parsed, placeholders
from reglue.export.source.writer import Writer, literal

_FEWEST_LAYERS, _MOST_VALUES = 3, 5  # of a group, and of what it takes or returns
_DEEPEST = 4


def _prefix(name: str) -> str | None:
    found = re.match(r"_*[^_]+_+(?=[A-Za-z])", name.removesuffix("_fwd"))
    return found[0].rstrip("_") + "_" if found else None


def _in_runs(steps: Sequence[Statement]) -> list[Statement]:
    """Reorder so that steps with a prefix stay together. A file's order leaves a backbone for each of its heads."""
    sources = {name: index for index, step in enumerate(steps) for name in step.defines}
    needs = [{sources[name] for name in step.reads if name in sources} for step in steps]
    users: dict[int, list[int]] = {}
    for index, needed in enumerate(needs):
        for source in needed:
            users.setdefault(source, []).append(index)
    prefixes = [_prefix(step.name) for step in steps]
    ready, order, current = {index for index, needed in enumerate(needs) if not needed}, [], None
    while ready:
        index = min(ready, key=lambda each: (prefixes[each] not in (current, None), each))
        index = index if prefixes[index] == current or index == min(ready) else _bridge(index, ready, users, prefixes)
        ready.remove(index)
        order.append(steps[index])
        current = prefixes[index] or current
        for user in users.get(index, ()):
            needs[user].remove(index)
            if not needs[user]:
                ready.add(user)
    return order


def _bridge(index: int, ready: set[int], users: Mapping[int, list[int]], prefixes: Sequence[str | None]) -> int:
    """A step without a prefix goes ahead of its turn only if it leads on to steps that have one."""
    return index if any(prefixes[user] for user in users.get(index, ())) else min(ready)


def _layers(w: Writer, steps: Sequence[Statement]) -> list[str]:
    return list(dict.fromkeys(name for step in steps for name in step.members if w.members[name].arrays))


def _strip(w: Writer, steps: Sequence[Statement], prefix: str) -> None:
    def short(name: str) -> str:
        return name.removeprefix(prefix) if _prefix(name) == prefix else name

    for step in steps:
        step.name = short(step.name)
        w.titles.update({name: short(w.titles[name]) for name in step.defines})
    for name in {name for step in steps for name in step.members}:
        w.members[name].name = short(w.members[name].name)


def _span(w: Writer, scope: ForwardBody, prefix: str) -> tuple[int, int] | None:
    """The steps of a group, if no other layer comes between them and no other step uses their layers."""
    steps = scope.steps
    own = [index for index, step in enumerate(steps) if _prefix(step.name) == prefix]
    if not own:
        return None
    start, stop = own[0], own[-1] + 1
    # The sum that ends a residual unit often has no name of its own.
    while stop < len(steps) and steps[stop].name.startswith("_") and not steps[stop].members:
        inside = {name for step in steps[start:stop] for name in (*step.defines, *step.reads)}
        if not inside.issuperset(steps[stop].reads):
            break
        stop += 1
    layers = _layers(w, steps[start:stop])
    is_pure = all(_prefix(w.members[name].name) == prefix for name in layers)
    return (start, stop) if is_pure and set(layers).isdisjoint(_layers(w, steps[:start] + steps[stop:])) else None


def _extract(w: Writer, scope: ForwardBody, prefix: str, start: int, stop: int) -> ForwardBody | None:
    steps = scope.steps[start:stop]
    defined = [name for step in steps for name in step.defines]
    later = {
        name for each in (*(s.expression for s in scope.steps[stop:]), *scope.results) for name in placeholders(each)
    }
    outside = {name for step in steps for name in step.reads}.difference(defined)
    inputs = [name for name in dict.fromkeys(name for step in steps for name in step.reads) if name in outside]
    outputs = [name for name in defined if name in later]
    if max(len(inputs), len(outputs)) > _MOST_VALUES:
        return None
    inner, name = ForwardBody(inputs, steps, list(map(parsed, outputs))), prefix.strip("_")
    _strip(w, steps, prefix)
    module = w.member(Member(name, "module", scope=inner))
    targets = outputs[0] if len(outputs) == 1 else literal(outputs)
    scope.steps[start:stop] = [Statement(name, parsed(targets), parsed(f"{module}({', '.join(inputs)})"))]
    return inner


def group(w: Writer, scope: ForwardBody, depth: int = 0) -> None:
    def counted() -> Counter[str | None]:
        return Counter(_prefix(w.members[name].name) for name in _layers(w, scope.steps))

    def strip_what_all_share() -> None:
        while len(counts := counted()) == 1 and (common := next(iter(counts))):
            _strip(w, scope.steps, common)

    strip_what_all_share()
    prefixes = [prefix for prefix, count in counted().items() if prefix and count >= _FEWEST_LAYERS]
    if prefixes and depth < _DEEPEST:
        scope.steps = _in_runs(scope.steps)
        for prefix in prefixes:
            if (span := _span(w, scope, prefix)) and (inner := _extract(w, scope, prefix, *span)):
                group(w, inner, depth + 1)
        strip_what_all_share()
