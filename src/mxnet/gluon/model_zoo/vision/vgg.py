"""VGG (Simonyan and Zisserman, 2014)."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet import initializer
from mxnet._frontend.types import Contexts
from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon.model_zoo.model_store import DEFAULT_ROOT
from mxnet.gluon.model_zoo.vision._common import Classifier, chain, finished, relu
from reglue.core.checks import one_of, require

__all__ = ["VGG", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19", "vgg19_bn"]

_WIDTHS = [64, 128, 256, 512, 512]
vgg_spec = {
    11: ([1, 1, 2, 2, 2], _WIDTHS),
    13: ([2, 2, 2, 2, 2], _WIDTHS),
    16: ([2, 2, 3, 3, 3], _WIDTHS),
    19: ([2, 2, 4, 4, 4], _WIDTHS),
}


class VGG(Classifier):
    """Stages of 3 by 3 convolutions: ``layers`` says how many in each, and ``filters`` how wide."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        require(len(layers) == len(filters), "layers and filters must have one entry for each stage.")
        with self.name_scope():
            self.features = chain(*_layers(layers, filters, batch_norm))
            self.output = nn.Dense(classes, weight_initializer="normal")


def _layers(depths: Sequence[int], widths: Sequence[int], batch_norm: bool) -> Iterator[nn.Block]:
    for depth, width in zip(depths, widths):
        for _ in range(depth):
            yield nn.Conv2D(width, 3, padding=1, weight_initializer=initializer.Xavier("gaussian", "out", 2))
            yield from (nn.BatchNorm(), relu()) if batch_norm else (relu(),)
        yield nn.MaxPool2D(2)
    for _ in range(2):
        yield from (nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5))


def get_vgg(
    num_layers: int, pretrained: bool = False, ctx: Contexts = cpu(), root: str = DEFAULT_ROOT, **kwargs: Any
) -> VGG:
    """Make a VGG. With ``pretrained``, its ImageNet parameters are loaded from ``root`` onto ``ctx``."""
    one_of("num_layers", num_layers, vgg_spec)
    name = f"vgg{num_layers}{'_bn' if kwargs.get('batch_norm') else ''}"
    return finished(VGG(*vgg_spec[num_layers], **kwargs), name, pretrained, ctx, root)


def vgg11(**kwargs: Any) -> VGG:
    """VGG-11. The keywords are those of ``get_vgg``."""
    return get_vgg(11, **kwargs)


def vgg11_bn(**kwargs: Any) -> VGG:
    """VGG-11 with batch normalization. The keywords are those of ``get_vgg``."""
    return get_vgg(11, batch_norm=True, **kwargs)


def vgg13(**kwargs: Any) -> VGG:
    """VGG-13. The keywords are those of ``get_vgg``."""
    return get_vgg(13, **kwargs)


def vgg13_bn(**kwargs: Any) -> VGG:
    """VGG-13 with batch normalization. The keywords are those of ``get_vgg``."""
    return get_vgg(13, batch_norm=True, **kwargs)


def vgg16(**kwargs: Any) -> VGG:
    """VGG-16. The keywords are those of ``get_vgg``."""
    return get_vgg(16, **kwargs)


def vgg16_bn(**kwargs: Any) -> VGG:
    """VGG-16 with batch normalization. The keywords are those of ``get_vgg``."""
    return get_vgg(16, batch_norm=True, **kwargs)


def vgg19(**kwargs: Any) -> VGG:
    """VGG-19. The keywords are those of ``get_vgg``."""
    return get_vgg(19, **kwargs)


def vgg19_bn(**kwargs: Any) -> VGG:
    """VGG-19 with batch normalization. The keywords are those of ``get_vgg``."""
    return get_vgg(19, batch_norm=True, **kwargs)
