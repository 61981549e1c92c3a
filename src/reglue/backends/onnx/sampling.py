"""ONNX forms of the random operators. The runtime has its own stream."""

import math
from collections.abc import Sequence

import torch

from reglue.backends.onnx.lowering import OnnxBuilder, Size, lowers
from reglue.ops.rules import Attrs


def _drawn(b: OnnxBuilder, op_type: str, sizes: Sequence[Size], **parameters: float) -> str:
    return b.add(op_type, b.add("ConstantOfShape", b.vector(sizes)), **parameters)


@lowers("_random_uniform", "_random_normal", "_random_uniform_like", "_random_normal_like", in_regions=False)
def noise(b: OnnxBuilder, attrs: Attrs, *like: str) -> str:
    sizes = b.sizes() if like else b.open_sizes()
    if "normal" in b.node.op:
        return b.cast(_drawn(b, "RandomNormalLike", sizes, mean=attrs.loc, scale=attrs.scale), b.dtype(None))
    low, high = sorted((attrs.low, attrs.high))
    return b.cast(_drawn(b, "RandomUniformLike", sizes, low=low, high=high), b.dtype(None))


@lowers("_sample_multinomial", unless=lambda a: a.get_prob and "it also returns probabilities", in_regions=False)
def multinomial(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    logits = b.add("Log", b.add("Flatten", b.cast(data, torch.float32), axis=-1))
    drawn = b.add("Multinomial", logits, sample_size=math.prod(attrs.shape))
    return b.cast(b.reshape(drawn, [*b.sizes()[:-1], *attrs.shape] or [1]), b.dtype(None))


def dropped(b: OnnxBuilder, attrs: Attrs, data: str) -> str:
    shared = {axis % b.rank() for axis in attrs.axes}
    drawn = _drawn(b, "RandomUniformLike", [1 if axis in shared else size for axis, size in enumerate(b.sizes())])
    kept = b.cast(b.add("GreaterOrEqual", drawn, b.constant(attrs.p, torch.float32)), b.dtype())
    return b.add("Mul", data, b.add("Div", kept, b.constant(1 - attrs.p)))
