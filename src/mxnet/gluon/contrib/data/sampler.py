"""Samplers."""

from collections.abc import Iterator
from itertools import chain

from mxnet._checks import require
from mxnet.gluon.data.sampler import Sampler

__all__ = ["IntervalSampler"]


class IntervalSampler(Sampler):
    """Yields every ``interval``-th index below ``length``. With ``rollover`` it then starts again from 1, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        require(1 <= interval <= length, f"interval must be from 1 to length, {length}, but it is {interval}.")
        self._passes = [range(first, length, interval) for first in range(interval if rollover else 1)]

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(self._passes)

    def __len__(self) -> int:
        return sum(map(len, self._passes))
