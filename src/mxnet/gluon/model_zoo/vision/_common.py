"""What the image classifiers share. Layers must be made in the published order, since that numbers their names."""

from collections.abc import Callable
from types import ModuleType
from typing import Any, TypeVar

from mxnet.gluon import nn
from mxnet.gluon.contrib.nn import HybridConcurrent
from mxnet.gluon.model_zoo.model_store import get_model_file

N = TypeVar("N", bound=nn.HybridBlock)


class Classifier(nn.HybridBlock):
    """A network in two parts: ``features``, which serves other tasks too, and the ``output`` that scores classes."""

    features: Any
    output: Any

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*layers: nn.Block) -> nn.HybridSequential:
    """Stack layers without adding to their names."""
    stack = nn.HybridSequential(prefix="")
    stack.add(*layers)
    return stack


def branches(*layers: nn.Block) -> HybridConcurrent:
    """Run layers side by side, and join their channels."""
    group = HybridConcurrent(axis=1, prefix="")
    group.add(*layers)
    return group


def named(group: Any, make_layers: Callable[..., Any], *args: Any) -> Any:
    """Fill ``group`` with layers that are made in its name scope."""
    with group.name_scope():
        group.add(*make_layers(*args))
    return group


def relu() -> nn.Activation:
    return nn.Activation("relu")


def stem(channels: int) -> list[nn.Block]:
    """The first layers of ResNet and DenseNet, which shrink an image four times."""
    return [nn.Conv2D(channels, 7, 2, 3, use_bias=False), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)]


def finished(net: N, name: str, pretrained: bool, ctx: Any, root: str) -> N:
    if pretrained:
        net.load_parameters(get_model_file(name, root), ctx=ctx)
    return net
