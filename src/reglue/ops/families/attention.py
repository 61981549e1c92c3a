"""The two products of multi-head attention, on projections of shape (length, batch, heads * parts * size)."""

import math

import torch
from torch import Tensor

from reglue.core.errors import Invalid
from reglue.ops.attributes import Positive, Shape
from reglue.ops.registry import op
from reglue.ops.rules import Attrs, Shapes, size_of


def _part(packed: Tensor, heads: int, parts: int, which: int) -> Tensor:
    """One projection, as (batch * heads, length, size)."""
    length, batch, features = packed.shape
    return packed.reshape(length, batch * heads, parts, features // (heads * parts))[:, :, which].transpose(0, 1)


def _scores(queries: Tensor, keys: Tensor) -> Tensor:
    return torch.bmm(queries / math.sqrt(queries.shape[-1]), keys.mT)


def _mixed(attention: Tensor, values: Tensor, heads: int) -> Tensor:
    return torch.bmm(attention, values).transpose(0, 1).reshape(attention.shape[1], -1, heads * values.shape[-1])


def _sizes(shapes: Shapes, name: str, heads: int, parts: int) -> tuple[int, int, int]:
    """The length, the batch size, and the features of one projection over all heads."""
    length, batch, features = shapes.ranked(name, 3)
    if features != -1 and features % (heads * parts):
        raise Invalid(f"{name} has {features} features, which do not divide into {parts} for each of {heads} heads.")
    return length, batch, features // parts


@op("_contrib_interleaved_matmul_selfatt_qk", widen="half")
def self_scores(queries_keys_values: Tensor, *, heads: Positive) -> Tensor:
    """Return the scaled products of queries and keys, as (batch * heads, length, length)."""
    return _scores(_part(queries_keys_values, heads, 3, 0), _part(queries_keys_values, heads, 3, 1))


@self_scores.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    length, batch, _ = _sizes(shapes, "queries_keys_values", attrs.heads, 3)
    return size_of((batch, attrs.heads)), length, length


@op("_contrib_interleaved_matmul_selfatt_valatt", widen="half")
def self_values(queries_keys_values: Tensor, attention: Tensor, *, heads: Positive) -> Tensor:
    """Return the values weighted by ``attention``, as (length, batch, heads * size)."""
    return _mixed(attention, _part(queries_keys_values, heads, 3, 2), heads)


@self_values.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    length, batch, features = _sizes(shapes, "queries_keys_values", attrs.heads, 3)
    shapes.unify("attention", (size_of((batch, attrs.heads)), length, length))
    return length, batch, features


@op("_contrib_interleaved_matmul_encdec_qk", widen="half")
def cross_scores(queries: Tensor, keys_values: Tensor, *, heads: Positive) -> Tensor:
    """Return the scaled products of queries and keys, as (batch * heads, queries, keys)."""
    return _scores(_part(queries, heads, 1, 0), _part(keys_values, heads, 2, 0))


@cross_scores.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    length, batch, features = _sizes(shapes, "keys_values", attrs.heads, 2)
    shapes.unify("queries", (-1, batch, features))
    return size_of((batch, attrs.heads)), shapes.ranked("queries")[0], length


@op("_contrib_interleaved_matmul_encdec_valatt", widen="half")
def cross_values(keys_values: Tensor, attention: Tensor, *, heads: Positive) -> Tensor:
    """Return the values weighted by ``attention``, as (queries, batch, heads * size)."""
    return _mixed(attention, _part(keys_values, heads, 2, 1), heads)


@cross_values.shapes
def _(shapes: Shapes, attrs: Attrs) -> Shape:
    length, batch, features = _sizes(shapes, "keys_values", attrs.heads, 2)
    shapes.unify("attention", (size_of((batch, attrs.heads)), -1, length))
    return shapes.ranked("attention")[1], batch, features
