"""PyTorch forms of the operators of ``mx.np`` that networks use."""

import re
from typing import Any

import torch

from reglue.backends.registry import Unsupported
from reglue.backends.reshapes import by_numpy_codes
from reglue.export.source import arithmetic, moves
from reglue.export.source.writer import Writer, alike, call, literal, writes
from reglue.ops.families.np.elementwise import SHARED_BINARY, UFUNCS
from reglue.ops.families.np.reductions import axes_of
from reglue.ops.rules import Attrs


def _write_binary(name: str, key: str) -> None:
    def write(w: Writer, attrs: Attrs, *inputs: str) -> str:
        dtype, compares = w.dtype(None), key in arithmetic.COMPARISONS
        if compares:
            dtype = torch.promote_types(w.dtype(0), w.dtype(-1))
            dtype = (
                dtype if dtype.is_floating_point else torch.float64 if getattr(attrs, "scalar", 0) % 1 else torch.int64
            )
        elif dtype is torch.bool:
            raise Unsupported("it computes with booleans")
        operands = [w.cast(each, dtype, w.dtype(position)) for position, each in enumerate(inputs)]
        operands += [arithmetic.number(attrs.scalar, dtype)] if len(inputs) == 1 else []
        return arithmetic.binary(
            w, key, dtype, *(operands[::-1] if w.node.op.startswith(f"_npi_r{name}") else operands)
        )

    forms = UFUNCS[name]
    writes(forms.arrays, forms.scalar, *[forms.reversed_scalar] * (f"_r{name}" in forms.reversed_scalar))(write)


for _name, _key in (SHARED_BINARY | {key.replace("lesser", "less"): key for key in arithmetic.COMPARISONS}).items():
    _write_binary(_name, _key)


@writes("_npi_logical_not", "_npi_isnan", "_npi_isinf", "_npi_isfinite", "_npi_isposinf", "_npi_isneginf")
def test(w: Writer, attrs: Attrs, data: str) -> str:
    return f"torch.{w.node.op.removeprefix('_npi_')}({data})"


@writes("_npi_where", "_npi_where_lscalar", "_npi_where_rscalar", "_npi_where_scalar2")
def where(w: Writer, attrs: Attrs, condition: str, *arrays: str) -> str:
    numbers = [arithmetic.number(value, w.dtype(None)) for value in vars(attrs).values()]
    choices = [*numbers, *arrays] if w.node.op == "_npi_where_lscalar" else [*arrays, *numbers]
    chosen = call("torch.where", w.cast(condition, torch.bool, w.dtype()), *choices)
    return chosen if arrays else w.cast(chosen, w.dtype(None))


@writes(
    *("_np_sum", "_npi_mean", "_np_prod", "_np_max", "_np_min"),
    unless=lambda attrs: getattr(attrs, "initial", None) is not None and "it has an initial value",
)
def reduction(w: Writer, attrs: Attrs, data: str) -> str:
    name = w.node.op.rpartition("_")[2]
    if getattr(attrs, "dtype", None) and not attrs.dtype.is_floating_point:
        raise Unsupported("it accumulates in integers")
    data, axes = w.cast(data, w.dtype(None), w.dtype()), axes_of(w.rank(), attrs.axis)
    return arithmetic.reduce(w, f"a{name}" if name in ("max", "min") else name, data, axes, attrs.keepdims)


@writes("_npi_var", "_npi_std")
def spread(w: Writer, attrs: Attrs, data: str) -> str:
    axes = axes_of(w.rank(), attrs.axis)
    if not (w.dtype(None).is_floating_point and axes):
        raise Unsupported("it gives integers, or has no axes")
    method = f"{w.cast(data, w.dtype(None), w.dtype())}.{w.node.op[-3:]}"
    return call(method, alike(axes), correction=(attrs.ddof, 1), keepdim=(attrs.keepdims, False))


@writes("_npi_matmul", "_np_dot")
def matmul(w: Writer, attrs: Attrs, lhs: str, rhs: str) -> str:
    if w.node.op == "_np_dot" and w.rank(0) and w.rank(1) > 2:
        return f"torch.tensordot({lhs}, {rhs}, ([-1], [-2]))"
    return f"{lhs} {'@' if w.rank(0) and w.rank(1) else '*'} {rhs}"


@writes("_npi_einsum", unless=lambda a: not re.fullmatch(r"[A-Za-z,.>\- ]*", a.subscripts) and "it has odd subscripts")
def einsum(w: Writer, attrs: Attrs, *inputs: str) -> str:
    return call("torch.einsum", repr(attrs.subscripts), *inputs)


@writes("_np_reshape")
def reshape(w: Writer, attrs: Attrs, data: str) -> str:
    return moves.reshaped(data, attrs.newshape)


@writes("_npx_reshape")
def reshape_by_codes(w: Writer, attrs: Attrs, data: str) -> str:
    return moves.reshaped(
        data, by_numpy_codes(moves.sizes_of(w, data), attrs.newshape, attrs.reverse, moves.calculated)
    )


@writes("_npi_concatenate")
def concatenate(w: Writer, attrs: Attrs, *inputs: str) -> Any:
    return moves.joined([each + ".flatten()" * (attrs.axis is None) for each in inputs], attrs.axis or 0)


@writes("_npi_full_like")
def full_like(w: Writer, attrs: Attrs, data: str) -> str:
    value = arithmetic.number(attrs.fill_value, w.dtype(None))
    return call("torch.full_like", data, value, dtype=(w.dtype(None), w.dtype()))


@writes("_npi_tril")
def tril(w: Writer, attrs: Attrs, data: str) -> str:
    return f"{data}{f'.expand({data}.shape[0], -1)' * (w.rank() == 1)}.tril({literal(attrs.k)})"
