"""Arguments that convolution and pooling layers share."""

from numbers import Number
from typing import Any, TypeAlias

from mxnet._frontend.types import Shape
from reglue.core.checks import one_of, require

Sizes: TypeAlias = Shape  # one integer, or one for each spatial axis
_AXES = {1: "W", 2: "HW", 3: "DHW"}


def per_axis(name: str, sizes: Any, rank: int) -> tuple[int, ...]:
    expanded: tuple[Any, ...] = (sizes,) * rank if isinstance(sizes, Number) else tuple(sizes)
    require(len(expanded) == rank, f"{name} must be a number or {rank} of them, but it is {sizes!r}.")
    return tuple(map(int, expanded))


def check_layout(layout: str, rank: int) -> str:
    one_of("layout", layout, (f"NC{_AXES[rank]}", f"N{_AXES[rank]}C"))
    return layout
