"""``reglue bench``: every backend, side by side."""

import statistics
import time
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import torch

from reglue.backends import registry
from reglue.cli import models, samples
from reglue.cli.output import Outcome, one_line, table
from reglue.core.progress import progress
from reglue.export.check import largest_error

_ROUNDS = 3  # the backends take turns, so that a busy moment does not fall on one alone


def _milliseconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return (time.perf_counter() - start) * 1e3


def main(arguments: Namespace) -> Outcome:
    names = arguments.backend or models.cpu_backends()
    for name in names:
        registry.find(name)
    if arguments.threads:
        torch.set_num_threads(arguments.threads)
    rows: dict[str, dict[str, Any]] = {}
    with models.loading(arguments) as loaded, progress("Timing", len(names) * (1 + arguments.runs), "calls") as bar:
        batch, ready = samples.made_up(loaded.model, loaded.inputs()), {}
        want = loaded.model.predictor(batch)()
        for name in names:
            try:
                predict = loaded.model.predictor(batch, name)
                rows[name] = {"first_call_ms": _milliseconds(predict), "error": largest_error(predict(), want)}
                rows[name]["note"], ready[name] = predict.note(), predict
            except Exception as error:  # one that cannot run is no reason to time none
                rows[name] = {"note": one_line(error)}
            bar.update()
        times: dict[str, list[float]] = {name: [] for name in ready}
        for turn in range(_ROUNDS):
            for name, predict in ready.items():
                for _ in range(turn, arguments.runs, _ROUNDS):
                    times[name].append(_milliseconds(predict))
                    bar.update()
    for name, each in times.items():
        rows[name] |= {"median_ms": statistics.median(each), "best_ms": min(each)}
    cells = [
        [
            name,
            *(round(row[key], 2) if key in row else None for key in ("median_ms", "best_ms", "first_call_ms")),
            f"{row['error']:.1e}" if "error" in row else None,
            row["note"],
        ]
        for name, row in rows.items()
    ]
    header, threads = ["backend", "median ms", "best ms", "first call ms", "error", ""], torch.get_num_threads()
    text = (
        f"{table(header, cells)}\nThreads: {threads}. The error is against aten, relative to an output's largest value."
    )
    return Outcome({"threads": threads, "backends": rows}, text, None if ready else "no backend could run the model.")
