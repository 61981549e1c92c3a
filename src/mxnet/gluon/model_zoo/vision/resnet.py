"""ResNet (He et al., 2015), and its second version, which normalizes before each convolution (He et al., 2016)."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from types import ModuleType
from typing import Any

from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, chain, finished, named, relu, stem
from reglue.core.checks import one_of, require

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
]


def _conv(channels: int, kernel: int, stride: int = 1, in_channels: int = 0) -> nn.Conv2D:
    return nn.Conv2D(channels, kernel, stride, kernel // 2, use_bias=False, in_channels=in_channels)


def _conv3x3(channels: int, stride: int, in_channels: int) -> nn.Conv2D:
    """Other model zoos import this."""
    return _conv(channels, 3, stride, in_channels)


class _BlockV1(nn.HybridBlock):
    body: Any
    downsample: Any
    _shortcut_first = False  # in the sum, which decides the order of an exported graph's arguments

    def _add_shortcut(self, projected: bool, channels: int, stride: int, in_channels: int) -> None:
        self.downsample = chain(_conv(channels, 1, stride, in_channels), nn.BatchNorm()) if projected else None

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        y, shortcut = self.body(x), x if self.downsample is None else self.downsample(x)
        return F.Activation(shortcut + y if self._shortcut_first else y + shortcut, act_type="relu")


class BasicBlockV1(_BlockV1):
    """Two 3 by 3 convolutions beside a shortcut, which ``downsample`` projects to their shape."""

    _shortcut_first = True

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain(_conv(channels, 3, stride, in_channels), nn.BatchNorm(), relu())
        self.body.add(_conv(channels, 3, 1, channels), nn.BatchNorm())
        self._add_shortcut(downsample, channels, stride, in_channels)


class BottleneckV1(_BlockV1):
    """A 3 by 3 convolution at a quarter of ``channels``, between two of 1 by 1, beside a shortcut."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        narrow = channels // 4
        self.body = chain(nn.Conv2D(narrow, 1, stride), nn.BatchNorm(), relu())
        self.body.add(_conv(narrow, 3, 1, narrow), nn.BatchNorm(), relu(), nn.Conv2D(channels, 1), nn.BatchNorm())
        self._add_shortcut(downsample, channels, stride, in_channels)


class _BlockV2(nn.HybridBlock):
    def _build(self, convolutions: Sequence[tuple[int, ...]], shortcut: tuple[int, ...] | None) -> None:
        self._depth = len(convolutions)
        for number, geometry in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", _conv(*geometry))
        self.downsample = None if shortcut is None else _conv(*shortcut)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        y = x
        for number in range(1, self._depth + 1):
            y = F.Activation(getattr(self, f"bn{number}")(y), act_type="relu")
            if number == 1 and self.downsample is not None:
                x = self.downsample(y)
            y = getattr(self, f"conv{number}")(y)
        return y + x


class BasicBlockV2(_BlockV2):
    """``BasicBlockV1``, with normalization and ReLU before each convolution."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        convolutions = [(channels, 3, stride, in_channels), (channels, 3, 1, channels)]
        self._build(convolutions, (channels, 1, stride, in_channels) if downsample else None)


class BottleneckV2(_BlockV2):
    """``BottleneckV1``, with normalization and ReLU before each convolution, and the stride in the middle one."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        convolutions = [(channels // 4, 1), (channels // 4, 3, stride, channels // 4), (channels, 1)]
        self._build(convolutions, (channels, 1, stride, in_channels) if downsample else None)


def _stage(block: Any, depth: int, stride: int, incoming: int, channels: int) -> Iterator[nn.Block]:
    yield block(channels, stride, channels != incoming, in_channels=incoming, prefix="")
    yield from (block(channels, 1, False, in_channels=channels, prefix="") for _ in range(depth - 1))


def _trunk(block: Any, depths: Sequence[int], widths: Sequence[int], thumbnail: bool) -> Iterator[nn.Block]:
    require(len(widths) == len(depths) + 1, "channels must have one entry more than layers, for the first convolution.")
    yield from [_conv(widths[0], 3)] if thumbnail else stem(widths[0])
    for number, (depth, ends) in enumerate(zip(depths, pairwise(widths)), 1):
        yield named(nn.HybridSequential(prefix=f"stage{number}_"), _stage, block, depth, min(number, 2), *ends)


class ResNetV1(Classifier):
    """Stages of residual blocks: ``layers`` says how many in each, and ``channels`` how wide, after the first layer.

    With ``thumbnail`` that layer does not shrink the image, which suits small ones.
    """

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*_trunk(block, layers, channels, thumbnail), nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV2(Classifier):
    """As ``ResNetV1``, for blocks of the second version. It normalizes the image first, and the features last."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(nn.BatchNorm(scale=False, center=False), *_trunk(block, layers, channels, thumbnail))
            self.features.add(nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes, in_units=channels[-1])


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
_VERSIONS: dict[int, tuple[Any, dict[str, Any]]] = {
    1: (ResNetV1, {"basic_block": BasicBlockV1, "bottle_neck": BottleneckV1}),
    2: (ResNetV2, {"basic_block": BasicBlockV2, "bottle_neck": BottleneckV2}),
}


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = cpu(),
    root: str = DEFAULT_ROOT,
    **kwargs: Any,
) -> Classifier:
    """Make a ResNet. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    one_of("version", version, _VERSIONS)
    one_of("num_layers", num_layers, resnet_spec)
    (network, blocks), (kind, *sizes) = _VERSIONS[version], resnet_spec[num_layers]
    net: Classifier = network(blocks[kind], *sizes, **kwargs)
    return finished(net, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


def resnet18_v1(**kwargs: Any) -> Classifier:
    """ResNet-18, version 1. The keywords are those of ``get_resnet``."""
    return get_resnet(1, 18, **kwargs)


def resnet34_v1(**kwargs: Any) -> Classifier:
    """ResNet-34, version 1. The keywords are those of ``get_resnet``."""
    return get_resnet(1, 34, **kwargs)


def resnet50_v1(**kwargs: Any) -> Classifier:
    """ResNet-50, version 1. The keywords are those of ``get_resnet``."""
    return get_resnet(1, 50, **kwargs)


def resnet101_v1(**kwargs: Any) -> Classifier:
    """ResNet-101, version 1. The keywords are those of ``get_resnet``."""
    return get_resnet(1, 101, **kwargs)


def resnet152_v1(**kwargs: Any) -> Classifier:
    """ResNet-152, version 1. The keywords are those of ``get_resnet``."""
    return get_resnet(1, 152, **kwargs)


def resnet18_v2(**kwargs: Any) -> Classifier:
    """ResNet-18, version 2. The keywords are those of ``get_resnet``."""
    return get_resnet(2, 18, **kwargs)


def resnet34_v2(**kwargs: Any) -> Classifier:
    """ResNet-34, version 2. The keywords are those of ``get_resnet``."""
    return get_resnet(2, 34, **kwargs)


def resnet50_v2(**kwargs: Any) -> Classifier:
    """ResNet-50, version 2. The keywords are those of ``get_resnet``."""
    return get_resnet(2, 50, **kwargs)


def resnet101_v2(**kwargs: Any) -> Classifier:
    """ResNet-101, version 2. The keywords are those of ``get_resnet``."""
    return get_resnet(2, 101, **kwargs)


def resnet152_v2(**kwargs: Any) -> Classifier:
    """ResNet-152, version 2. The keywords are those of ``get_resnet``."""
    return get_resnet(2, 152, **kwargs)
