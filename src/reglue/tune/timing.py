"""Short timings, which need a clear margin and have a budget."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from reglue.core import settings
from reglue.core.forking import new_lock
from reglue.tune import store
from reglue.tune.store import Choice

Trials = Mapping[str, Callable[[], Any]]

_MARGIN = 0.9  # a variant has to take at most this share of the default's time
_HOPELESS = 1.5  # times the best, after which a variant is timed no more
_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS_EACH = 2, 10, 0.02
# A model's first step brings its choices in a burst. Those that come after the budget of a burst get the default.
_SECONDS_PER_BURST, _SECONDS_BETWEEN_BURSTS = 2.5, 1.0

chosen: dict[str, Choice] = {}  # what this process has used, for debug.explain
_lock = new_lock()
_spent, _latest, _depth = 0.0, -math.inf, 0


def rounded(size: int, most: float = math.inf) -> int:
    """Return the nearest power of two, up to ``most``. Sizes that round alike share a choice."""
    return int(min(1 << round(math.log2(size)), most))


def _milliseconds(trial: Callable[[], Any]) -> float:
    """By the wall clock, unless that is more than the CPU time: then other programs were in the way."""
    start, used = time.perf_counter(), time.process_time()
    trial()
    return 1e3 * min(time.perf_counter() - start, time.process_time() - used or math.inf)


def _timed(trials: Trials) -> dict[str, float]:
    """Return the best time of each. They take turns, so that a change of load meets them all."""
    best = dict.fromkeys(trials, math.inf)
    for trial in trials.values():
        trial()  # the first run builds the kernel
    deadline = time.perf_counter() + _SECONDS_EACH
    for turn in range(_MOST_ROUNDS):
        if turn >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, trial in trials.items():
            if turn < _FEWEST_ROUNDS or best[name] < _HOPELESS * min(best.values()):
                best[name] = min(best[name], _milliseconds(trial))
    return best


def _decide(default: str, trials: Callable[[], Trials], always: bool) -> Choice:
    global _spent, _latest, _depth
    start = time.perf_counter()
    before = _spent = _spent if start - _latest < _SECONDS_BETWEEN_BURSTS or _depth else 0.0
    _depth += 1
    try:  # a choice that a trial itself needs is part of that trial
        times = _timed(trials()) if always or _spent < _SECONDS_PER_BURST or _depth > 1 else {}
    finally:
        _depth -= 1
    _latest = time.perf_counter()
    _spent = before + _latest - start
    winner = min(times, key=times.__getitem__, default=default)
    return Choice(winner if times and times[winner] < _MARGIN * times[default] else default, times)


def fastest(key: str, variants: Sequence[str], trials: Callable[[], Trials], always: bool = False) -> str:
    """Return the variant for the problem that ``key`` names. ``trials`` makes a run of each, if they are to be timed.

    The first is the default, which is also taken where no choice can be kept. With ``always``, it is too large a
    choice to be left out for lack of time.
    """
    default = Choice(variants[0], {})
    if len(variants) == 1 or settings.ENFORCE_DETERMINISM.get():
        return default.variant
    with _lock:
        choice = store.find(key, variants)
        if choice is None and store.can_keep(key):
            choice = store.keep(key, _decide(default.variant, trials, always))
        chosen[key] = choice if choice is not None and choice.variant in variants else default
        return chosen[key].variant
