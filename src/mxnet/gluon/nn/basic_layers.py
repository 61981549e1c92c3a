"""The common layers."""

from collections.abc import Sequence
from types import ModuleType
from typing import Any, Unpack

from mxnet._frontend.types import DType, MaybeNone
from mxnet.gluon._describe import mapping
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._types import BlockOptions
from mxnet.gluon.nn._containers import HybridLambda, HybridSequential, Lambda, Sequential
from mxnet.gluon.nn._layer import Layer
from mxnet.gluon.nn._normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm
from mxnet.gluon.nn.activations import Activation as Activation
from mxnet.gluon.nn.activations import optional_activation
from mxnet.initializer._base import InitializerLike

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


class Dense(Layer):
    """A fully connected layer: ``activation(x @ weight.T + bias)``.

    It maps (batch, ...) to (batch, units). For a sequence of shape (batch, time, features), pass ``flatten=False``, or
    the steps are joined into one long row.

    Args:
        units: The number of outputs.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each output.
        flatten: Whether all axes after the first hold features. If not, only the last does: (..., in_units) to (...,
            units).
        dtype: The type of the parameters. The input must have it too.
        weight_initializer: For the weight, of shape (units, in_units). None leaves it to ``initialize``.
        bias_initializer: For the bias.
        in_units: The number of input features, or 0 to take it from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Dense(5, flatten=False)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 7, 3))).shape, layer.weight.shape
        ((2, 7, 5), (5, 3))
    """

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: DType = "float32",
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_units: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        options: dict[str, Any] = {"dtype": dtype, "allow_deferred_init": True}
        self.weight = self.params.get("weight", shape=(units, in_units), init=weight_initializer, **options)
        self.bias: Parameter | MaybeNone = (
            self.params.get("bias", shape=(units,), init=bias_initializer, **options) if use_bias else None
        )
        with self.name_scope():
            self.act = optional_activation(activation)

    def hybrid_forward(self, F: ModuleType, x: Any, weight: Any, bias: Any = None) -> Any:
        y = F.FullyConnected(
            x, weight, bias, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten, name="fwd"
        )
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({mapping(self.weight)}, {self.act or 'linear'})"


class Dropout(Layer):
    """In training, zero values at random and divide the others by ``1 - rate``. Otherwise, change nothing.

    Training means inside ``autograd.record()`` or ``autograd.train_mode()``.

    Args:
        rate: The probability that a value is zeroed.
        axes: The axes that share one draw. With (2, 3), whole channels of an NCHW batch are dropped.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer, x = nn.Dropout(0.5), nd.ones(100)
        >>> np.unique(layer(x).asnumpy()).tolist()
        [1.0]
        >>> with autograd.record():
        ...     np.unique(layer(x).asnumpy()).tolist()
        [0.0, 2.0]
    """

    def __init__(self, rate: float, axes: Sequence[int] = (), **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        if self._rate <= 0:
            return F.identity(x)
        return F.Dropout(x, p=self._rate, axes=self._axes, cudnn_off=False, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(Layer):
    """Look up a learned vector for each index: (...) to (..., output_dim).

    The indices may be integers or floats.

    Args:
        input_dim: The number of rows in the table. Indices run from 0 to one less.
        output_dim: The size of each vector.
        dtype: The type of the table, and so of the output.
        weight_initializer: For the table, of shape (input_dim, output_dim). None leaves it to ``initialize``.
        sparse_grad: Make the gradient row-sparse, so that SGD and Adam update only the rows that were used.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Embedding(3, 2)
        >>> layer.initialize()
        >>> layer.weight.set_data(nd.array([[0, 1], [2, 3], [4, 5]]))
        >>> layer(nd.array([2, 0])).asnumpy().tolist()
        [[4.0, 5.0], [0.0, 1.0]]
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DType = "float32",
        weight_initializer: InitializerLike | None = None,
        sparse_grad: bool = False,
        **kwargs: Unpack[BlockOptions],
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

    def hybrid_forward(self, F: ModuleType, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        settings = self._kwargs
        return f"{type(self).__name__}({settings['input_dim']} -> {settings['output_dim']}, {settings['dtype']})"


class Flatten(Layer):
    """Merge every axis after the first into one: (batch, a, b, ...) to (batch, a * b * ...).

    Args:
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.Flatten()(nd.ones((2, 3, 4))).shape
        (2, 12)
    """

    def __init__(self, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__
