"""Finds the function of a NumPy operator."""

from typing import Any

from mxnet import numpy, numpy_extension
from mxnet._frontend.functions import place_of
from reglue.core.errors import MXNetValueError


def _get_builtin_op(op_name: str) -> Any:
    """Return the function of ``mx.np`` or ``mx.npx`` for an operator, or None if its name belongs to neither."""
    place, name = place_of(op_name)
    module = {"np": numpy, "npx": numpy_extension}.get(place)
    if module is not None and not hasattr(module, name):
        raise MXNetValueError(f"There is no operator named {op_name!r}.")
    return module and getattr(module, name)
