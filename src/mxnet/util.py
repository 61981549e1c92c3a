"""The switches of NumPy mode, and small questions about the machine."""

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
import torch

from mxnet.context import gpu_memory_info
from reglue.core.devices import Context, num_gpus
from reglue.core.errors import MXNetValueError
from reglue.core.modes import State, state, switched

__all__ = [
    "get_cuda_compute_capability",
    "get_gpu_count",
    "get_gpu_memory",
    "getenv",
    "is_np_array",
    "is_np_shape",
    "np_array",
    "np_shape",
    "np_ufunc_legal_option",
    "reset_np",
    "set_module",
    "set_np",
    "set_np_shape",
    "setenv",
    "use_np",
    "use_np_array",
    "use_np_shape",
    "wrap_np_binary_func",
    "wrap_np_unary_func",
]

T = TypeVar("T")


class _ModeScope:
    """Sets one field of this thread's state within a ``with`` block."""

    _mode: str

    def __init__(self, active: bool) -> None:
        self._active = bool(active)
        self._outer: list[bool] = []

    def __enter__(self) -> Self:
        self._outer.append(getattr(state, self._mode))
        setattr(state, self._mode, self._active)
        return self

    def __exit__(self, *exception: object) -> None:
        setattr(state, self._mode, self._outer.pop())


class _NumpyShapeScope(_ModeScope):
    _mode = "np_shape"


class _NumpyArrayScope(_ModeScope):
    _mode = "np_array"

    @property
    def _is_np_array(self) -> bool:
        return self._active


def np_shape(active: bool = True) -> _NumpyShapeScope:
    """Within this scope, an axis of size 0 is empty, () is the shape of a scalar, and -1 is an unknown size."""
    return _NumpyShapeScope(active)


def np_array(active: bool = True) -> _NumpyArrayScope:
    """Within this scope, blocks and parameters hold ``mx.np`` arrays."""
    return _NumpyArrayScope(active)


def is_np_shape() -> bool:
    """Return whether shapes follow NumPy's rules in this thread."""
    return state.np_shape


def is_np_array() -> bool:
    """Return whether blocks and parameters hold ``mx.np`` arrays in this thread."""
    return state.np_array


def set_np_shape(active: int) -> bool:
    """Switch NumPy's rules for shapes on or off, and return what they were. With 2, they are on in every thread."""
    if state.np_array and not active:
        raise MXNetValueError("NumPy arrays need NumPy shapes. Switch both off with reset_np().")
    previous, state.np_shape = state.np_shape, bool(active)
    State.np_shape = int(active) == 2
    return previous


def set_np(shape: bool = True, array: bool = True) -> None:
    """Switch NumPy's rules for shapes, and ``mx.np`` arrays in blocks, on or off."""
    if array and not shape:
        raise MXNetValueError("NumPy arrays need NumPy shapes: shape must be True if array is.")
    state.np_shape, state.np_array = bool(shape), bool(array)


def reset_np() -> None:
    """Leave NumPy mode."""
    set_np(shape=False, array=False)


def _running_with(target: Any, **modes: bool) -> Any:
    if inspect.isclass(target):
        for name in dir(target):
            member = inspect.getattr_static(target, name)
            if isinstance(member, property) and member.fget is not None:
                setattr(target, name, member.getter(_running_with(member.fget, **modes)))
            elif isinstance(member, staticmethod | classmethod) and inspect.isfunction(member.__func__):
                setattr(target, name, type(member)(_running_with(member.__func__, **modes)))
            elif inspect.isfunction(member):
                setattr(target, name, _running_with(member, **modes))
        return target
    if not callable(target):
        raise TypeError(f"Only a function or a class can be put in NumPy mode, not a {type(target).__name__}.")

    @functools.wraps(target)
    def call(*args: Any, **kwargs: Any) -> Any:
        with switched(**modes):
            return target(*args, **kwargs)

    return call


def use_np_shape(func: Any) -> Any:
    """Decorate a function, or every method of a class, to run under ``np_shape()``."""
    return _running_with(func, np_shape=True)


def use_np_array(func: Any) -> Any:
    """Decorate a function, or every method of a class, to run under ``np_array()``."""
    return _running_with(func, np_array=True)


def use_np(func: Any) -> Any:
    """Decorate a function, or every method of a class, to run in NumPy mode."""
    return _running_with(func, np_shape=True, np_array=True)


_UFUNC_DEFAULTS = {"where": True, "casting": "same_kind", "order": "K", "dtype": None, "subok": True}


def np_ufunc_legal_option(key: str, value: Any) -> bool:
    """Return whether NumPy's own ufuncs would accept this keyword."""
    if key == "casting":
        return value in ("no", "equiv", "safe", "same_kind", "unsafe")
    if key == "dtype":
        return any(value in (name, getattr(np, name)) for name in _NUMBER_TYPES)
    return key == "where" or (key, type(value)) in (("order", str), ("subok", bool))


_NUMBER_TYPES = ("int8", "uint8", "int32", "int64", "float16", "float32", "float64")


def _as_ufunc(func: Callable[..., T], arity: int) -> Callable[..., T]:
    @functools.wraps(func)
    def call(*args: Any, out: Any = None, **kwargs: Any) -> T:
        for key, value in kwargs.items():
            if key not in _UFUNC_DEFAULTS:
                raise TypeError(f"{func.__name__}() has no argument {key!r}.")
            if value is not _UFUNC_DEFAULTS[key] and not (isinstance(value, str) and value == _UFUNC_DEFAULTS[key]):
                kind = NotImplementedError if np_ufunc_legal_option(key, value) else TypeError
                raise kind(f"{func.__name__}() takes only {key}={_UFUNC_DEFAULTS[key]!r}, but it is {value!r}.")
        return func(*args[:arity], out=args[arity] if len(args) > arity else out)

    return call


def wrap_np_unary_func(func: Callable[..., T]) -> Callable[..., T]:
    """Let ``func(x, out)`` take the other keywords of a ufunc, as long as they have their default values."""
    return _as_ufunc(func, 1)


def wrap_np_binary_func(func: Callable[..., T]) -> Callable[..., T]:
    """Let ``func(x1, x2, out)`` take the other keywords of a ufunc, as long as they have their default values."""
    return _as_ufunc(func, 2)


def set_module(module: str | None) -> Callable[[T], T]:
    """Decorate a function or a class so that it names ``module`` as its home."""

    def decorate(target: T) -> T:
        target.__module__ = module or target.__module__
        return target

    return decorate


def get_gpu_count() -> int:
    """Return the number of GPUs."""
    return num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """Return the free and the total bytes of a GPU."""
    return gpu_memory_info(gpu_dev_id)


def get_cuda_compute_capability(ctx: Context) -> int:
    """Return a GPU's compute capability as one number, such as 80 for 8.0."""
    if ctx.device_type != "gpu":
        raise MXNetValueError(f"Only a GPU has a compute capability, but the context is {ctx}.")
    major, minor = torch.cuda.get_device_capability(ctx.device)
    return 10 * major + minor


def getenv(name: str) -> str | None:
    """Return an environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None remove it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
