"""NumPy's own functions, when they are given our arrays: ours of the same name run, or else NumPy's on copies."""

import functools
import inspect
import sys
from typing import Any

import numpy as onp

from mxnet._frontend.methods import Methods
from mxnet.numpy.fallback import in_numpy

_HOMES = {"numpy": "mxnet.numpy", "numpy.linalg": "mxnet.numpy.linalg"}
# NumPy computes these itself, as with MXNet: our functions of these names may differ in arguments or results.
LEFT_TO_NUMPY = {
    "average",
    "deg2rad",
    "histogram",
    "linspace",
    "logspace",
    "moveaxis",
    "rad2deg",
    "radians",
    "rot90",
    "svd",
}


def _counterpart(module: str, name: str, out: Any) -> Any:
    if module in _HOMES and name not in LEFT_TO_NUMPY and not isinstance(out, onp.ndarray):
        return vars(sys.modules[_HOMES[module]]).get(name)
    return None


def array_ufunc(self: Any, ufunc: Any, method: str, *inputs: Any, **kwargs: Any) -> Any:
    out, *more = kwargs.get("out") or (None,)
    name = ufunc.__name__
    own = _counterpart("numpy", name, out) if vars(onp).get(name, out) is ufunc else None
    if own is None or method != "__call__" or more or kwargs.keys() - {"out"}:
        return in_numpy(getattr(ufunc, method), name, inputs, kwargs)
    return own(*inputs, out=out)


def array_function(self: Any, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if not all(issubclass(each, Methods | onp.ndarray) for each in types):
        return NotImplemented
    own = _counterpart(func.__module__, func.__name__, kwargs.get("out"))
    if own is None or not (kwargs.keys() <= _keywords(own) or func is onp.pad):
        return in_numpy(func, func.__name__, args, kwargs)
    result = own(*args, **kwargs)
    return _container(func)(result) if isinstance(result, list | tuple) else result


@functools.cache
def _keywords(function: Any) -> set[str]:
    return set(inspect.signature(function).parameters)


@functools.cache
def _container(func: Any) -> Any:
    """What holds several results. NumPy 2 changed it for these functions, so NumPy is asked."""
    if func.__name__ in ("eig", "eigh", "slogdet"):
        kind: Any = type(func([[1]]))
        return getattr(kind, "_make", kind)
    if func.__name__ in ("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "meshgrid"):
        return type(func([1], [1]))
    return lambda results: results
