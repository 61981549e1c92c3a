"""Makes ``F.np`` and ``F.npx``, for ``F`` both ``mx.nd`` and ``mx.sym``, from the functions of ``mx.np``."""

import functools
import inspect
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from mxnet import ndarray, numpy, numpy_extension, symbol
from mxnet._frontend import functions as _functions
from mxnet.numpy._calls import for_symbols
from mxnet.numpy._types import _Symbol
from mxnet.numpy._types import ndarray as _ndarray


def _module(parent: ModuleType, name: str, cls: Any, place: str | None, source: ModuleType | None) -> ModuleType:
    """A submodule with the operators of ``place``, and whatever else ``source`` offers."""
    module = sys.modules[f"{parent.__name__}.{name}"] = ModuleType(
        f"{parent.__name__}.{name}", source.__doc__ if source else None
    )
    setattr(parent, name, module)
    namespace = vars(module)
    namespace.update(__path__=[], __getattr__=functools.partial(_functions.missing, namespace), __all__=[])
    for key, value in vars(source).items() if source else ():
        if not key.startswith("_") and not inspect.ismodule(value):
            if cls is _Symbol and inspect.isfunction(value):
                if _functions.operator_of(value):  # populate makes its symbolic form below
                    continue
                value = for_symbols(value)
            namespace[key] = value
            namespace["__all__"].append(key)
    if place is not None:
        _functions.populate(namespace, cls, place)
    return module


def install() -> None:
    for F, cls in ((ndarray, _ndarray), (symbol, _Symbol)):
        add: Callable[..., ModuleType] = functools.partial(_module, cls=cls, place=None, source=None)
        np = add(F, "numpy", place="np", source=numpy)
        npx = add(F, "numpy_extension", place="npx", source=numpy_extension)
        add(np, "linalg", source=numpy.linalg)
        add(np, "random", source=numpy.random)
        add(np, "_internal", place="npi")
        add(npx, "random", source=numpy_extension.random)
        add(npx, "image", place="image")
        vars(F).update(np=np, npx=npx)
    vars(sys.modules["mxnet.symbol.numpy"]).update(_Symbol=_Symbol)
    vars(add(sys.modules["mxnet.symbol.numpy"], "_symbol", place="np", source=numpy)).update(_Symbol=_Symbol)
