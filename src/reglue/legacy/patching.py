"""Adding to other people's modules and classes, without changing what works there."""

import ctypes
import functools
import gc
from collections.abc import Callable, Mapping
from typing import Any

_IMMUTABLE = 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE


def add_missing(owner: Any, names: Mapping[str, Any]) -> None:
    """Give a module or a class each of the names that it lacks."""
    for name, value in names.items():
        if name not in vars(owner):
            put(owner, name, value)


def put(owner: Any, name: str, value: Any) -> None:
    try:
        setattr(owner, name, value)
    except TypeError:  # a class written in C, whose own dictionary is behind a read-only proxy
        gc.get_referents(vars(owner))[0][name] = value
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(owner))


def override(owner: type, name: str, method: Callable[..., Any]) -> None:
    """Replace a special method of a class written in C. Only ``setattr`` also updates the slot that Python calls."""
    flags = ctypes.c_ulong.from_address(id(owner) + object.__basicsize__ + 19 * ctypes.sizeof(ctypes.c_void_p))
    if flags.value != owner.__flags__:
        raise RuntimeError(f"This Python does not let {owner.__name__}.{name} be replaced.")
    flags.value &= ~_IMMUTABLE
    try:
        setattr(owner, name, method)
    finally:
        flags.value |= _IMMUTABLE


class Adapted:
    """A function that is called through ``adapter(function, ...)``.

    It equals that function, since libraries look NumPy's up in tables.
    """

    def __init__(self, function: Callable[..., Any], adapter: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._adapter = function, adapter

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._adapter(self._function, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other == self._function

    def __hash__(self) -> int:
        return hash(self._function)

    def __reduce__(self) -> str:
        return self._function.__name__


def adapt(module: Any, name: str, adapter: Callable[..., Any]) -> None:
    function = getattr(module, name)
    if getattr(function, "_adapter", None) is not adapter:
        setattr(module, name, Adapted(function, adapter))
