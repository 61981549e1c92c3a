"""Operators that keep the elements in their order and change only the shape."""

import operator
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from reglue.core.errors import Invalid, MXNetValueError
from reglue.core.report import show_shape
from reglue.ops import rules
from reglue.ops.attributes import Shape
from reglue.ops.derivatives import reshaped_back
from reglue.ops.registry import Kernel, Op, op
from reglue.ops.rules import Attrs, Shapes, Spec, axis_in, size_of

FREE = -2  # the place of the -1 code, while -1 itself means an unknown size


def fixed_shape(record: Op) -> Op:
    """Once the input's shape is known, so is the output's, and one ``reshape`` does the work."""

    @record.specializes
    def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel:
        assert record.shape is not None
        shape: Any = record.shape(Shapes(record.inputs, [spec.shape for spec in inputs], [None]), attrs)
        return lambda data, *_: data.reshape(shape)

    return record


def _expand_codes(source: Shape, codes: Shape) -> list[int]:
    result: list[int] = []
    position, remaining = 0, iter(codes)
    for code in remaining:
        if code > 0 or code == -1:
            result.append(code if code > 0 else FREE)
        elif code == 0:
            result.append(source[position])
        elif code == -2:
            result += source[position:]
            position = len(source) - 1
        elif code == -3:
            result.append(size_of((source[position], source[position + 1])))
            position += 1
        elif code == -4:
            whole, first, second = source[position], next(remaining), next(remaining)
            if whole != -1:
                first, second = whole // second if first == -1 else first, whole // first if second == -1 else second
                if first * second != whole or first < 0:
                    raise Invalid(f"code -4 cannot split an axis of size {whole} into {first} and {second}.")
            result += [first, second]
        else:
            raise Invalid(f"shape {codes} has the code {code}, but codes go down to -4.")
        position += 1
    return result


def reshaped(source: Shape, codes: Shape, reverse: bool = False) -> Shape:
    """Apply Reshape's codes to a shape, whose sizes may be unknown."""
    order = -1 if reverse else 1
    try:
        result = _expand_codes(source[::order], codes[::order])[::order]
    except (IndexError, StopIteration, ZeroDivisionError):
        raise Invalid(f"the codes in shape {codes} do not fit an array of shape {show_shape(source)}.") from None
    return fitted(source, result, codes)


def fitted(source: Shape, result: list[int], codes: Shape) -> Shape:
    """Work out the free size in ``result``, which ``codes`` gave, and check that no element is lost."""
    if result.count(FREE) > 1:
        raise Invalid(f"shape {codes} has more than one -1.")
    size = size_of(source)
    if FREE in result:
        rest = size_of([each for each in result if each != FREE])
        result[result.index(FREE)] = -1 if -1 in (size, rest) else size // max(rest, 1)
    if -1 not in (size, size_of(result)) and size != size_of(result):
        problem = f"an array of shape {show_shape(source)} has size {size}, which does not fit shape {codes}."
        raise Invalid(problem, kind=MXNetValueError)
    return tuple(result)


def _codes(shape: Shape, target_shape: Shape, keep_highest: bool) -> Shape:
    """Translate the attributes of 2015, where 0 was the size to work out."""
    if shape or not target_shape:
        return shape
    codes = tuple(size or -1 for size in target_shape)
    return (0, *codes[1:]) if keep_highest else codes


@fixed_shape
@op("Reshape", aliases=["reshape"])
def reshape(
    data: Tensor, *, shape: Shape = (), reverse: bool = False, target_shape: Shape = (), keep_highest: bool = False
) -> Tensor:
    """Give ``data`` a new shape, in which 0 and negative numbers are codes.

    The items of ``shape`` are paired with the axes of ``data`` from the left. A positive item is a size, and:

    - 0 keeps the size of its axis.
    - -1 takes whatever size is left. There may be one.
    - -2 keeps all the remaining axes.
    - -3 merges two axes.
    - -4 splits one axis into the two sizes that follow, one of which may be -1.

    This function makes a copy, and the method ``NDArray.reshape`` makes a view.

    Args:
        data: The input.
        shape: The sizes and codes.
        reverse: Pair the items with the axes from the right.
        target_shape: The old form of ``shape``, in which 0 takes whatever size is left.
        keep_highest: With ``target_shape``, keep the first axis whatever the first item is.

    Example:
        >>> x = nd.zeros((2, 3, 4))
        >>> [nd.reshape(x, shape).shape for shape in [(0, -1), (-3, -2), (0, 0, -4, 2, -1)]]
        [(2, 12), (6, 4), (2, 3, 2, 2)]
        >>> nd.reshape(x, (-1, 0), reverse=True).shape
        (6, 4)
    """
    return data.reshape(reshaped(tuple(data.shape), _codes(shape, target_shape, keep_highest), reverse))


reshape.gradient(reshaped_back)


@reshape.specializes
def _(attrs: Attrs, inputs: Sequence[Spec]) -> Kernel | None:
    shape = attrs.shape
    return operator.methodcaller("reshape", *shape) if shape and min(shape) > 0 else None


@reshape.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape | None:
    codes = _codes(attrs.shape, attrs.target_shape, attrs.keep_highest)
    if not codes and shapes.zero_is_unknown:
        return shapes.outputs[0]
    return both_ways(shapes, reshaped(shapes.ranked("data"), codes, attrs.reverse))


def both_ways(shapes: Shapes, output: Shape) -> Shape | None:
    """Settle the output of a reshape, whose size then gives the input's one unknown size."""
    source, result = shapes.ranked(0), shapes.unify_output(0, output)
    if result is not None and source.count(-1) == 1 and size_of(result) > 0:
        missing = size_of(result) // max(size_of([size for size in source if size != -1]), 1)
        shapes.unify(0, tuple(missing if size == -1 else size for size in source))
    return result


def _spliced(lhs: Shape, rhs: Shape, *bounds: int | None) -> Shape:
    start, stop, _ = slice(*bounds[:2]).indices(len(lhs))
    taken = rhs[slice(*bounds[2:])]
    if size_of(lhs[start:stop]) != size_of(taken):
        raise Invalid(f"{lhs[start:stop]} of lhs and {taken} of rhs differ in size.")
    return lhs[:start] + taken + lhs[stop:]


@fixed_shape
@op("reshape_like", aliases=["_npx_reshape_like"], dtype=rules.dtype_of("lhs"), no_gradient=["rhs"])
def reshape_like(
    lhs: Tensor,
    rhs: Tensor,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Tensor:
    """Give ``lhs`` the shape of ``rhs``. The bounds replace just a run of its axes by a run of those of ``rhs``."""
    return lhs.reshape(_spliced(tuple(lhs.shape), tuple(rhs.shape), lhs_begin, lhs_end, rhs_begin, rhs_end))


@reshape_like.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    bounds = attrs.lhs_begin, attrs.lhs_end, attrs.rhs_begin, attrs.rhs_end
    return _spliced(shapes.known("lhs"), shapes.known("rhs"), *bounds)


@op("Flatten", aliases=["flatten", "_npx_batch_flatten"])
def flatten(data: Tensor) -> Tensor:
    """Merge every axis after the first.

    Args:
        data: Of shape (batch, ...). The result is a matrix.

    Example:
        >>> nd.flatten(nd.zeros((2, 3, 4))).shape
        (2, 12)
    """
    return data.flatten(1) if data.dim() > 1 else data.reshape(-1, 1)


@flatten.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    data = shapes.ranked("data") or (1,)
    return data[0], size_of(data[1:])


@op("expand_dims", aliases=["_npi_expand_dims"])
def expand_dims(data: Tensor, *, axis: int) -> Tensor:
    """Insert an axis of size 1 at ``axis``.

    Args:
        data: The input.
        axis: The place of the new axis in the result. -1 puts it last.

    Example:
        >>> nd.expand_dims(nd.zeros((2, 3)), axis=1).shape
        (2, 1, 3)
    """
    return data.unsqueeze(axis)


@expand_dims.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    if (output := shapes.outputs[0]) is not None:
        axis = axis_in(attrs.axis, len(output))
        shapes.unify("data", output[:axis] + output[axis + 1 :])
    data = shapes.ranked("data")
    axis = axis_in(attrs.axis, len(data) + 1)
    return (*data[:axis], 1, *data[axis:])


def squeezed(shape: Shape, axis: Shape | None) -> Shape:
    if axis is None:
        return tuple(size for size in shape if size != 1)
    axes = {axis_in(each, len(shape)) for each in axis}
    if len(axes) < len(axis) or any(shape[each] not in (1, -1) for each in axes):
        raise Invalid(f"axis {axis} must name different axes of size 1, but the shape is {show_shape(shape)}.")
    return tuple(size for each, size in enumerate(shape) if each not in axes)


@fixed_shape
@op("squeeze")
def squeeze(data: Tensor, *, axis: Shape | None = None) -> Tensor:
    """Remove the given axes of size 1, or all of them. One axis always stays.

    Args:
        data: The input.
        axis: An axis or several, each of which must have size 1.

    Example:
        >>> x = nd.zeros((1, 3, 1))
        >>> nd.squeeze(x).shape, nd.squeeze(x, axis=0).shape
        ((3,), (3, 1))
    """
    return data.reshape(squeezed(tuple(data.shape), axis) or (1,))


@squeeze.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    return squeezed(shapes.known("data") if attrs.axis is None else shapes.ranked("data"), attrs.axis) or (1,)
