"""Statistics of the values inside an executor."""

from __future__ import annotations

import logging
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mxnet.base import _as_list
from mxnet.ndarray.ndarray import NDArray

if TYPE_CHECKING:
    from mxnet.executor import Executor

__all__ = ["Monitor"]


def _root_mean_square(array: Any) -> Any:
    return array.norm() / math.sqrt(array.size)


class Monitor:
    """Every ``interval`` batches, takes ``stat_func`` of each output, gradient and argument that matches ``pattern``.

    The default statistic is the root mean square. ``monitor_all`` adds each operator's inputs.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.stat_func, self.re_prog = interval, stat_func or _root_mean_square, re.compile(pattern)
        self.sort, self.monitor_all = sort, monitor_all
        self.activated, self.step = False, 0
        self.queue: list[tuple[int, str, Any]] = []
        self.exes: list[Any] = []

    def _note(self, name: str, array: Any) -> None:
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))

    def install(self, exe: Executor) -> None:
        """Watch an executor, which then runs node by node."""
        exe.set_monitor_callback(lambda name, array: self._note(name.decode(), array), self.monitor_all)
        self.exes.append(exe)

    def tic(self) -> None:
        """Call this before each batch."""
        if self.step % self.interval == 0:
            self.activated, self.queue = True, []
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after each batch. Returns the step, the name and the statistics as text, for each array."""
        for exe in self.exes:
            for name, array in (*exe.arg_dict.items(), *exe.aux_dict.items()):
                self._note(name, array)
        notes = sorted(self.queue, key=lambda note: note[1]) if self.sort else self.queue
        self.activated, self.queue = False, []
        return [(step, name, "".join(map(_shown, _as_list(values)))) for step, name, values in notes]

    def toc_print(self) -> None:
        """Log what ``toc`` returns."""
        for note in self.toc():
            logging.info("Batch: %7d %-30s %s", *note)


def _shown(array: Any) -> str:
    return f"{array.asscalar() if array.shape == (1,) else array.asnumpy()!s}\t"
