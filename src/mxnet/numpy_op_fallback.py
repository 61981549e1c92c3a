"""The Custom operators that MXNet wrote into graph files for four of its NumPy functions. We only read them."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as onp

from mxnet import numpy as np
from mxnet import operator
from mxnet.numpy._shapes import resize, stack, unravel_index


def _shape(text: str) -> Any:
    shape = ast.literal_eval(text)
    return (shape,) if isinstance(shape, int) else shape and tuple(shape)


class _Apply(operator.CustomOp):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def forward(self, is_train: bool, req: Any, in_data: Any, out_data: Any, aux: Any) -> None:
        self.assign(out_data[0], req[0], self._function(*(each.as_np_ndarray() for each in in_data)))


def _register(name: str, inputs: list[str], function: Callable[..., Any], shape: Callable[..., Any]) -> None:
    """``function`` takes the arrays and ``shape`` their shapes, each after the node's attributes, which are strings."""

    @operator.register(name)
    class Prop(operator.CustomOpProp):
        def __init__(self, **attrs: str) -> None:
            super().__init__()
            self._attrs = attrs

        def list_arguments(self) -> list[str]:
            return inputs

        def infer_shape(self, in_shape: Any) -> Any:
            return in_shape, [shape(self._attrs, *map(tuple, in_shape))], []

        def infer_type(self, in_type: Any) -> Any:
            dtype = self._attrs.get("dtype", "None")
            return [in_type[0]] * len(in_type), [in_type[0] if dtype == "None" else dtype], []

        def create_operator(self, ctx: Any, in_shapes: Any, in_dtypes: Any) -> Any:
            return _Apply(lambda *arrays: function(self._attrs, *arrays))


_register(
    "resize_fallback",
    ["a"],
    lambda attrs, a: resize(a, _shape(attrs["new_shape"])),
    lambda attrs, a: _shape(attrs["new_shape"]),
)
_register(
    "unravel_index_fallback",
    ["indices"],
    lambda attrs, indices: stack(unravel_index(indices, _shape(attrs["shape"]))),
    lambda attrs, indices: (len(_shape(attrs["shape"]) or ()), *indices),
)
_register(
    "empty_like_fallback",
    ["prototype"],
    lambda attrs, prototype: 0,
    lambda attrs, prototype: prototype if attrs["shape"] == "None" else _shape(attrs["shape"]),
)
_register(
    "mvn_fallback",
    ["mean", "cov"],
    lambda attrs, mean, cov: np.random.multivariate_normal(mean, cov, _shape(attrs["size"])),
    lambda attrs, mean, cov: (*(_shape(attrs["size"]) or ()), *onp.broadcast_shapes(mean, cov[:-1])),
)
