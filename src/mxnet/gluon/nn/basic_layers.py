"""The common layers."""

from typing import Any

from mxnet.gluon._describe import mapping
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._containers import HybridLambda, HybridSequential, Lambda, Sequential
from mxnet.gluon.nn._normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm
from mxnet.gluon.nn.activations import Activation as Activation
from mxnet.gluon.nn.activations import optional_activation

__all__ = [
    "BatchNorm",
    "BatchNormReLU",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "HybridLambda",
    "HybridSequential",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "Sequential",
]


class Dense(HybridBlock):
    """Computes ``activation(x @ weight.T + bias)`` with ``units`` outputs.

    With ``flatten``, every axis after the first holds features; without it, only the last does.
    ``in_units`` is inferred at the first call if it is 0.
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        options = {"dtype": dtype, "allow_deferred_init": True}
        self.weight = self.params.get("weight", shape=(units, in_units), init=weight_initializer, **options)
        self.bias = self.params.get("bias", shape=(units,), init=bias_initializer, **options) if use_bias else None
        with self.name_scope():
            self.act = optional_activation(activation)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        y = F.FullyConnected(
            x, weight, bias, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten, name="fwd"
        )
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({mapping(self.weight)}, {self.act or 'linear'})"


class Dropout(HybridBlock):
    """In training, zeroes a fraction ``rate`` of the values and scales up the rest. One draw serves along ``axes``."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        if self._rate <= 0:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, cudnn_off=False, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(HybridBlock):
    """Maps each index below ``input_dim`` to a learned vector of size ``output_dim``.

    With ``sparse_grad`` the gradient is row-sparse, so that optimizers touch only the rows that were used.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": sparse_grad}
        self.weight = self.params.get(
            "weight",
            shape=(input_dim, output_dim),
            dtype=dtype,
            init=weight_initializer,
            grad_stype="row_sparse" if sparse_grad else "default",
            allow_deferred_init=True,
        )

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        settings = self._kwargs
        return f"{type(self).__name__}({settings['input_dim']} -> {settings['output_dim']}, {settings['dtype']})"


class Flatten(HybridBlock):
    """Merges every axis after the first into one."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__
