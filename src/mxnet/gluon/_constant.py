"""A parameter that is never trained."""

import warnings
from typing import Any

from mxnet import initializer
from mxnet._frontend.types import ArrayLike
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
    """A parameter with a fixed value, such as anchors or a mask. It is saved and moved with its block, never trained.

    In a block, make one with ``self.params.get_constant(name, value)``. Like any parameter, it needs ``initialize``.

    Args:
        name: The full name.
        value: An NDArray, or anything that ``nd.array`` takes.

    Example:
        >>> mask = gluon.Constant("mask", [1, 0])
        >>> mask.initialize()
        >>> mask.data().asnumpy().tolist(), mask.grad_req
        ([1.0, 0.0], 'null')
    """

    def __init__(self, name: str, value: ArrayLike) -> None:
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
        # A file tells a constant from a weight only by this name. MXNet ends it with an address, which we leave out.
        init = f"Constant_{self.name}"
        return var(self.name, None, self.shape, self.lr_mult, self.wd_mult, self._dtype, init, self._stype)
