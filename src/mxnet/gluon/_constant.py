"""A parameter that is never trained."""

import warnings
from typing import Any

from mxnet import initializer
from mxnet.gluon._parameter import Parameter
from mxnet.ndarray.ndarray import NDArray, array, in_mode
from mxnet.symbol.symbol import Symbol, var


class _Values(initializer.Initializer):
    def __init__(self, value: NDArray) -> None:
        super().__init__()
        self._value = value

    def _init_weight(self, name: Any, arr: Any) -> None:
        arr[...] = self._value


class Constant(Parameter):
    """A parameter that holds a fixed value and is never trained."""

    def __init__(self, name: str, value: Any) -> None:
        self.value: NDArray = value if isinstance(value, NDArray) else in_mode(array(value))
        shape, dtype = self.value.shape, self.value.dtype
        super().__init__(name, "null", shape, dtype, init=_Values(self.value), differentiable=False)

    def __repr__(self) -> str:
        return f"Constant {self.name} (shape={self.shape}, dtype={self.dtype})"

    @property
    def grad_req(self) -> str:
        """Always 'null'."""
        return "null"

    @grad_req.setter
    def grad_req(self, req: str) -> None:
        if req != "null":
            warnings.warn(f"Constant {self.name} has no gradient, so its grad_req stays 'null'.", stacklevel=2)

    def _new_variable(self) -> Symbol:
        return var(self.name, shape=self.shape, dtype=self._dtype, lr_mult=self.lr_mult, wd_mult=self.wd_mult)
