"""Image classifiers, with MXNet's parameter names. They take batches of normalized RGB images, in the layout NCHW."""

import re
from typing import Any

from mxnet.gluon.model_zoo.model_store import _model_sha1
from mxnet.gluon.model_zoo.vision import densenet, inception, mobilenet, resnet, squeezenet, vgg
from mxnet.gluon.model_zoo.vision.alexnet import AlexNet, alexnet
from mxnet.gluon.model_zoo.vision.densenet import *
from mxnet.gluon.model_zoo.vision.inception import *
from mxnet.gluon.model_zoo.vision.mobilenet import *
from mxnet.gluon.model_zoo.vision.resnet import *
from mxnet.gluon.model_zoo.vision.squeezenet import *
from mxnet.gluon.model_zoo.vision.vgg import *
from reglue.core.checks import one_of

__all__ = ["AlexNet", "alexnet", "get_model"]
__all__ += densenet.__all__
__all__ += inception.__all__
__all__ += mobilenet.__all__
__all__ += resnet.__all__
__all__ += squeezenet.__all__
__all__ += vgg.__all__

# The name of a model is that of its function, but for punctuation: "mobilenetv2_0.5" is mobilenet_v2_0_5.
_MODELS = {name: globals()[re.sub(r"(?<=[a-z])v(?=\d)", "_v", name).replace(".", "_")] for name in _model_sha1}


def get_model(name: str, **kwargs: Any) -> Any:
    """Make an image classifier by its name. It maps (batch, 3, height, width) to scores of shape (batch, classes).

    Its ``features`` and ``output`` are the two halves: replace ``output`` to fine-tune it. Without ``pretrained``, call
    ``initialize`` first. Inception takes images of 299 x 299, and the others were made for 224 x 224.

    Args:
        name: Such as "resnet50_v1", "resnet18_v2", "vgg16_bn", "densenet121", "mobilenetv2_1.0", "squeezenet1.1",
            "inceptionv3" or "alexnet".
        **kwargs: ``classes`` (1000), and ``pretrained`` (False), which loads the ImageNet weights from the folder
            ``root`` on to ``ctx``. It tries to download them if they are not there.

    Example:
        >>> net = gluon.model_zoo.vision.get_model("mobilenet0.25", classes=10)
        >>> net.initialize()
        >>> net(nd.ones((1, 3, 32, 32))).shape
        (1, 10)
    """
    one_of("name", name.lower(), _MODELS)
    return _MODELS[name.lower()](**kwargs)
