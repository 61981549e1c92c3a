"""Convolution, pooling and padding layers. A size may be one number, or one for each spatial axis."""

from numbers import Number
from types import ModuleType
from typing import Any, Unpack

from mxnet import symbol
from mxnet._frontend.types import MaybeNone
from mxnet.gluon._describe import mapping
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._types import BlockOptions
from mxnet.gluon.nn._layer import Layer
from mxnet.gluon.nn._pooling import (
    AvgPool1D,
    AvgPool2D,
    AvgPool3D,
    GlobalAvgPool1D,
    GlobalAvgPool2D,
    GlobalAvgPool3D,
    GlobalMaxPool1D,
    GlobalMaxPool2D,
    GlobalMaxPool3D,
    MaxPool1D,
    MaxPool2D,
    MaxPool3D,
)
from mxnet.gluon.nn._windows import Sizes, check_layout, per_axis
from mxnet.gluon.nn.activations import optional_activation
from mxnet.initializer._base import InitializerLike
from reglue.core.checks import require
from reglue.ops.windows import join_shape

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "ReflectionPad2D",
]


def weight_shape(settings: dict[str, Any], in_channels: int, transposed: bool = False) -> tuple[int, ...]:
    """The shape of the weight of a convolution with these operator attributes. 0 is a size still to be inferred."""
    channels, groups = settings["num_filter"], settings["num_group"]
    for name, count in (("channels", channels), ("in_channels", in_channels)):
        require(count % groups == 0, f"{name} is {count}, which is not a multiple of groups, {groups}.")
    whole, grouped = (in_channels, channels) if transposed else (channels, in_channels)
    return join_shape(whole, grouped // groups, settings["kernel"], settings["layout"])


def _infer_weight_shape(op_name: str, data_shape: tuple[int, ...], kwargs: dict[str, Any]) -> Any:
    """The shapes of an operator's inputs, as far as that of its data tells. Layers of other libraries use this."""
    layer = getattr(symbol, op_name)(symbol.var("data", shape=data_shape), **kwargs)
    return layer.infer_shape_partial()[0]


def window_settings(rank: int, kernel_size: Sizes, strides: Sizes, dilation: Sizes, padding: Sizes) -> dict[str, Any]:
    """A layer's arguments as the operator's attributes."""
    return {
        "kernel": per_axis("kernel_size", kernel_size, rank),
        "stride": per_axis("strides", strides, rank),
        "dilate": per_axis("dilation", dilation, rank),
        "pad": per_axis("padding", padding, rank),
    }


def describe_convolution(layer: Any, weight: Any, settings: dict[str, Any]) -> str:
    parts = [mapping(weight), f"kernel_size={settings['kernel']}", f"stride={settings['stride']}"]
    optional = {
        f"padding={settings['pad']}": any(settings["pad"]),
        f"dilation={settings['dilate']}": max(settings["dilate"]) != 1,
        f"groups={settings['num_group']}": settings["num_group"] != 1,
        "bias=False": settings["no_bias"],
        repr(layer.act): layer.act is not None,
    }
    return f"{type(layer).__name__}({', '.join(parts + [text for text, shown in optional.items() if shown])})"


class _Conv(Layer):
    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes,
        padding: Sizes,
        dilation: Sizes,
        groups: int,
        layout: str,
        in_channels: int = 0,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        op_name: str = "Convolution",
        adj: Sizes | None = None,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._channels, self._in_channels, self._op_name = channels, in_channels, op_name
        rank = len(layout) - 2
        self._kwargs = window_settings(rank, kernel_size, strides, dilation, padding)
        self._kwargs.update(num_filter=channels, num_group=groups, no_bias=not use_bias, layout=layout)
        if adj is not None:
            self.outpad = self._kwargs["adj"] = per_axis("output_padding", adj, rank)
        shape = weight_shape(self._kwargs, in_channels, transposed=op_name == "Deconvolution")
        self.weight = self.params.get("weight", shape=shape, init=weight_initializer, allow_deferred_init=True)
        self.bias: Parameter | MaybeNone = (
            self.params.get("bias", shape=(channels,), init=bias_initializer, allow_deferred_init=True)
            if use_bias
            else None
        )
        with self.name_scope():
            self.act = optional_activation(activation)

    def _alias(self) -> str:
        return "conv"

    def hybrid_forward(self, F: ModuleType, x: Any, weight: Any, bias: Any = None) -> Any:
        y = getattr(F, self._op_name)(x, weight, bias, name="fwd", **self._kwargs)
        return y if self.act is None else self.act(y)

    def __repr__(self) -> str:
        return describe_convolution(self, self.weight, self._kwargs)


class Conv1D(_Conv):
    """Convolve sequences: (batch, in_channels, width) to (batch, channels, width').

    The width becomes ``(size + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1``.

    Args:
        channels: The number of filters.
        kernel_size: Their length.
        strides: The step from one window to the next.
        padding: The zeros to add on each side.
        dilation: The distance between the elements of a window.
        groups: Cut the channels into this many groups, each with its own filters.
        layout: "NCW", or "NWC" for channels last.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each channel.
        weight_initializer: For the filters, of shape (channels, in_channels / groups, *kernel_size) with channels
            first.
        bias_initializer: For the bias.
        in_channels: The channels of the input, or 0 to take them from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Conv1D(16, 3, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 3, 8))).shape
        (2, 16, 4)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, check_layout(layout, 1)
        super().__init__(
            channels, *geometry, in_channels, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv2D(_Conv):
    """Convolve images: (batch, in_channels, height, width) to (batch, channels, height', width').

    Each size becomes ``(size + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1``.

    Args:
        channels: The number of filters.
        kernel_size: Their height and width. Here and below, one number stands for both.
        strides: The step from one window to the next.
        padding: The zeros to add on each side.
        dilation: The distance between the elements of a window.
        groups: Cut the channels into this many groups, each with its own filters.
        layout: "NCHW", or "NHWC" for channels last.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each channel.
        weight_initializer: For the filters, of shape (channels, in_channels / groups, *kernel_size) with channels
            first.
        bias_initializer: For the bias.
        in_channels: The channels of the input, or 0 to take them from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Conv2D(16, 3, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 3, 8, 8))).shape
        (2, 16, 4, 4)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, check_layout(layout, 2)
        super().__init__(
            channels, *geometry, in_channels, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv3D(_Conv):
    """Convolve volumes: (batch, in_channels, depth, height, width) to (batch, channels, depth', height', width').

    Each size becomes ``(size + 2 * padding - dilation * (kernel_size - 1) - 1) // strides + 1``.

    Args:
        channels: The number of filters.
        kernel_size: Their depth, height and width. Here and below, one number stands for all three.
        strides: The step from one window to the next.
        padding: The zeros to add on each side.
        dilation: The distance between the elements of a window.
        groups: Cut the channels into this many groups, each with its own filters.
        layout: "NCDHW", or "NDHWC" for channels last.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each channel.
        weight_initializer: For the filters, of shape (channels, in_channels / groups, *kernel_size) with channels
            first.
        bias_initializer: For the bias.
        in_channels: The channels of the input, or 0 to take them from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Conv3D(16, 3, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 3, 8, 8, 8))).shape
        (2, 16, 4, 4, 4)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1, 1),
        padding: Sizes = (0, 0, 0),
        dilation: Sizes = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, check_layout(layout, 3)
        super().__init__(
            channels, *geometry, in_channels, activation, use_bias, weight_initializer, bias_initializer, **kwargs
        )


class Conv1DTranspose(_Conv):
    """Upsample sequences: (batch, in_channels, width) to (batch, channels, width').

    This is the transpose of ``Conv1D``. The width becomes
    ``(size - 1) * strides - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding``.

    Args:
        channels: The channels of the output.
        kernel_size: The length of the filters.
        strides: The factor of upsampling.
        padding: How much to cut from each side of the output.
        output_padding: How much to add at the far end of the output.
        dilation: The distance between the elements of a window.
        groups: Cut the channels into this many groups, each with its own filters.
        layout: "NCW", or "NWC" for channels last.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each channel.
        weight_initializer: For the filters, of shape (in_channels, channels / groups, *kernel_size) with channels
            first.
        bias_initializer: For the bias.
        in_channels: The channels of the input, or 0 to take them from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Conv1DTranspose(5, 4, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 3, 8))).shape
        (2, 5, 16)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        layout: str = "NCW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, check_layout(layout, 1)
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(
            channels, *geometry, in_channels, activation, *weights, "Deconvolution", output_padding, **kwargs
        )


class Conv2DTranspose(_Conv):
    """Upsample images: (batch, in_channels, height, width) to (batch, channels, height', width').

    This is the transpose of ``Conv2D``. Each size becomes
    ``(size - 1) * strides - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding``.

    Args:
        channels: The channels of the output.
        kernel_size: The height and width of the filters. Here and below, one number stands for both.
        strides: The factor of upsampling.
        padding: How much to cut from each side of the output.
        output_padding: How much to add at the far end of the output.
        dilation: The distance between the elements of a window.
        groups: Cut the channels into this many groups, each with its own filters.
        layout: "NCHW", or "NHWC" for channels last.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each channel.
        weight_initializer: For the filters, of shape (in_channels, channels / groups, *kernel_size) with channels
            first.
        bias_initializer: For the bias.
        in_channels: The channels of the input, or 0 to take them from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Conv2DTranspose(5, 4, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 3, 8, 8))).shape
        (2, 5, 16, 16)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1),
        padding: Sizes = (0, 0),
        output_padding: Sizes = (0, 0),
        dilation: Sizes = (1, 1),
        groups: int = 1,
        layout: str = "NCHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, check_layout(layout, 2)
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(
            channels, *geometry, in_channels, activation, *weights, "Deconvolution", output_padding, **kwargs
        )


class Conv3DTranspose(_Conv):
    """Upsample volumes: (batch, in_channels, depth, height, width) to (batch, channels, depth', height', width').

    This is the transpose of ``Conv3D``. Each size becomes
    ``(size - 1) * strides - 2 * padding + dilation * (kernel_size - 1) + 1 + output_padding``.

    Args:
        channels: The channels of the output.
        kernel_size: The depth, height and width of the filters. Here and below, one number stands for all three.
        strides: The factor of upsampling.
        padding: How much to cut from each side of the output.
        output_padding: How much to add at the far end of the output.
        dilation: The distance between the elements of a window.
        groups: Cut the channels into this many groups, each with its own filters.
        layout: "NCDHW", or "NDHWC" for channels last.
        activation: A name that ``Activation`` takes, to apply to the result.
        use_bias: Whether to add a learned number to each channel.
        weight_initializer: For the filters, of shape (in_channels, channels / groups, *kernel_size) with channels
            first.
        bias_initializer: For the bias.
        in_channels: The channels of the input, or 0 to take them from the first call.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.Conv3DTranspose(5, 4, strides=2, padding=1)
        >>> layer.initialize()
        >>> layer(nd.ones((2, 3, 8, 8, 8))).shape
        (2, 5, 16, 16, 16)
    """

    def __init__(
        self,
        channels: int,
        kernel_size: Sizes,
        strides: Sizes = (1, 1, 1),
        padding: Sizes = (0, 0, 0),
        output_padding: Sizes = (0, 0, 0),
        dilation: Sizes = (1, 1, 1),
        groups: int = 1,
        layout: str = "NCDHW",
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: InitializerLike | None = None,
        bias_initializer: InitializerLike = "zeros",
        in_channels: int = 0,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        geometry = kernel_size, strides, padding, dilation, groups, check_layout(layout, 3)
        weights = use_bias, weight_initializer, bias_initializer
        super().__init__(
            channels, *geometry, in_channels, activation, *weights, "Deconvolution", output_padding, **kwargs
        )


class ReflectionPad2D(Layer):
    """Pad images of shape (batch, channels, height, width) with their mirror image. The edge is not repeated.

    Args:
        padding: One width for all four sides, or the eight numbers (0, 0, 0, 0, top, bottom, left, right).
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> y = nn.ReflectionPad2D(1)(nd.arange(9).reshape(1, 1, 3, 3))
        >>> y.shape, y[0, 0, 1].asnumpy().tolist()
        ((1, 1, 5, 5), [1.0, 0.0, 1.0, 2.0, 1.0])
    """

    def __init__(self, padding: Sizes = 0, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)
        self._padding = (0,) * 4 + (padding,) * 4 if isinstance(padding, Number) else per_axis("padding", padding, 8)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
