"""The arguments of a block's call, taken apart into arrays and a structure."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

from reglue.array.array import Array
from reglue.trace import tree
from reglue.trace.values import Symbolic

OPERANDS = (Array, Symbolic)


class Arguments(NamedTuple):
    """The arguments of a call, taken apart."""

    structure: Any  # of the pair (args, kwargs)
    leaves: list[Any]
    opaque: list[Any]
    given: Any = ()  # the pair itself, if it may hold lists or dicts

    @classmethod
    def of(cls, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "Arguments":
        if not kwargs:
            for each in args:
                if not isinstance(each, Array):
                    break
            else:
                return cls(_flat_structure(len(args)), list(args), [])
        leaves: list[Any] = []
        opaque: list[Any] = []
        return cls(tree.flatten((args, kwargs), OPERANDS, leaves, opaque), leaves, opaque, (args, kwargs))

    @property
    def repeats(self) -> tuple[int, ...]:
        """If an array is given twice, the position at which each array first comes. Code can tell, with ``is``."""
        identities = list(map(id, self.leaves))
        return () if len(set(identities)) == len(identities) else tuple(map(identities.index, identities))

    def rebuilt(self, leaves: Sequence[Any]) -> Any:
        return tree.unflatten(self.structure, iter(leaves))


@functools.cache
def _flat_structure(count: int) -> Any:
    """That of the usual call, on arrays alone."""
    return tree.flatten(((0,) * count, {}), int, [], [])


def input_names(count: int) -> list[str]:
    return ["data"] if count == 1 else [f"data{number}" for number in range(count)]


def ungrouped(result: Any) -> Any:
    """A group of outputs is a list, as the eager operator returns."""
    leaves: list[Any] = []
    structure = tree.flatten(result, Symbolic, leaves, [])
    return tree.unflatten(structure, (list(each) if len(each._values) > 1 else each for each in leaves))
