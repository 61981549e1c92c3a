"""Normalization layers."""

from types import ModuleType
from typing import Any, Unpack

from mxnet._frontend.types import DType
from mxnet.gluon._describe import with_settings
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._types import BlockOptions
from mxnet.gluon.nn._layer import Layer
from mxnet.initializer._base import InitializerLike
from reglue.core import dtypes


class _Normalization(Layer):
    """Ends with a scale ``gamma`` and a shift ``beta``, each of which is either learned or fixed."""

    _kwargs: dict[str, Any]
    gamma: Parameter
    beta: Parameter

    def _vector(self, name: str, size: int, init: InitializerLike, learned: bool, **options: Any) -> Parameter:
        grad_req = "write" if learned else "null"
        return self.params.get(name, grad_req=grad_req, shape=(size,), init=init, allow_deferred_init=True, **options)

    def __repr__(self) -> str:
        return with_settings(self, {**self._kwargs, "in_channels": self.gamma.shape[0]})


class _BatchNorm(_Normalization):
    fuse_relu = False
    running_mean: Parameter
    running_var: Parameter

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        running_mean_initializer: InitializerLike = "zeros",
        running_variance_initializer: InitializerLike = "ones",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {
            "axis": axis,
            "eps": epsilon,
            "momentum": momentum,
            "fix_gamma": not scale,
            "use_global_stats": use_global_stats,
        }
        if in_channels:
            self.in_channels = in_channels
        for name, init, learned in (
            ("gamma", gamma_initializer, scale),
            ("beta", beta_initializer, center),
            ("running_mean", running_mean_initializer, False),
            ("running_var", running_variance_initializer, False),
        ):
            setattr(self, name, self._vector(name, in_channels, init, learned, differentiable=learned))

    def cast(self, dtype: DType) -> None:
        """Convert the parameters. For half-precision data they stay float32."""
        super().cast("float32" if dtypes.name_of(dtypes.as_torch(dtype)).endswith("float16") else dtype)

    def hybrid_forward(self, F: ModuleType, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        normalize = F.contrib.BatchNormWithReLU if self.fuse_relu else F.BatchNorm
        return normalize(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return with_settings(self, {**self._kwargs, "in_channels": self.gamma.shape[0] or None})


class BatchNorm(_BatchNorm):
    """Normalize each channel over the batch: ``gamma * (x - mean) / sqrt(variance + epsilon) + beta``.

    In training, the mean and the variance are those of the batch, over every axis but ``axis``. Otherwise they are
    ``running_mean`` and ``running_var``. On a CPU these are updated by ``backward``, so a forward pass alone leaves
    them as they are. ``grad_req = "null"`` does not freeze them; ``use_global_stats`` does.

    The output has the shape of the input, and each of the four parameters has the shape (in_channels,).

    Args:
        axis: The axis of the channels.
        momentum: The weight of the old value: ``running = momentum * running + (1 - momentum) * batch``. PyTorch's
            momentum is 1 minus this.
        epsilon: Added to the variance, to keep the quotient finite.
        center: Whether ``beta`` is learned. If not, it keeps its first value.
        scale: Whether ``gamma`` is learned. If not, it counts as 1.
        use_global_stats: Use the running averages in training too, and leave them unchanged.
        beta_initializer: For the shift, ``beta``.
        gamma_initializer: For the scale, ``gamma``.
        running_mean_initializer: For ``running_mean``.
        running_variance_initializer: For ``running_var``.
        in_channels: The size of ``axis``, or 0 to take it from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.BatchNorm()
        >>> layer.initialize()
        >>> with autograd.record():
        ...     y = layer(nd.array([[8], [12]]))
        >>> y.backward()
        >>> print(y.asnumpy().ravel().round(3), layer.running_mean.data().asnumpy().round(3))
        [-1.  1.] [1.]
    """


class BatchNormReLU(_BatchNorm):
    """A ``BatchNorm`` and then a ReLU, as one operator. The output has the shape of the input.

    Args:
        axis: The axis of the channels.
        momentum: The weight of the old value: ``running = momentum * running + (1 - momentum) * batch``. PyTorch's
            momentum is 1 minus this.
        epsilon: Added to the variance, to keep the quotient finite.
        center: Whether ``beta`` is learned. If not, it keeps its first value.
        scale: Whether ``gamma`` is learned. If not, it counts as 1.
        use_global_stats: Use the running averages in training too, and leave them unchanged.
        beta_initializer: For the shift, ``beta``.
        gamma_initializer: For the scale, ``gamma``.
        running_mean_initializer: For ``running_mean``.
        running_variance_initializer: For ``running_var``.
        in_channels: The size of ``axis``, or 0 to take it from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.BatchNormReLU()
        >>> layer.initialize()
        >>> with autograd.record():
        ...     y = layer(nd.array([8, 12]).reshape(2, 1, 1, 1))
        >>> print(y.asnumpy().ravel().round(3))
        [0. 1.]
    """

    fuse_relu = True


class InstanceNorm(_Normalization):
    """Normalize each channel of each sample: ``gamma * (x - mean) / sqrt(variance + epsilon) + beta``.

    The input is (batch, channels, ...), and the statistics are over the remaining axes, in training and in prediction
    alike. Unlike in the other normalizations, ``gamma`` is not learned by default.

    Args:
        axis: The axis of the channels.
        epsilon: Added to the variance, to keep the quotient finite.
        center: Whether ``beta`` is learned. If not, it keeps its first value.
        scale: Whether ``gamma`` is learned. If not, it keeps its first value.
        beta_initializer: For the shift, ``beta``.
        gamma_initializer: For the scale, ``gamma``.
        in_channels: The size of ``axis``, or 0 to take it from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.InstanceNorm()
        >>> layer.initialize()
        >>> print(layer(nd.array([[[1, 3], [10, 50]]])).asnumpy().round(3).tolist())
        [[[-1.0, 1.0], [-1.0, 1.0]]]
    """

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(**kwargs)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: ModuleType, x: Any, gamma: Any, beta: Any) -> Any:
        def swapped(values: Any) -> Any:
            return values if self._axis == 1 else F.swapaxes(values, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Normalization):
    """Normalize along one axis: ``gamma * (x - mean) / sqrt(variance + epsilon) + beta``.

    Each position of the other axes has its own mean and variance, in training and in prediction alike. The output has
    the shape of the input, and ``gamma`` and ``beta`` have the shape (in_channels,).

    Args:
        axis: The axis to normalize along.
        epsilon: Added to the variance, to keep the quotient finite.
        center: Whether ``beta`` is learned. If not, it keeps its first value.
        scale: Whether ``gamma`` is learned. If not, it keeps its first value.
        beta_initializer: For the shift, ``beta``.
        gamma_initializer: For the scale, ``gamma``.
        in_channels: The size of ``axis``, or 0 to take it from the first call.
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> layer = nn.LayerNorm()
        >>> layer.initialize()
        >>> layer(nd.array([[1, 3], [50, 10]])).asnumpy().round(3).tolist()
        [[-1.0, 1.0], [1.0, -1.0]]
    """

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._axis, self._epsilon, self._center, self._scale = axis, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: ModuleType, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_Normalization):
    """Normalize each group of channels of each sample: ``gamma * (x - mean) / sqrt(variance + epsilon) + beta``.

    The input is (batch, channels, ...). ``gamma`` and ``beta`` have one value per group, where PyTorch has one per
    channel.

    Args:
        num_groups: The number of groups. It must divide the number of channels.
        epsilon: Added to the variance, to keep the quotient finite.
        center: Whether ``beta`` is learned. If not, it keeps its first value.
        scale: Whether ``gamma`` is learned. If not, it keeps its first value.
        beta_initializer: For the shift, ``beta``.
        gamma_initializer: For the scale, ``gamma``.
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> layer = nn.GroupNorm(2)
        >>> layer.initialize()
        >>> layer(nd.ones((1, 6, 4, 4))).shape, layer.gamma.shape
        ((1, 6, 4, 4), (2,))
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._num_groups, self._epsilon, self._center, self._scale = num_groups, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: ModuleType, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def __repr__(self) -> str:
        return with_settings(self, self._kwargs)
