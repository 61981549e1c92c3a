"""The update operators whose functions take lists of arrays, or read ``out``."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import chain
from typing import Any

from mxnet._frontend.functions import make_function
from mxnet._frontend.types import Scalar
from mxnet.ndarray import _internal
from mxnet.ndarray.ndarray import NDArray, array
from reglue.core.errors import entry_point
from reglue.ops.registry import lookup

__all__ = [
    "multi_adamw_update",
    "multi_lamb_update",
    "multi_mp_adamw_update",
    "multi_mp_lamb_update",
]

Arrays = Sequence[NDArray]
Floats = Sequence[float]


def _keeping_zero(name: str) -> Any:
    plain = make_function(NDArray, lookup(name), name, "mxnet.ndarray")

    @functools.wraps(plain)
    def function(*args: Any, init_output: bool = True, out: Any = None, **kwargs: Any) -> Any:
        if init_output or out is None:
            return plain(*args, out=out, **kwargs)
        out *= plain(*args, **kwargs)
        return out

    return entry_point(function)


all_finite, multi_all_finite = _keeping_zero("all_finite"), _keeping_zero("multi_all_finite")


def _scale(value: Any, like: Any) -> Any:
    return value.as_in_context(like.context) if isinstance(value, NDArray) else array([value], like.context)


def multi_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    rescale_grad: NDArray | Scalar,
    lrs: Floats,
    wds: Floats,
    etas: Floats,
    out: Arrays | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """``adamw_update`` for lists of arrays."""
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, name=name)
    return _internal._multi_adamw_update(
        *chain(*zip(weights, grads, mean, var)), _scale(rescale_grad, weights[0]), **kwargs
    )


def multi_mp_adamw_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    rescale_grad: NDArray | Scalar,
    lrs: Floats,
    wds: Floats,
    etas: Floats,
    out: Arrays | None = None,
    name: str | None = None,
    size: int = 0,
    **kwargs: Any,
) -> Any:
    """``mp_adamw_update`` for lists of arrays."""
    kwargs.update(lrs=lrs, wds=wds, etas=etas, num_weights=size or len(weights), out=out, name=name)
    inputs = chain(*zip(weights, grads, mean, var, weights32))
    return _internal._multi_mp_adamw_update(*inputs, _scale(rescale_grad, weights[0]), **kwargs)


def multi_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    step_count: Sequence[int],
    lrs: Floats,
    wds: Floats,
    out: Arrays | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """Take a LAMB step for lists of arrays."""
    kwargs.update(learning_rates=lrs, wds=wds, step_count=step_count, num_tensors=num_tensors or len(weights))
    return _internal._multi_lamb_update(*chain(*zip(weights, grads, mean, var)), out=out, **kwargs)


def multi_mp_lamb_update(
    weights: Arrays,
    grads: Arrays,
    mean: Arrays,
    var: Arrays,
    weights32: Arrays,
    step_count: Sequence[int],
    lrs: Floats,
    wds: Floats,
    out: Arrays | None = None,
    num_tensors: int = 0,
    **kwargs: Any,
) -> Any:
    """``multi_lamb_update`` on float32 copies of the weights."""
    kwargs.update(learning_rates=lrs, wds=wds, step_count=step_count, num_tensors=num_tensors or len(weights))
    return _internal._multi_mp_lamb_update(*chain(*zip(weights, grads, mean, var, weights32)), out=out, **kwargs)
