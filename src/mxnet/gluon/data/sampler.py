"""Orders in which to visit a data set."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from reglue.core.checks import one_of, require

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """The base of samplers. A subclass writes ``__iter__``, which yields indices, and ``__len__``."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__.")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__.")


class _Listed(Sampler):
    def __init__(self, indices: Sequence[int]) -> None:
        self._indices, self._length = indices, len(indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return self._length


class SequentialSampler(_Listed):
    """``length`` indices in order, from ``start``."""

    def __init__(self, length: int, start: int = 0) -> None:
        super().__init__(range(start, start + length))


class RandomSampler(_Listed):
    """The indices below ``length``, shuffled anew by ``np.random`` for each pass."""

    def __init__(self, length: int) -> None:
        super().__init__(range(length))

    def __iter__(self) -> Iterator[int]:
        order: list[int] = np.random.permutation(self._length).tolist()
        return iter(order)


class FilterSampler(_Listed):
    """The indices of the samples for which ``fn`` is true."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        super().__init__([index for index in range(len(dataset)) if fn(dataset[index])])


class BatchSampler(Sampler):
    """Lists of ``batch_size`` indices. A short last one is kept, discarded, or rolled over into the next pass."""

    def __init__(self, sampler: Any, batch_size: int, last_batch: str = "keep") -> None:
        one_of("last_batch", last_batch, ("keep", "discard", "rollover"))
        require(batch_size >= 1 and batch_size == int(batch_size), f"batch_size must be 1 or more, not {batch_size}.")
        self._sampler, self._batch_size, self._last_batch = sampler, int(batch_size), last_batch
        self._prev: list[Any] = []

    def __iter__(self) -> Iterator[list[Any]]:
        indices, self._prev = chain(self._prev, self._sampler), []
        while batch := list(islice(indices, self._batch_size)):
            if len(batch) == self._batch_size or self._last_batch == "keep":
                yield batch
            elif self._last_batch == "rollover":
                self._prev = batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self._prev) + len(self._sampler), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")
