"""Operators that treat each element alone. They run their dense kernel on the stored values."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Shape
from reglue.ops.call import Call
from reglue.ops.families.arithmetic import FORMS
from reglue.ops.sparse.layouts import Csr, Operand, Rows, SparseLayout, added, densified, distinct_keys, rows_of
from reglue.ops.sparse.routes import CSR, DENSE, ROWS, Route, dense_gradient, run, storage_rule

Kinds = tuple[str, ...]
Shapes = Sequence[Shape]

# MXNet keeps these sparse. Others that map zero to zero, such as erf, were dense there, and programs rely on that.
_KEEP_ZERO = """
    _contrib_gradientmultiplier _contrib_round_ste _contrib_sign_ste _div_scalar _mul_scalar _scatter_minus_scalar
    _scatter_plus_scalar _sparse_astype abs arcsin arcsinh arctan arctanh cbrt ceil degrees expm1 fix floor log1p
    make_loss negative radians relu rint round sign sin sinh sqrt square tan tanh trunc
"""
_MAY_KEEP_ZERO = """
    _contrib_quadratic _equal_scalar _greater_equal_scalar _greater_scalar _lesser_equal_scalar _lesser_scalar
    _minus_scalar _not_equal_scalar _plus_scalar clip
"""


def _backward(call: Call, position: int, gradient: Operand, *operands: Operand) -> Operand:
    """Only the rows that have a gradient are computed."""
    if isinstance(gradient, Rows) and all(tuple(each.shape) == gradient.shape for each in operands):
        rows = [rows_of(each, gradient.keys()) for each in operands]
        return gradient.holding(dense_gradient(call, position, gradient.values, *rows))
    return dense_gradient(call, position, gradient, *operands)


def _route(call: Call, stype: str, forward: Callable[..., Operand]) -> Route:
    return Route(stype, forward, functools.partial(_backward, call))


@storage_rule(*_KEEP_ZERO.split())
def _on_stored(call: Call, kinds: Kinds, shapes: Shapes) -> Route:
    return _route(call, kinds[0], lambda data: data.holding(run(call, data.values)))


@storage_rule(*_MAY_KEEP_ZERO.split())
def _on_stored_if_zero_stays(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    return None if run(call, torch.zeros(1)) else _on_stored(call, kinds, shapes)


@storage_rule("_copy", "_copyto", "_detach", "BlockGrad", "cast_storage")
def _same_values(call: Call, kinds: Kinds, shapes: Shapes) -> Route:
    return Route(call.values.get("stype", kinds[0]), lambda data: data, lambda position, gradient, data: gradient)


@storage_rule("zeros_like")
def _zeros(call: Call, kinds: Kinds, shapes: Shapes) -> Route:
    return Route(kinds[0], lambda data: data.zeros(data.shape, data.values.dtype, data.values.device))


def _beside_dense(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    """Beside a dense operand of its size, a dense copy costs nothing to warn of."""
    if any(kind == DENSE and shape == max(shapes) for kind, shape in zip(kinds, shapes)):
        return _route(call, DENSE, lambda *operands: run(call, *map(densified, operands)))
    return None


storage_rule("where", "LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput")(_beside_dense)


def _on_union(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    def forward(lhs: SparseLayout, rhs: SparseLayout) -> SparseLayout:
        keys, places = distinct_keys(torch.cat([lhs.keys(), rhs.keys()]))
        pairs = zip((lhs.values, rhs.values), places.split([len(lhs.values), len(rhs.values)]))
        spread = (each.new_zeros((len(keys), *each.shape[1:])).index_copy_(0, own, each) for each, own in pairs)
        return lhs.from_keys(lhs.shape, keys, run(call, *spread))

    return _route(call, kinds[0], forward) if kinds[0] == kinds[1] else _beside_dense(call, kinds, shapes)


def _on_left(call: Call, kinds: Kinds, shapes: Shapes) -> Route:
    """The output is stored where the left operand is."""

    def forward(lhs: SparseLayout, rhs: Operand) -> SparseLayout:
        if isinstance(rhs, SparseLayout) and rhs.stype == lhs.stype:
            return lhs.holding(run(call, lhs.values, rhs.at(lhs.keys())))
        return lhs.holding(run(call, lhs.values, lhs.spread(densified(rhs))))

    return _route(call, kinds[0], forward)


def _on_intersection(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    def forward(lhs: Any, rhs: Any) -> SparseLayout:
        sparse, other = (rhs, lhs) if isinstance(lhs, Tensor) else (lhs, rhs)
        if isinstance(other, Tensor):
            return sparse.holding(sparse.values * sparse.spread(other))  # type: ignore[no-any-return]
        common: SparseLayout = sparse.kept(other.keys())
        return common.holding(common.values * other.at(common.keys()))

    stypes = set(kinds) - {DENSE}
    return _route(call, stypes.pop(), forward) if len(stypes) == 1 else None


def _scaled_matrix(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    if kinds == (CSR, DENSE) and torch.broadcast_shapes(*shapes) == shapes[0]:
        return _on_left(call, kinds, shapes)
    return _beside_dense(call, kinds, shapes)


def _declare(key: str, elementwise: Callable[..., Route | None], broadcast: Callable[..., Route | None]) -> None:
    forms = FORMS[key]
    storage_rule(forms.elementwise)(elementwise)
    storage_rule(forms.broadcast)(broadcast)

    @storage_rule(forms.neutral)
    def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
        """As the Python operator of the array on the left."""
        strict = key in STRICT_WHEN_ALIKE and kinds[0] != DENSE and shapes[0] == shapes[1]
        return (elementwise if strict else broadcast)(call, kinds, shapes)


STRICT_WHEN_ALIKE = ("add", "sub", "mul", "div")
for _key in ("add", "sub", "maximum", "minimum", "hypot"):
    _declare(_key, _on_union, _beside_dense)
_declare("mul", _on_intersection, _scaled_matrix)
_declare("div", _beside_dense, _scaled_matrix)


@storage_rule("_sparse_scale")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    return _on_left(call, kinds, shapes) if kinds[0] != DENSE else None


@storage_rule("_scatter_elemwise_div")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    return _on_left(call, kinds, shapes) if kinds[0] == ROWS else _beside_dense(call, kinds, shapes)


@storage_rule("add_n")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    if set(kinds) != {ROWS}:
        return _beside_dense(call, kinds, shapes)
    return Route(ROWS, lambda *parts: added(parts), lambda position, gradient, *parts: gradient)


@storage_rule("BatchNorm")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> None:
    if call.attrs.fix_gamma:
        raise Invalid("fix_gamma=True needs dense inputs.", fix="Convert them with tostype('default').")


@storage_rule("_contrib_getnnz")
def _(call: Call, kinds: Kinds, shapes: Shapes) -> Route | None:
    def forward(data: Csr) -> Tensor:
        if call.attrs.axis is None:
            return data.starts[-1:].clone()
        return data.starts.diff() if call.attrs.axis % 2 else data.columns.bincount(minlength=data.shape[1])

    return Route(DENSE, forward) if kinds == (CSR,) else None
