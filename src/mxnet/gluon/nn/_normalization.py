"""Normalization layers."""

from typing import Any

from mxnet.gluon._describe import with_settings
from mxnet.gluon.block import HybridBlock
from reglue.core import dtypes


class _Normalization(HybridBlock):
    """Ends with a scale ``gamma`` and a shift ``beta``, each of which is either learned or fixed."""

    _kwargs: dict[str, Any]

    def _vector(self, name: str, size: int, init: Any, learned: bool, **options: Any) -> Any:
        grad_req = "write" if learned else "null"
        return self.params.get(name, grad_req=grad_req, shape=(size,), init=init, allow_deferred_init=True, **options)

    def __repr__(self) -> str:
        return with_settings(self, {**self._kwargs, "in_channels": self.gamma.shape[0]})

    gamma: Any


class _BatchNorm(_Normalization):
    fuse_relu = False

    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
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

    def cast(self, dtype: Any) -> None:
        """Convert the parameters. For half-precision data they stay float32."""
        super().cast("float32" if dtypes.name_of(dtypes.as_torch(dtype)).endswith("float16") else dtype)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        normalize = F.contrib.BatchNormWithReLU if self.fuse_relu else F.BatchNorm
        return normalize(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return with_settings(self, {**self._kwargs, "in_channels": self.gamma.shape[0] or None})


class BatchNorm(_BatchNorm):
    """Normalizes each channel along ``axis``: over the batch in training, and by running averages otherwise.

    ``momentum`` is the weight of the old average. ``use_global_stats`` uses the averages in training too.
    ``scale`` and ``center`` say whether ``gamma`` and ``beta`` are learned.
    """


class BatchNormReLU(_BatchNorm):
    """A ``BatchNorm``, then a ReLU."""

    fuse_relu = True


class InstanceNorm(_Normalization):
    """Normalizes each channel of each sample over its positions. The channels lie along ``axis``."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis, self._epsilon = axis, epsilon
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        def swapped(values: Any) -> Any:
            return values if self._axis == 1 else F.swapaxes(values, dim1=1, dim2=self._axis)

        return swapped(F.InstanceNorm(swapped(x), gamma, beta, eps=self._epsilon, name="fwd"))


class LayerNorm(_Normalization):
    """Normalizes along ``axis``, separately at every position of the other axes."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._axis, self._epsilon, self._center, self._scale = axis, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", in_channels, gamma_initializer, scale)
        self.beta = self._vector("beta", in_channels, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class GroupNorm(_Normalization):
    """Normalizes each of ``num_groups`` groups of channels in each sample, with one scale and shift per group."""

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._num_groups, self._epsilon, self._center, self._scale = num_groups, epsilon, center, scale
        self._kwargs = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        self.gamma = self._vector("gamma", num_groups, gamma_initializer, scale)
        self.beta = self._vector("beta", num_groups, beta_initializer, center)

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def __repr__(self) -> str:
        return with_settings(self, self._kwargs)
