"""Pooling layers."""

from types import ModuleType
from typing import Any, Unpack

from mxnet.gluon._types import BlockOptions
from mxnet.gluon.nn._layer import Layer
from mxnet.gluon.nn._windows import Sizes, check_layout, per_axis


class _Pooling(Layer):
    def __init__(
        self,
        pool_size: Sizes,
        strides: Sizes | None,
        padding: Sizes,
        ceil_mode: bool,
        global_pool: bool,
        pool_type: str,
        layout: str,
        count_include_pad: bool | None = None,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(**kwargs)
        rank = len(layout) - 2
        self._kwargs = {
            "kernel": per_axis("pool_size", pool_size, rank),
            "stride": per_axis("strides", pool_size if strides is None else strides, rank),
            "pad": per_axis("padding", padding, rank),
            "global_pool": global_pool,
            "pool_type": pool_type,
            "layout": layout,
            "pooling_convention": "full" if ceil_mode else "valid",
        }
        if count_include_pad is not None:
            self._kwargs["count_include_pad"] = count_include_pad

    def _alias(self) -> str:
        return "pool"

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        given = self._kwargs
        shown = {"size": given["kernel"], "stride": given["stride"], "padding": given["pad"]}
        shown["ceil_mode"] = given["pooling_convention"] == "full"
        shown.update((key, given[key]) for key in ("global_pool", "pool_type", "layout"))
        return f"{type(self).__name__}({', '.join(f'{key}={value}' for key, value in shown.items())})"


class MaxPool1D(_Pooling):
    """Take the maximum of each window: (batch, channels, width) to (batch, channels, width').

    The width becomes ``(size + 2 * padding - pool_size) // strides + 1``.

    Args:
        pool_size: The length of a window.
        strides: The step from one window to the next. None means ``pool_size``.
        padding: The margin to add on each side. It never wins the maximum.
        layout: "NCW", or "NWC" for channels last.
        ceil_mode: Round the output size up, which keeps a last window that does not fit.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.arange(4).reshape(1, 1, 4)
        >>> nn.MaxPool1D(2)(x).asnumpy().tolist()
        [[[1.0, 3.0]]]
    """

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", check_layout(layout, 1), **kwargs)


class MaxPool2D(_Pooling):
    """Take the maximum of each window: (batch, channels, height, width) to (batch, channels, height', width').

    Each size becomes ``(size + 2 * padding - pool_size) // strides + 1``.

    Args:
        pool_size: The height and width of a window. Here and below, one number stands for both.
        strides: The step from one window to the next. None means ``pool_size``.
        padding: The margin to add on each side. It never wins the maximum.
        layout: "NCHW", or "NHWC" for channels last.
        ceil_mode: Round the output size up, which keeps a last window that does not fit.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.arange(8).reshape(1, 1, 2, 4)
        >>> nn.MaxPool2D(2)(x).asnumpy().tolist()
        [[[[5.0, 7.0]]]]
    """

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", check_layout(layout, 2), **kwargs)


class MaxPool3D(_Pooling):
    """Take the maximum of each window of volumes, which have the shape (batch, channels, depth, height, width).

    Each size becomes ``(size + 2 * padding - pool_size) // strides + 1``.

    Args:
        pool_size: The depth, height and width of a window. Here and below, one number stands for all three.
        strides: The step from one window to the next. None means ``pool_size``.
        padding: The margin to add on each side. It never wins the maximum.
        ceil_mode: Round the output size up, which keeps a last window that does not fit.
        layout: "NCDHW", or "NDHWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.arange(16).reshape(1, 1, 2, 2, 4)
        >>> nn.MaxPool3D(2)(x).asnumpy().tolist()
        [[[[[13.0, 15.0]]]]]
    """

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", check_layout(layout, 3), **kwargs)


class AvgPool1D(_Pooling):
    """Take the mean of each window: (batch, channels, width) to (batch, channels, width').

    The width becomes ``(size + 2 * padding - pool_size) // strides + 1``.

    Args:
        pool_size: The length of a window.
        strides: The step from one window to the next. None means ``pool_size``.
        padding: The zeros to add on each side.
        layout: "NCW", or "NWC" for channels last.
        ceil_mode: Round the output size up, which keeps a last window that does not fit.
        count_include_pad: Whether the padding counts in the divisor of the mean.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.arange(4).reshape(1, 1, 4)
        >>> nn.AvgPool1D(2)(x).asnumpy().tolist()
        [[[0.5, 2.5]]]
    """

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes | None = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, False, "avg", check_layout(layout, 1), count_include_pad, **kwargs
        )


class AvgPool2D(_Pooling):
    """Take the mean of each window: (batch, channels, height, width) to (batch, channels, height', width').

    Each size becomes ``(size + 2 * padding - pool_size) // strides + 1``.

    Args:
        pool_size: The height and width of a window. Here and below, one number stands for both.
        strides: The step from one window to the next. None means ``pool_size``.
        padding: The zeros to add on each side.
        ceil_mode: Round the output size up, which keeps a last window that does not fit.
        layout: "NCHW", or "NHWC" for channels last.
        count_include_pad: Whether the padding counts in the divisor of the mean.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.arange(8).reshape(1, 1, 2, 4)
        >>> nn.AvgPool2D(2)(x).asnumpy().tolist()
        [[[[2.5, 4.5]]]]
    """

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, False, "avg", check_layout(layout, 2), count_include_pad, **kwargs
        )


class AvgPool3D(_Pooling):
    """Take the mean of each window of volumes, which have the shape (batch, channels, depth, height, width).

    Each size becomes ``(size + 2 * padding - pool_size) // strides + 1``.

    Args:
        pool_size: The depth, height and width of a window. Here and below, one number stands for all three.
        strides: The step from one window to the next. None means ``pool_size``.
        padding: The zeros to add on each side.
        ceil_mode: Round the output size up, which keeps a last window that does not fit.
        layout: "NCDHW", or "NDHWC" for channels last.
        count_include_pad: Whether the padding counts in the divisor of the mean.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> x = nd.arange(16).reshape(1, 1, 2, 2, 4)
        >>> nn.AvgPool3D(2)(x).asnumpy().tolist()
        [[[[[6.5, 8.5]]]]]
    """

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, False, "avg", check_layout(layout, 3), count_include_pad, **kwargs
        )


class GlobalMaxPool1D(_Pooling):
    """Take the maximum of each channel: (batch, channels, width) to (batch, channels, 1).

    Args:
        layout: "NCW", or "NWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.GlobalMaxPool1D()(nd.ones((2, 3, 8))).shape
        (2, 3, 1)
    """

    def __init__(self, layout: str = "NCW", **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(1, None, 0, True, True, "max", check_layout(layout, 1), **kwargs)


class GlobalMaxPool2D(_Pooling):
    """Take the maximum of each channel: (batch, channels, height, width) to (batch, channels, 1, 1).

    Args:
        layout: "NCHW", or "NHWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.GlobalMaxPool2D()(nd.ones((2, 3, 8, 8))).shape
        (2, 3, 1, 1)
    """

    def __init__(self, layout: str = "NCHW", **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(1, None, 0, True, True, "max", check_layout(layout, 2), **kwargs)


class GlobalMaxPool3D(_Pooling):
    """Take the maximum of each channel: (batch, channels, depth, height, width) to (batch, channels, 1, 1, 1).

    Args:
        layout: "NCDHW", or "NDHWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.GlobalMaxPool3D()(nd.ones((2, 3, 8, 8, 8))).shape
        (2, 3, 1, 1, 1)
    """

    def __init__(self, layout: str = "NCDHW", **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(1, None, 0, True, True, "max", check_layout(layout, 3), **kwargs)


class GlobalAvgPool1D(_Pooling):
    """Take the mean of each channel: (batch, channels, width) to (batch, channels, 1).

    Args:
        layout: "NCW", or "NWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.GlobalAvgPool1D()(nd.ones((2, 3, 8))).shape
        (2, 3, 1)
    """

    def __init__(self, layout: str = "NCW", **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(1, None, 0, True, True, "avg", check_layout(layout, 1), **kwargs)


class GlobalAvgPool2D(_Pooling):
    """Take the mean of each channel: (batch, channels, height, width) to (batch, channels, 1, 1).

    Args:
        layout: "NCHW", or "NHWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.GlobalAvgPool2D()(nd.ones((2, 3, 8, 8))).shape
        (2, 3, 1, 1)
    """

    def __init__(self, layout: str = "NCHW", **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(1, None, 0, True, True, "avg", check_layout(layout, 2), **kwargs)


class GlobalAvgPool3D(_Pooling):
    """Take the mean of each channel: (batch, channels, depth, height, width) to (batch, channels, 1, 1, 1).

    Args:
        layout: "NCDHW", or "NDHWC" for channels last.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.GlobalAvgPool3D()(nd.ones((2, 3, 8, 8, 8))).shape
        (2, 3, 1, 1, 1)
    """

    def __init__(self, layout: str = "NCDHW", **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(1, None, 0, True, True, "avg", check_layout(layout, 3), **kwargs)
