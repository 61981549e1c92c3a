"""Branching, identity, sparse embedding, synchronized batch normalization and pixel shuffling."""

import math
from types import ModuleType
from typing import Any

from mxnet import ndarray as nd
from mxnet._frontend.types import DType
from mxnet.context import num_gpus
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.nn import BatchNorm, Embedding, HybridSequential, Sequential
from mxnet.gluon.nn._windows import Sizes, per_axis
from mxnet.initializer._base import InitializerLike

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Sequential):
    """Gives the same input to each of its blocks, and joins their outputs along ``axis``."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def forward(self, x: Any) -> Any:
        return nd.concat(*(branch(x) for branch in self), dim=self.axis)


class HybridConcurrent(HybridSequential):
    """A ``Concurrent`` of hybrid blocks, which is hybridized as a whole."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self.axis = axis

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.concat(*(branch(x) for branch in self), dim=self.axis)


class Identity(HybridBlock):
    """Returns its input, as the shortcut among concurrent branches does."""

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return x


class SparseEmbedding(Block):
    """An ``Embedding`` whose weight is row-sparse too, so that only the rows in use are fetched."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: DType = "float32",
        weight_initializer: InitializerLike | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs: dict[str, Any] = {
            "input_dim": input_dim,
            "output_dim": output_dim,
            "dtype": dtype,
            "sparse_grad": True,
        }
        storage: dict[str, Any] = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        self.weight: Any = self.params.get(
            "weight", shape=(input_dim, output_dim), dtype=dtype, init=weight_initializer, **storage
        )

    def forward(self, x: Any) -> Any:
        return nd.Embedding(x, self.weight.row_sparse_data(x), **self._kwargs)

    __repr__ = Embedding.__repr__


class SyncBatchNorm(BatchNorm):
    """A ``BatchNorm`` along axis 1. MXNet pooled the statistics of ``num_devices``; here each device uses its own."""

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: InitializerLike = "zeros",
        gamma_initializer: InitializerLike = "ones",
        running_mean_initializer: InitializerLike = "zeros",
        running_variance_initializer: InitializerLike = "ones",
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer
        super().__init__(1, momentum, epsilon, center, scale, use_global_stats, *initializers, in_channels, **kwargs)
        del self._kwargs["axis"]
        self._kwargs.update(ndev=max(num_gpus(), 1) if num_devices is None else num_devices, key=self.prefix)

    def hybrid_forward(self, F: ModuleType, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.contrib.SyncBatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class _PixelShuffle(HybridBlock):
    _rank: int

    def __init__(self, factor: Sizes) -> None:
        super().__init__()
        self._factors = per_axis("factor", factor, self._rank)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        # Reshape's codes keep this free of sizes: 0 keeps an axis, -4 splits one, and -3 merges two.
        rank, factors = self._rank, self._factors
        for done, first in enumerate((-1, *factors[:-1])):
            x = F.reshape(x, shape=(0,) * (1 + done) + (-4, first, math.prod(factors[done:])) + (0,) * rank)
        interleaved = [axis for position in range(2, 2 + rank) for axis in (position + rank, position)]
        return F.reshape(F.transpose(x, axes=(0, 1, *interleaved)), shape=(0, 0) + (-3,) * rank)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if self._rank > 1 else self._factors[0]})"


class PixelShuffle1D(_PixelShuffle):
    """Moves channels into the width: ``(N, C * f, W)`` becomes ``(N, C, W * f)``."""

    _rank = 1


class PixelShuffle2D(_PixelShuffle):
    """Moves channels into the image: ``(N, C * f1 * f2, H, W)`` becomes ``(N, C, H * f1, W * f2)``."""

    _rank = 2


class PixelShuffle3D(_PixelShuffle):
    """As ``PixelShuffle2D``, for a volume."""

    _rank = 3
