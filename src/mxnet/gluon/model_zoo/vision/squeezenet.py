"""SqueezeNet (Iandola et al., 2016)."""

from typing import Any

from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, branches, chain, finished, relu
from reglue.core.checks import one_of

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels and kernel, then the squeezed widths of the fire modules after each pooling.
_DESIGNS = {
    "1.0": ((96, 7), [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": ((64, 3), [[16, 16], [32, 32], [48, 48, 64, 64]]),
}


class SqueezeNet(Classifier):
    """A small network of fire modules. ``version`` is ``"1.0"``, or the cheaper ``"1.1"``."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        one_of("version", version, _DESIGNS)
        first, stages = _DESIGNS[version]
        with self.name_scope():
            self.features = chain(nn.Conv2D(*first, strides=2), relu())
            for widths in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True), *map(_fire, widths))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


def _fire(width: int) -> nn.Block:
    def convolution(channels: int, kernel: int) -> nn.Block:
        return chain(nn.Conv2D(channels, kernel, padding=kernel // 2), relu())

    return chain(convolution(width, 1), branches(convolution(4 * width, 1), convolution(4 * width, 3)))


def get_squeezenet(
    version: str, pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any
) -> SqueezeNet:
    """Make a SqueezeNet. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    return finished(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, root)


def squeezenet1_0(**kwargs: Any) -> SqueezeNet:
    """SqueezeNet 1.0. The keywords are those of ``get_squeezenet``."""
    return get_squeezenet("1.0", **kwargs)


def squeezenet1_1(**kwargs: Any) -> SqueezeNet:
    """SqueezeNet 1.1. The keywords are those of ``get_squeezenet``."""
    return get_squeezenet("1.1", **kwargs)
