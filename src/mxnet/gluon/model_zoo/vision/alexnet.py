"""AlexNet (Krizhevsky, 2014)."""

from collections.abc import Iterator
from typing import Any

from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, chain, finished

__all__ = ["AlexNet", "alexnet"]


class AlexNet(Classifier):
    """Five convolutions and three dense layers, for images of 224 by 224."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*_layers())
            self.output = nn.Dense(classes)


def _layers() -> Iterator[nn.Block]:
    for stage in ([(64, 11, 4, 2)], [(192, 5, 1, 2)], [(384, 3, 1, 1), (256, 3, 1, 1), (256, 3, 1, 1)]):
        yield from (nn.Conv2D(*geometry, activation="relu") for geometry in stage)
        yield nn.MaxPool2D(3, 2)
    yield nn.Flatten()
    for _ in range(2):
        yield from (nn.Dense(4096, "relu"), nn.Dropout(0.5))


def alexnet(pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any) -> AlexNet:
    """Make an AlexNet. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    return finished(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)
