"""DenseNet (Huang et al., 2017)."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import Identity
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, branches, chain, finished, named, relu, stem
from reglue.core.checks import one_of

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201"]

densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


class DenseNet(Classifier):
    """Each layer adds ``growth_rate`` channels to all before it, through a bottleneck ``bn_size`` times as wide.

    ``block_config`` gives the number of layers in each stage.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, width = chain(*stem(num_init_features)), num_init_features
            for number, depth in enumerate(block_config, 1):
                if number > 1:
                    width //= 2
                    self.features.add(chain(*_convolution(width, 1), nn.AvgPool2D(2)))
                stage = nn.HybridSequential(prefix=f"stage{number}_")
                self.features.add(named(stage, _dense_layers, depth, growth_rate, bn_size, dropout))
                width += depth * growth_rate
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


def _convolution(channels: int, kernel: int) -> list[nn.Block]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, kernel, padding=kernel // 2, use_bias=False)]


def _dense_layers(depth: int, growth: int, widening: int, dropout: float) -> Iterator[nn.Block]:
    for _ in range(depth):
        added = chain(*_convolution(widening * growth, 1), *_convolution(growth, 3))
        if dropout:
            added.add(nn.Dropout(dropout))
        yield branches(Identity(), added)


def get_densenet(
    num_layers: int, pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any
) -> DenseNet:
    """Make a DenseNet. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    one_of("num_layers", num_layers, densenet_spec)
    return finished(DenseNet(*densenet_spec[num_layers], **kwargs), f"densenet{num_layers}", pretrained, ctx, root)


def densenet121(**kwargs: Any) -> DenseNet:
    """DenseNet-121. The keywords are those of ``get_densenet``."""
    return get_densenet(121, **kwargs)


def densenet161(**kwargs: Any) -> DenseNet:
    """DenseNet-161. The keywords are those of ``get_densenet``."""
    return get_densenet(161, **kwargs)


def densenet169(**kwargs: Any) -> DenseNet:
    """DenseNet-169. The keywords are those of ``get_densenet``."""
    return get_densenet(169, **kwargs)


def densenet201(**kwargs: Any) -> DenseNet:
    """DenseNet-201. The keywords are those of ``get_densenet``."""
    return get_densenet(201, **kwargs)
