"""Convolutions that learn where to look. An ordinary convolution of the input gives the offsets of their taps."""

import math
from types import ModuleType
from typing import Any

from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._windows import Sizes
from mxnet.gluon.nn.activations import optional_activation
from mxnet.gluon.nn.conv_layers import describe_convolution, weight_shape, window_settings
from mxnet.initializer._base import InitializerLike
from reglue.core.checks import one_of, require

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(HybridBlock):
    _modulated: bool
    deformable_conv_weight: Any

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes = (1, 1),
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        offset_weight_initializer: InitializerLike = "zeros",
        offset_bias_initializer: InitializerLike = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._op_name = "Modulated" * self._modulated + "DeformableConvolution"
        one_of("op_name", op_name or self._op_name, [self._op_name])
        one_of("layout", layout, ["NCHW"])
        require(adj is None, "adj must be None: there is no transposed deformable convolution.")
        self._channels, self._in_channels = channels, in_channels
        shared = {**window_settings(2, kernel_size, strides, dilation, padding), "num_group": groups, "layout": layout}
        taps = math.prod(shared["kernel"]) * num_deformable_group
        self.offset_split_index = 2 * taps
        self._kwargs_offset = {**shared, "num_filter": (2 + self._modulated) * taps, "no_bias": not offset_use_bias}
        self._kwargs_deformable_conv = {
            **shared,
            "num_filter": channels,
            "num_deformable_group": num_deformable_group,
            "no_bias": not use_bias,
        }
        parts = [
            ("offset", self._kwargs_offset, offset_weight_initializer, offset_bias_initializer),
            ("deformable_conv", self._kwargs_deformable_conv, weight_initializer, bias_initializer),
        ]
        for part in reversed(parts) if self._modulated else parts:  # saved optimizer states go by this order
            self._declare(*part)
        with self.name_scope():
            self.act = optional_activation(activation)

    def _declare(self, part: str, settings: dict[str, Any], weight_init: Any, bias_init: Any) -> None:
        def parameter(kind: str, shape: tuple[int, ...], init: Any) -> Any:
            return self.params.get(f"{part}_{kind}", shape=shape, init=init, allow_deferred_init=True)

        setattr(self, f"{part}_weight", parameter("weight", weight_shape(settings, self._in_channels), weight_init))
        setattr(
            self,
            f"{part}_bias",
            None if settings["no_bias"] else parameter("bias", (settings["num_filter"],), bias_init),
        )

    def _alias(self) -> str:
        return "modulated_" * self._modulated + "deformable_conv"

    def hybrid_forward(
        self,
        F: ModuleType,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        fields = [F.Convolution(x, offset_weight, offset_bias, cudnn_off=True, **self._kwargs_offset)]
        if self._modulated:
            cut = self.offset_split_index
            offsets, gains = (F.slice_axis(fields[0], axis=1, begin=a, end=b) for a, b in ((0, cut), (cut, None)))
            fields = [offsets, F.sigmoid(gains) * 2]
        convolve = getattr(F.contrib, self._op_name)
        y = convolve(
            x, *fields, deformable_conv_weight, deformable_conv_bias, name="fwd", **self._kwargs_deformable_conv
        )
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        return describe_convolution(self, self.deformable_conv_weight, self._kwargs_deformable_conv)


class DeformableConvolution(_Deformable):
    """A ``Conv2D`` whose taps move by learned offsets, one set for each of ``num_deformable_group`` channel groups."""

    _modulated = False


class ModulatedDeformableConvolution(_Deformable):
    """A ``DeformableConvolution`` that also learns a factor from 0 to 2 for each tap."""

    _modulated = True
