"""Short timings, which need a clear margin and have a budget."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from reglue.core import settings
from reglue.core.forking import new_lock
from reglue.tune import store
from reglue.tune.store import Decision

Trials = Mapping[str, Callable[[], Any]]

_MARGIN = 0.93  # a variant has to take at most this share of the default's time
_BEYOND_DOUBT = 0.75  # a share at which it is not timed again
_HOPELESS = 1.5  # times the best, after which a variant is timed no more
_FEWEST_ROUNDS, _MOST_ROUNDS, _SECONDS_EACH = 2, 10, 0.02
_LEAST_SHARE, _SLACK = 0.85, 0.003  # of the time, and seconds: how much of it this thread runs on a quiet machine
# A model's first step brings its choices in a burst. Those that come after the budget of a burst get the default.
_SECONDS_PER_BURST, _SECONDS_BETWEEN_BURSTS = 2.5, 1.0
_MOST_DISTURBANCES = 4  # in a burst, after which the machine counts as busy

chosen: dict[str, Decision] = {}  # what this process has used, for debug.explain
_lock = new_lock()
_spent, _latest, _depth, _disturbances = 0.0, -math.inf, 0, 0


def rounded(size: int, most: float = math.inf) -> int:
    """Return the nearest power of two, up to ``most``. Sizes that round alike share a choice."""
    return int(min(1 << round(math.log2(size)), most))


class _Busy(Exception):
    """Other programs are in the way. Then threads wait for each other, and their times say nothing of a kernel."""


def _milliseconds(trial: Callable[[], Any]) -> float:
    """A lone thread is timed by the CPU that it used, which other programs do not change."""
    start, used = time.perf_counter(), time.process_time()
    trial()
    return 1e3 * min(time.perf_counter() - start, time.process_time() - used or math.inf)


def _in_turns(trials: Trials) -> dict[str, float]:
    """Return the best time of each. They take turns, so that a change of load meets them all."""
    best = dict.fromkeys(trials, math.inf)
    start, used = time.perf_counter(), time.thread_time()
    deadline = math.inf
    for turn in range(1 + _MOST_ROUNDS):
        if turn > _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for name, trial in trials.items():
            if turn < _FEWEST_ROUNDS or best[name] < _HOPELESS * min(best.values()):
                best[name] = min(best[name], _milliseconds(trial))
            if (
                torch.get_num_threads() > 1
                and time.thread_time() - used < _LEAST_SHARE * (time.perf_counter() - start) - _SLACK
            ):
                raise _Busy
        # It counts from the end of the first round, which builds the kernels.
        deadline = min(deadline, time.perf_counter() + _SECONDS_EACH)
    return best


def _confirmed(trials: Trials) -> dict[str, float]:
    """The first is the default. One that beats it narrowly has to do so twice, since the choice is kept."""
    times = _in_turns(trials)
    if times:
        default, winner = next(iter(times)), min(times, key=times.__getitem__)
        if _BEYOND_DOUBT < times[winner] / times[default] < _MARGIN:
            again = _in_turns({name: trials[name] for name in (default, winner)})
            times |= {name: min(times[name], each) for name, each in again.items()}
    return times


def _timed(trials: Callable[[], Trials]) -> dict[str, float]:
    global _disturbances
    while _disturbances < _MOST_DISTURBANCES:
        try:
            return _confirmed(trials())
        except _Busy:
            _disturbances += 1
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        return _confirmed(trials())
    finally:
        torch.set_num_threads(threads)


def _decide(default: str, trials: Callable[[], Trials], always: bool) -> Decision:
    global _spent, _latest, _depth, _disturbances
    start = time.perf_counter()
    if start - _latest > _SECONDS_BETWEEN_BURSTS and not _depth:
        _spent, _disturbances = 0.0, 0
    before = _spent
    _depth += 1
    try:  # a choice that a trial itself needs is part of that trial
        times = _timed(trials) if always or _spent < _SECONDS_PER_BURST or _depth > 1 else {}
    finally:
        _depth -= 1
    _latest = time.perf_counter()
    _spent = before + _latest - start
    winner = min(times, key=times.__getitem__, default=default)
    return Decision(winner if times and times[winner] < _MARGIN * times[default] else default, times)


def fastest(key: str, variants: Sequence[str], trials: Callable[[], Trials], always: bool = False) -> str:
    """Return the variant for the problem that ``key`` names. ``trials`` makes a run of each, if they are to be timed.

    The first is the default, which is also taken where no choice can be kept. With ``always``, it is too large a
    choice to be left out for lack of time.
    """
    default = Decision(variants[0], {})
    if len(variants) == 1 or settings.ENFORCE_DETERMINISM.get():
        return default.variant
    with _lock:
        choice = store.find(key, variants)
        if choice is None and store.can_keep(key):
            choice = store.keep(key, _decide(default.variant, trials, always))
        chosen[key] = choice if choice is not None and choice.variant in variants else default
        return chosen[key].variant
