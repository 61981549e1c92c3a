"""Samplers."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from mxnet.gluon.data.sampler import Sampler
from reglue.core.checks import require

__all__ = ["IntervalSampler", "SplitSampler"]


class IntervalSampler(Sampler):
    """Yields every ``interval``-th index below ``length``. With ``rollover`` it then starts again from 1, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        require(1 <= interval <= length, f"interval must be from 1 to length, {length}, but it is {interval}.")
        self._passes = [range(first, length, interval) for first in range(interval if rollover else 1)]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._passes)

    def __len__(self) -> int:
        return sum(map(len, self._passes))


class SplitSampler(Sampler):
    """Yields, shuffled, one of ``num_parts`` runs of the indices below ``length``.

    The parts are equally long, so that every worker takes as many steps. Any remainder is left out.
    """

    def __init__(self, length: int, num_parts: int = 1, part_index: int = 0) -> None:
        require(0 <= part_index < num_parts, f"part_index must be from 0 to {num_parts - 1}, but it is {part_index}.")
        self._count = length // num_parts
        self._start = self._count * part_index

    def __iter__(self) -> Iterator[int]:
        return (self._start + int(index) for index in np.random.permutation(self._count))

    def __len__(self) -> int:
        return self._count
