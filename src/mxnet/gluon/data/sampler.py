"""Orders in which to visit a data set."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain, islice
from typing import Any

import numpy as np

from mxnet.gluon._types import Samples
from reglue.core.checks import one_of, require

__all__ = ["BatchSampler", "FilterSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """The base of samplers, which give a ``DataLoader`` its order. A subclass writes ``__iter__`` and ``__len__``.

    Example:
        >>> class Backwards(gluon.data.Sampler):
        ...     def __iter__(self):
        ...         return iter([2, 1, 0])
        ...     def __len__(self):
        ...         return 3
        >>> list(gluon.data.SimpleDataset("abc").sample(Backwards()))
        ['c', 'b', 'a']
    """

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
    """Consecutive indices, in order.

    Args:
        length: How many.
        start: The first.

    Example:
        >>> list(gluon.data.SequentialSampler(3, start=5))
        [5, 6, 7]
    """

    def __init__(self, length: int, start: int = 0) -> None:
        super().__init__(range(start, start + length))


class RandomSampler(_Listed):
    """Each index once, in a new order for each pass. ``np.random.seed`` fixes the order; ``mx.random.seed`` does not.

    Args:
        length: The number of samples.

    Example:
        >>> sorted(gluon.data.RandomSampler(4))
        [0, 1, 2, 3]
    """

    def __init__(self, length: int) -> None:
        super().__init__(range(length))

    def __iter__(self) -> Iterator[int]:
        order: list[int] = np.random.permutation(self._length).tolist()
        return iter(order)


class FilterSampler(_Listed):
    """The indices of the samples that pass a test. Every sample is read once, now.

    Args:
        fn: It takes a sample, and says whether to keep it.
        dataset: The samples.

    Example:
        >>> list(gluon.data.FilterSampler(lambda sample: sample > 0, [5, -1, 7]))
        [0, 2]
    """

    def __init__(self, fn: Callable[[Any], Any], dataset: Samples) -> None:
        super().__init__([index for index in range(len(dataset)) if fn(dataset[index])])


class BatchSampler(Sampler):
    """Group the indices of another sampler into lists.

    Args:
        sampler: What gives the indices.
        batch_size: The length of each list.
        last_batch: What to do with a short last list: "keep" it, "discard" it, or "rollover" into the next pass.

    Example:
        >>> list(gluon.data.BatchSampler(gluon.data.SequentialSampler(5), 2))
        [[0, 1], [2, 3], [4]]
    """

    def __init__(self, sampler: Sampler | Collection[int], batch_size: int, last_batch: str = "keep") -> None:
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
