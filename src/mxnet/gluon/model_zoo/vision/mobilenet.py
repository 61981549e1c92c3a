"""MobileNet (Howard et al., 2017) and MobileNet v2 (Sandler et al., 2018). ``multiplier`` scales their widths."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, chain, finished, named, relu

__all__ = [
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]

# The channels, the number of blocks and the first one's stride, for each stage.
_V1_STAGES = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_V2_STAGES = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]


def _blocks(stages: Sequence[tuple[int, int, int]], multiplier: float) -> Iterator[tuple[int, int, int]]:
    """The input channels, output channels and stride of each block."""
    incoming = int(32 * multiplier)
    for channels, count, stride in stages:
        for position in range(count):
            yield incoming, int(channels * multiplier), 1 if position else stride
            incoming = int(channels * multiplier)


def _normalized(channels: int, kernel: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Block]:
    return [nn.Conv2D(channels, kernel, stride, kernel // 2, groups=groups, use_bias=False), nn.BatchNorm()]


class RELU6(nn.HybridBlock):
    """Clips to the range from 0 to 6."""

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


class LinearBottleneck(nn.HybridBlock):
    """Widens ``t`` times, filters each channel, and narrows again. The input is added if it has the output's shape."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = (in_channels, stride) == (channels, 1)
        wide = t * in_channels
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(
                *_normalized(wide), RELU6(), *_normalized(wide, 3, stride, wide), RELU6(), *_normalized(channels)
            )

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """A stack of depthwise separable convolutions."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*_normalized(int(32 * multiplier), 3, 2), relu())
            for incoming, channels, stride in _blocks(_V1_STAGES, multiplier):
                self.features.add(*_normalized(incoming, 3, stride, incoming), relu(), *_normalized(channels), relu())
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


def _v2_features(multiplier: float) -> Iterator[nn.Block]:
    yield from (*_normalized(int(32 * multiplier), 3, 2), RELU6())
    for position, (incoming, channels, stride) in enumerate(_blocks(_V2_STAGES, multiplier)):
        yield LinearBottleneck(incoming, channels, 6 if position else 1, stride)
    yield from (*_normalized(int(1280 * max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())


def _v2_output(classes: int) -> list[nn.Block]:
    return [nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten()]


class MobileNetV2(Classifier):
    """A stack of inverted residual blocks."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = named(nn.HybridSequential(prefix="features_"), _v2_features, multiplier)
            self.output = named(nn.HybridSequential(prefix="output_"), _v2_output, classes)


def get_mobilenet(
    multiplier: float, pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any
) -> MobileNet:
    """Make a MobileNet. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    return finished(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float, pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any
) -> MobileNetV2:
    """Make a MobileNet v2. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    return finished(MobileNetV2(multiplier, **kwargs), f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


def mobilenet1_0(**kwargs: Any) -> MobileNet:
    """MobileNet at a width of 1.0. The keywords are those of ``get_mobilenet``."""
    return get_mobilenet(1.0, **kwargs)


def mobilenet0_75(**kwargs: Any) -> MobileNet:
    """MobileNet at a width of 0.75. The keywords are those of ``get_mobilenet``."""
    return get_mobilenet(0.75, **kwargs)


def mobilenet0_5(**kwargs: Any) -> MobileNet:
    """MobileNet at a width of 0.5. The keywords are those of ``get_mobilenet``."""
    return get_mobilenet(0.5, **kwargs)


def mobilenet0_25(**kwargs: Any) -> MobileNet:
    """MobileNet at a width of 0.25. The keywords are those of ``get_mobilenet``."""
    return get_mobilenet(0.25, **kwargs)


def mobilenet_v2_1_0(**kwargs: Any) -> MobileNetV2:
    """MobileNet v2 at a width of 1.0. The keywords are those of ``get_mobilenet_v2``."""
    return get_mobilenet_v2(1.0, **kwargs)


def mobilenet_v2_0_75(**kwargs: Any) -> MobileNetV2:
    """MobileNet v2 at a width of 0.75. The keywords are those of ``get_mobilenet_v2``."""
    return get_mobilenet_v2(0.75, **kwargs)


def mobilenet_v2_0_5(**kwargs: Any) -> MobileNetV2:
    """MobileNet v2 at a width of 0.5. The keywords are those of ``get_mobilenet_v2``."""
    return get_mobilenet_v2(0.5, **kwargs)


def mobilenet_v2_0_25(**kwargs: Any) -> MobileNetV2:
    """MobileNet v2 at a width of 0.25. The keywords are those of ``get_mobilenet_v2``."""
    return get_mobilenet_v2(0.25, **kwargs)
