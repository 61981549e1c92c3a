"""What shape and type rules work with, and the rules that families share.

A shape is a tuple in which -1 is an unknown size; None is a shape of unknown rank.
A rule returns its output's shape or dtype, a list of them if it has several outputs, or None if it cannot tell yet.
"""

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from reglue.core import dtypes
from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops.attributes import Shape

T = TypeVar("T")
Attrs = Any  # a namespace with one field per attribute of the operator


class Spec(NamedTuple):
    """What is known of a value without computing it."""

    shape: Shape | None = None
    dtype: torch.dtype | None = None

    @property
    def is_known(self) -> bool:
        return self.dtype is not None and is_known(self.shape)


def is_known(shape: Shape | None) -> bool:
    return shape is not None and -1 not in shape


class NotYet(Exception):
    """A rule needs something that is still unknown. It is tried again when more is known."""


class Slots(Generic[T]):
    """The shapes or dtypes around one operator. Inputs are addressed by name or by position."""

    def __init__(self, names: Sequence[str], inputs: list[T | None], outputs: list[T | None]) -> None:
        self.names, self.inputs, self.outputs = names, inputs, outputs

    def __len__(self) -> int:
        return len(self.inputs)

    def __contains__(self, name: str) -> bool:
        return name in self.names

    def __getitem__(self, key: str | int) -> T | None:
        return self.inputs[self._position(key)]

    def known(self, key: str | int) -> T:
        """Return an input's value, or put the rule off until all of it is known."""
        value = self[key]
        if value is None or (isinstance(value, tuple) and -1 in value):
            raise NotYet
        return value

    def unify(self, key: str | int, value: T | None, fix: str | None = None) -> T | None:
        """Fill in what is unknown of an input, check what is known, and return the result."""
        position = self._position(key)
        self.inputs[position] = self._merged(self.names[position], self.inputs[position], value, fix)
        return self.inputs[position]

    def unify_output(self, index: int, value: T | None) -> T | None:
        name = "the output" if len(self.outputs) == 1 else f"output {index}"
        self.outputs[index] = self._merged(name, self.outputs[index], value, None)
        return self.outputs[index]

    def same(self, *keys: str | int, output: bool = True, fix: str | None = None) -> T | None:
        """Make these inputs (by default all) agree with each other and with the first output."""
        positions = [self._position(key) for key in keys] or range(len(self))
        value: T | None = None
        for position in positions:
            try:
                value = self.merge(value, self.inputs[position])
            except ValueError:
                first = next(p for p in positions if self.inputs[p] is not None)
                name, other = self.names[position], self.inputs[position]
                problem = f"{self.names[first]} is {self.show(value)}, but {name} is {self.show(other)}."
                raise Invalid(f"{problem} They must be the same.", fix=fix or self.advice(name, value)) from None
        if output:
            value = self.unify_output(0, value)
        for position in positions:
            self.inputs[position] = value
        return value

    def _position(self, key: str | int) -> int:
        return key if isinstance(key, int) else self.names.index(key)

    def _merged(self, name: str, have: T | None, want: T | None, fix: str | None) -> T | None:
        try:
            merged: T | None = self.merge(have, want)
        except ValueError:
            problem = f"{name} is {self.show(have)}, but must be {self.show(want)}."
            raise Invalid(problem, fix=fix or self.advice(name, want)) from None
        return merged

    @staticmethod
    def merge(a: Any, b: Any) -> Any:
        """Combine two pieces of knowledge, or raise ValueError."""
        if a is not None and b is not None and a != b:
            raise ValueError
        return b if a is None else a

    def show(self, value: Any) -> str:
        return str(value)

    def advice(self, name: str, wanted: Any) -> str | None:
        return None


class Shapes(Slots[Shape]):
    # In a graph with MXNet's legacy shapes, 0 in a shape attribute is a size for inference to find.
    zero_is_unknown = False

    def ranked(self, key: str | int, *ranks: int) -> Shape:
        """Return an input's shape, whose sizes may be -1, and check that its rank is one of ``ranks``."""
        shape = self[key]
        if shape is None:
            raise NotYet
        if ranks and len(shape) not in ranks:
            name, allowed = self.names[self._position(key)], " or ".join(f"{rank}D" for rank in ranks)
            raise Invalid(f"{name} must be {allowed}, but its shape is {show_shape(shape)}.")
        return shape

    @staticmethod
    def merge(a: Shape | None, b: Shape | None) -> Shape | None:
        if a is None or b is None or a == b:
            return b if a is None else a
        if len(a) != len(b) or any(x != y and x != -1 and y != -1 for x, y in zip(a, b)):
            raise ValueError
        return tuple(map(max, a, b))

    def show(self, value: Any) -> str:
        return show_shape(value)


class DTypes(Slots[torch.dtype]):
    def show(self, value: Any) -> str:
        return dtypes.name_of(value)

    def advice(self, name: str, wanted: Any) -> str:
        if wanted is torch.float64:  # nearly always data that came from NumPy
            return "Convert the float64 one with .astype('float32'). Types are never promoted."
        return f"Convert one of them, as in {name}.astype({self.show(wanted)!r}). Types are never promoted."


ShapeRule = Callable[[Shapes, Attrs], Shape | list[Any] | None]
DTypeRule = Callable[[DTypes, Attrs], torch.dtype | list[Any] | None]


def size_of(shape: Sequence[int]) -> int:
    """The number of elements, or -1 if a size is unknown."""
    total = 1
    for size in shape:
        if size == -1:
            return -1
        total *= size
    return total


def axis_in(axis: int, rank: int, name: str = "axis") -> int:
    """Return ``axis`` counted from the front, after checking its range."""
    if not -rank <= axis < rank:
        raise Invalid(f"{name} is {axis}, but must be from {-rank} to {rank - 1} for an array with {rank} axes.")
    return axis % rank


def broadcast(a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    result = []
    for x, y in zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b):
        if x != y and x not in (1, -1) and y not in (1, -1):
            raise Invalid(
                f"shapes {show_shape(a)} and {show_shape(b)} do not broadcast: {x} meets {y}.",
                fix="Axes are paired from the right, and each pair must be equal or include a 1.",
            )
        result.append(y if x == 1 else x if y == 1 else max(x, y))
    return tuple(result)


def same_shape(shapes: Shapes, attrs: Attrs) -> list[Shape | None]:
    """All inputs and outputs have one shape."""
    return [shapes.same()] * len(shapes.outputs)


def shape_of_first(shapes: Shapes, attrs: Attrs) -> Shape | None:
    return shapes.same(0)


def broadcast_shape(shapes: Shapes, attrs: Attrs) -> Shape:
    result = shapes.ranked(0)
    for position in range(1, len(shapes)):
        result = broadcast(result, shapes.ranked(position))
    return result


def same_dtype(types: DTypes, attrs: Attrs) -> list[torch.dtype | None]:
    """All inputs and outputs have one dtype."""
    return [types.same()] * len(types.outputs)


def dtype_of(*keys: str | int) -> DTypeRule:
    """These inputs share their dtype with the outputs. The others are free, as indices are."""
    return lambda types, attrs: [types.same(*keys)] * len(types.outputs)


def dtype_with_labels(*keys: str | int) -> DTypeRule:
    """As ``dtype_of``, but another input whose dtype nothing tells, such as a label or a length, gets the same one."""

    def rule(types: DTypes, attrs: Attrs) -> list[torch.dtype | None]:
        dtype = types.same(*keys)
        for position in range(len(types)):
            types.unify(position, types[position] or dtype)
        return [dtype] * len(types.outputs)

    return rule


def dtype_attribute(types: DTypes, attrs: Attrs) -> list[torch.dtype | None]:
    """The outputs have the type that the ``dtype`` attribute names, or else that of the first input."""
    return [attrs.dtype or (types[0] if len(types) else torch.float32)] * len(types.outputs)
