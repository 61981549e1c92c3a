"""Inception v3 (Szegedy et al., 2015)."""

from typing import Any

from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import HybridConcurrent
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, branches, chain, finished, named, relu

__all__ = ["Inception3", "inception_v3"]


def _conv(channels: int, kernel: Any = 1, stride: int = 1, same: bool = True) -> nn.Block:
    """A normalized convolution. It is padded to keep the size, unless it strides or ``same`` is off."""
    sizes = (kernel, kernel) if isinstance(kernel, int) else kernel
    padding = [size // 2 if same and stride == 1 else 0 for size in sizes]
    return chain(nn.Conv2D(channels, sizes, stride, padding, use_bias=False), nn.BatchNorm(epsilon=0.001), relu())


def _pooled(channels: int) -> nn.Block:
    return chain(nn.AvgPool2D(3, 1, 1), _conv(channels))


def _mixed_35(pooled_channels: int) -> list[nn.Block]:
    return [
        chain(_conv(64)),
        chain(_conv(48), _conv(64, 5)),
        chain(_conv(64), _conv(96, 3), _conv(96, 3)),
        _pooled(pooled_channels),
    ]


def _shrink_to_17() -> list[nn.Block]:
    return [chain(_conv(384, 3, 2)), chain(_conv(64), _conv(96, 3), _conv(96, 3, 2)), chain(nn.MaxPool2D(3, 2))]


def _mixed_17(inner: int) -> list[nn.Block]:
    across, down = (1, 7), (7, 1)
    return [
        chain(_conv(192)),
        chain(_conv(inner), _conv(inner, across), _conv(192, down)),
        chain(*(_conv(inner, kernel) for kernel in (1, down, across, down)), _conv(192, across)),
        _pooled(192),
    ]


def _shrink_to_8() -> list[nn.Block]:
    return [
        chain(_conv(192), _conv(320, 3, 2)),
        chain(_conv(192), _conv(192, (1, 7)), _conv(192, (7, 1)), _conv(192, 3, 2)),
        chain(nn.MaxPool2D(3, 2)),
    ]


def _mixed_8() -> list[nn.Block]:
    def forked(*trunk: nn.Block) -> nn.Block:
        return chain(chain(*trunk), branches(chain(_conv(384, (1, 3))), chain(_conv(384, (3, 1)))))

    return [chain(_conv(320)), forked(_conv(384)), forked(_conv(448), _conv(384, 3)), _pooled(192)]


_MODULES: dict[str, tuple[Any, ...]] = {
    "A1_": (_mixed_35, 32),
    "A2_": (_mixed_35, 64),
    "A3_": (_mixed_35, 64),
    "B_": (_shrink_to_17,),
    "C1_": (_mixed_17, 128),
    "C2_": (_mixed_17, 160),
    "C3_": (_mixed_17, 160),
    "C4_": (_mixed_17, 192),
    "D_": (_shrink_to_8,),
    "E1_": (_mixed_8,),
    "E2_": (_mixed_8,),
}


def make_aux(classes: int) -> nn.HybridSequential:
    """Make the auxiliary classifier, for the feature maps of 17 by 17."""
    return chain(nn.AvgPool2D(5, 3), _conv(128), _conv(768, 5, same=False), nn.Flatten(), nn.Dense(classes))


class Inception3(Classifier):
    """Modules of parallel branches, for images of 299 by 299."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_conv(32, 3, 2), _conv(32, 3, same=False), _conv(64, 3), nn.MaxPool2D(3, 2))
            self.features.add(_conv(80), _conv(192, 3, same=False), nn.MaxPool2D(3, 2))
            self.features.add(*(named(HybridConcurrent(1, prefix), *recipe) for prefix, recipe in _MODULES.items()))
            self.features.add(nn.AvgPool2D(8), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def inception_v3(
    pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any
) -> Inception3:
    """Make an Inception v3. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    return finished(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)
