"""How ``mx.np`` arrays are shown."""

from typing import Any

import numpy as onp

__all__ = ["set_printoptions"]


def set_printoptions(precision: int | None = None, threshold: int | None = None, **kwarg: Any) -> None:
    """Set NumPy's options for printing, which these arrays follow too."""
    onp.set_printoptions(precision, threshold, **kwarg)


def describe(values: onp.ndarray[Any, Any], ctx: Any) -> str:
    """The ``repr`` of an array. It names the dtype unless that is float32 or bool, and the context if it is a GPU."""
    fields = [onp.array2string(values, separator=", ", prefix="array(")]
    fields += [f"shape={values.shape}"] * (values.size == 0 and values.ndim > 1)
    fields += [f"dtype={values.dtype}"] * (values.dtype not in (onp.float32, bool))
    fields += [f"ctx={ctx}"] * (ctx.device_type == "gpu")
    return f"array({', '.join(fields)})"
