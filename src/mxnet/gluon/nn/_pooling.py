"""Pooling layers. ``strides`` defaults to ``pool_size``, and ``ceil_mode`` keeps a last window that does not fit."""

from typing import Any

from mxnet.gluon.block import HybridBlock
from mxnet.gluon.nn._windows import Sizes, check_layout, per_axis


class _Pooling(HybridBlock):
    def __init__(
        self,
        pool_size: Sizes,
        strides: Sizes,
        padding: Sizes,
        ceil_mode: bool,
        global_pool: bool,
        pool_type: str,
        layout: str,
        count_include_pad: bool | None = None,
        **kwargs: Any,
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

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        given = self._kwargs
        shown = {"size": given["kernel"], "stride": given["stride"], "padding": given["pad"]}
        shown["ceil_mode"] = given["pooling_convention"] == "full"
        shown.update((key, given[key]) for key in ("global_pool", "pool_type", "layout"))
        return f"{type(self).__name__}({', '.join(f'{key}={value}' for key, value in shown.items())})"


class MaxPool1D(_Pooling):
    """Takes the maximum of each window of a sequence."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", check_layout(layout, 1), **kwargs)


class MaxPool2D(_Pooling):
    """Takes the maximum of each window of an image."""

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes = None,
        padding: Sizes = 0,
        layout: str = "NCHW",
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", check_layout(layout, 2), **kwargs)


class MaxPool3D(_Pooling):
    """Takes the maximum of each window of a volume."""

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, False, "max", check_layout(layout, 3), **kwargs)


class AvgPool1D(_Pooling):
    """Takes the mean of each window of a sequence. Padding counts as zeros if ``count_include_pad``."""

    def __init__(
        self,
        pool_size: Sizes = 2,
        strides: Sizes = None,
        padding: Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, False, "avg", check_layout(layout, 1), count_include_pad, **kwargs
        )


class AvgPool2D(_Pooling):
    """Takes the mean of each window of an image. Padding counts as zeros if ``count_include_pad``."""

    def __init__(
        self,
        pool_size: Sizes = (2, 2),
        strides: Sizes = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, False, "avg", check_layout(layout, 2), count_include_pad, **kwargs
        )


class AvgPool3D(_Pooling):
    """Takes the mean of each window of a volume. Padding counts as zeros if ``count_include_pad``."""

    def __init__(
        self,
        pool_size: Sizes = (2, 2, 2),
        strides: Sizes = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            pool_size, strides, padding, ceil_mode, False, "avg", check_layout(layout, 3), count_include_pad, **kwargs
        )


class GlobalMaxPool1D(_Pooling):
    """Reduces each channel of a sequence to its maximum."""

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "max", check_layout(layout, 1), **kwargs)


class GlobalMaxPool2D(_Pooling):
    """Reduces each channel of an image to its maximum."""

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "max", check_layout(layout, 2), **kwargs)


class GlobalMaxPool3D(_Pooling):
    """Reduces each channel of a volume to its maximum."""

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "max", check_layout(layout, 3), **kwargs)


class GlobalAvgPool1D(_Pooling):
    """Reduces each channel of a sequence to its mean."""

    def __init__(self, layout: str = "NCW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "avg", check_layout(layout, 1), **kwargs)


class GlobalAvgPool2D(_Pooling):
    """Reduces each channel of an image to its mean."""

    def __init__(self, layout: str = "NCHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "avg", check_layout(layout, 2), **kwargs)


class GlobalAvgPool3D(_Pooling):
    """Reduces each channel of a volume to its mean."""

    def __init__(self, layout: str = "NCDHW", **kwargs: Any) -> None:
        super().__init__(1, None, 0, True, True, "avg", check_layout(layout, 3), **kwargs)
