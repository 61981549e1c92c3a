"""Operators that move elements about, join arrays or split them."""

from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, Literal

import torch
from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Count, Positive, Shape
from reglue.ops.families import joining
from reglue.ops.families.reshaping import FREE, both_ways, fitted, fixed_shape, squeezed
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, axis_in, size_of


@op("_np_copy", shape=rules.same_shape)
def copy(a: Tensor) -> Tensor:
    """Return a copy of ``a``."""
    return a


def _plain_shape(source: Shape, newshape: Shape) -> Shape:
    if min(newshape, default=0) < -1:
        raise Invalid(f"shape {newshape} has a size below -1.", fix="For codes, use npx.reshape.", kind=MXNetValueError)
    if 0 in newshape and -1 in newshape:
        fix = "In mx.np, 0 is an empty axis. To keep an axis, use -2 in npx.reshape."
        raise Invalid(f"the -1 in shape {newshape} could be any size.", fix=fix, kind=MXNetValueError)
    return fitted(source, [FREE if size == -1 else size for size in newshape], newshape)


@fixed_shape
@op("_np_reshape", shape=lambda shapes, attrs: both_ways(shapes, _plain_shape(shapes.ranked(0), attrs.newshape)))
def reshape(a: Tensor, *, newshape: Shape, order: Literal["C"] = "C") -> Tensor:
    """Give ``a`` a new shape, in which one size may be -1 to take whatever is left."""
    return a.reshape(newshape)


def _expand_codes(source: Shape, codes: Shape) -> list[int]:
    result: list[int] = []
    sizes, remaining = list(source), iter(codes)
    for code in remaining:
        if code >= -1:
            result.append(FREE if code == -1 else code)
            del sizes[:1]
        elif code == -2:
            result.append(sizes.pop(0))
        elif code == -3:
            if (size := sizes.pop(0)) not in (1, -1):
                raise Invalid(f"code -3 drops an axis of size 1, but the size is {size}.")
        elif code == -4:
            result, sizes = result + sizes, []
        elif code == -5:
            result.append(size_of((sizes.pop(0), sizes.pop(0))))
        elif code == -6:
            result += _plain_shape((sizes.pop(0),), (next(remaining), next(remaining)))
        else:
            raise Invalid(f"shape {codes} has the code {code}, but codes go down to -6.")
    return result


def _coded_shape(source: Shape, codes: Shape, reverse: bool) -> Shape:
    order = -1 if reverse else 1
    try:
        return fitted(source, _expand_codes(source[::order], codes[::order])[::order], codes)
    except (IndexError, StopIteration):
        raise Invalid(f"the codes in shape {codes} do not fit an array of shape {show_shape(source)}.") from None


@fixed_shape
@op(
    "_npx_reshape",
    aliases=["_npi_reshape"],
    shape=lambda shapes, attrs: both_ways(shapes, _coded_shape(shapes.ranked(0), attrs.newshape, attrs.reverse)),
)
def reshape_by_codes(a: Tensor, *, newshape: Shape, reverse: bool = False, order: Literal["C"] = "C") -> Tensor:
    """Give ``a`` a new shape, which may use these codes.

    -1 takes whatever is left, -2 keeps an axis, -3 drops an axis of size 1, -4 keeps all remaining axes, -5 merges two
    axes, and -6 splits one into the two sizes that follow. With ``reverse``, codes and axes are paired from the right.
    """
    return a.reshape(_coded_shape(tuple(a.shape), newshape, reverse))


@fixed_shape
@op("_np_squeeze")
def squeeze(a: Tensor, *, axis: Shape | None = None) -> Tensor:
    """Remove the given axes of size 1, or all of them."""
    return a.reshape(squeezed(tuple(a.shape) or (1,), axis))


@squeeze.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return squeezed((shapes.known("a") if attrs.axis is None else shapes.ranked("a")) or (1,), attrs.axis)


def _order(rank: int, axes: Shape | None) -> Shape:
    order = tuple(range(rank))[::-1] if axes is None else tuple(axis_in(axis, rank) for axis in axes)
    if sorted(order) != list(range(rank)):
        raise Invalid(f"axes {axes} must name each of the {rank} axes once.", kind=MXNetValueError)
    return order


@op("_np_transpose")
def transpose(a: Tensor, *, axes: Shape | None = None) -> Tensor:
    """Put the axes in the order ``axes``, or else in reverse."""
    return a.permute(tuple(range(a.dim()))[::-1] if axes is None else axes)


@transpose.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if (output := shapes.outputs[0]) is not None:
        shapes.unify("a", tuple(size for _, size in sorted(zip(_order(len(output), attrs.axes), output))))
    data = shapes.ranked("a")
    return tuple(data[axis] for axis in _order(len(data), attrs.axes))


@op("_np_moveaxis")
def moveaxis(a: Tensor, *, source: Shape, destination: Shape) -> Tensor:
    """Move the axes ``source`` to the places ``destination``. The others keep their order."""
    return a.movedim(source, destination)


@op("_np_roll", shape=rules.same_shape)
def roll(data: Tensor, *, shift: Shape | None = None, axis: Shape | None = None) -> Tensor:
    """Shift the elements along ``axis``, or in the flattened array. Those that leave at one end enter at the other."""
    if not shift:
        raise Invalid("it needs a shift.")
    if axis is None:
        return data.roll(sum(shift))
    return data.roll(shift * len(axis) if len(shift) == 1 else shift, axis * len(shift) if len(axis) == 1 else axis)


@op("_npi_flip", shape=rules.same_shape)
def flip(data: Tensor, *, axis: Shape | None) -> Tensor:
    """Reverse the order along ``axis``, or with None along every axis."""
    return data.flip(tuple(range(data.dim())) if axis is None else axis)


@op("_npi_rot90")
def rot90(data: Tensor, *, k: int = 1, axes: Shape | None = None) -> Tensor:
    """Turn ``k`` times by 90 degrees, from the first of two ``axes`` towards the second."""
    return data.rot90(k, axes or (0, 1))


def _stretched(source: Shape, shape: Shape) -> Shape:
    padded = (1,) * (len(shape) - len(source)) + source
    result = tuple(have if want == -2 else want for have, want in zip(padded, shape))
    if len(source) > len(shape) or any(have not in (1, -1, want) for have, want in zip(padded, result)):
        raise Invalid(f"shape {show_shape(source)} does not broadcast to {shape}.", kind=MXNetValueError)
    return result


@op("_npi_broadcast_to", shape=lambda shapes, attrs: _stretched(shapes.ranked(0), attrs.shape))
def broadcast_to(array: Tensor, *, shape: Shape = ()) -> Tensor:
    """Repeat the array until it has ``shape``, in which -2 keeps a size."""
    return array.expand(_stretched(tuple(array.shape), shape))


def _declare_at_least(rank: int) -> None:
    def kernel(*arys: Tensor, num_args: Positive) -> Any:
        return getattr(torch, f"atleast_{rank}d")(*arys)

    def dtypes(types: rules.DTypes, attrs: Attrs) -> list[torch.dtype | None]:
        return list(types.inputs)

    doc = f"Add axes of size 1 to each array until it has at least {rank}."
    op(f"_np_atleast_{rank}d", outputs=lambda attrs: attrs.num_args, dtype=dtypes, doc=doc)(kernel)


for _rank in (1, 2, 3):
    _declare_at_least(_rank)


@op("_npi_concatenate", output_names=["out"])
def concatenate(*data: Tensor, num_args: Positive, axis: int | None = 0) -> Tensor:
    """Join arrays along ``axis``, or with None join them flattened."""
    return torch.cat([each.reshape(-1) for each in data]) if axis is None else torch.cat(data, axis)


@concatenate.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if attrs.axis is None:
        return (sum(size_of(shapes.known(position)) for position in range(len(shapes))),)
    return joining.concat_shape(shapes, SimpleNamespace(dim=attrs.axis), "axis")


op("_npi_stack", shape=joining.stack.shape)(joining.stack.kernel)


def _declare_stack(name: str, join: Callable[..., Tensor], how: str) -> None:
    def kernel(*data: Tensor, num_args: Positive) -> Tensor:
        return join(data)

    op(f"_npi_{name}", output_names=["out"] if name in ("hstack", "dstack") else (), doc=f"Join arrays {how}.")(kernel)


_declare_stack("vstack", torch.vstack, "along the first axis, a vector being one row")
_declare_stack("hstack", torch.hstack, "along the second axis, or vectors end to end")
_declare_stack("dstack", torch.dstack, "along the third axis, which is added where it is missing")
_declare_stack("column_stack", torch.column_stack, "along the second axis, a vector being one column")


def _declare_split(name: str, place: str) -> None:
    def kernel(
        data: Tensor, *, indices: Shape, axis: int = 1, squeeze_axis: bool = False, sections: Count = 0
    ) -> Sequence[Tensor]:
        axis = 0 if name == "hsplit" and data.dim() == 1 else axis_in(axis, data.dim())
        if sections and data.shape[axis] % sections:
            raise Invalid(f"{data.shape[axis]} does not split into {sections} equal parts.", kind=MXNetValueError)
        return joining.split_at(data, indices=indices, axis=axis, squeeze_axis=squeeze_axis, sections=sections)  # type: ignore[no-any-return]

    doc = f"Cut the {place} axis into parts that start at ``indices``, or into ``sections`` equal parts."
    op(
        f"_npi_{name}",
        outputs=joining.split_at.outputs,
        output_names=joining.split_at.output_names,
        splits=True,
        doc=doc,
    )(kernel)


_declare_split("hsplit", "second")
_declare_split("dsplit", "third")


@op("_npi_tril")
def tril(data: Tensor, *, k: int = 0) -> Tensor:
    """Set the elements above the diagonal ``k`` to 0. A vector is first repeated into a square."""
    return (data.expand(len(data), -1) if data.dim() == 1 else data).tril(k)


@op("_np_diag")
def diag(data: Tensor, *, k: int = 0) -> Tensor:
    """Return the diagonal ``k`` of a matrix, or the matrix that has a vector there."""
    return data.diag(k)


@op("_np_diagflat")
def diagflat(data: Tensor, *, k: int = 0) -> Tensor:
    """Return the matrix that has the flattened array on its diagonal ``k``."""
    return data.diagflat(k)


@diagflat.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return (size_of(shapes.known("data")) + abs(attrs.k),) * 2


@op("_np_diagonal")
def diagonal(data: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Replace two axes by a last one that runs along their diagonal."""
    return data.diagonal(offset, axis1, axis2)


@op("_np_trace")
def trace(data: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Return the sum along the diagonal of two axes."""
    return data.diagonal(offset, axis1, axis2).sum(-1, dtype=data.dtype)
