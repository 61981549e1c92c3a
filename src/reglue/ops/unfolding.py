"""Convolution in training as three matrix products, over a matrix that has a row for each window (im2col).

It wins where oneDNN is weak: the gradient of a 1 x 1 or a strided filter, and a weight that is larger than the images,
which oneDNN would reorder three times in each step.
"""

import functools
import itertools
from typing import Any

import torch
from torch import Tensor

from reglue.ops.attributes import Shape
from reglue.ops.multiplying import multiply_like
from reglue.ops.rules import size_of
from reglue.ops.windows import Window

_MOST_GROWTH = 3  # of the matrix, over the data and the weight together
_multiply = functools.partial(multiply_like, (512, 512, 512))


def fits(data: Shape, weight: Shape, window: Window) -> bool:
    """Whether it applies, and its matrix takes little memory."""
    matrix = data[0] * size_of(window.positions(data[2:])) * size_of(weight[1:])
    is_plain = data[1] == weight[1] and window.dilate == (1, 1)
    return is_plain and matrix <= _MOST_GROWTH * (size_of(data) + size_of(weight))


def _in_order(shape: Shape, order: Shape, source: Tensor) -> Tensor:
    """View ``source``, which has the axes of ``shape`` in ``order``, with its axes in their usual places."""
    return source.view([shape[axis] for axis in order]).permute([order.index(axis) for axis in range(len(order))])


class _Unfolding:
    """Windows have the axes (image, channel, row, column, row in window, column in window).

    The larger of the data and the weight stays as it is, and the other is put into its order.
    """

    def __init__(self, data: Tensor, weight: Tensor, window: Window) -> None:
        self.window, self.shape = window, tuple(data.shape)
        self.windows = (*self.shape[:2], *window.positions(self.shape[2:]), *window.kernel)
        self.keeps_weight = max(window.kernel) > 1 and weight.numel() > data.numel()
        self.pixel_order = (2, 3, 0, 1) if self.keeps_weight else (0, 2, 3, 1)
        self.weight_order = (0, 1, 2, 3) if self.keeps_weight else (0, 2, 3, 1)
        self._window_order = (1, 4, 5, 2, 3, 0) if self.keeps_weight else (0, 2, 3, 4, 5, 1)
        self._inside = (
            slice(None),
            slice(None),
            *(slice(pad, pad + side) for side, pad in zip(self.shape[2:], window.pad)),
        )

    def _canvas(self, like: Tensor) -> Tensor:
        shape = (*self.shape[:2], *(side + 2 * pad for side, pad in zip(self.shape[2:], self.window.pad)))
        return _in_order(shape, (1, 2, 3, 0) if self.keeps_weight else (0, 2, 3, 1), like.new_zeros(size_of(shape)))

    def _windows(self, images: Tensor) -> Tensor:
        (height, width), (down, across) = self.window.kernel, self.window.stride
        return images.unfold(2, height, down).unfold(3, width, across)

    def rows(self, data: Tensor) -> Tensor:
        if any(self.window.pad):
            data, source = self._canvas(data), data
            data[self._inside] = source
        windows = self._windows(data).permute(self._window_order)
        matrix = windows.reshape(size_of(windows.shape[:3]), -1).contiguous()
        return matrix.T if self.keeps_weight else matrix

    def for_data(self, pixels: Tensor, filters: Tensor) -> Tensor:
        rows = _multiply(filters.T, pixels.T) if self.keeps_weight else _multiply(pixels, filters)
        windows = _in_order(self.windows, self._window_order, rows.contiguous())
        if self.window == Window.of((1, 1)):
            return windows[..., 0, 0]
        canvas = self._canvas(pixels)
        places = self._windows(canvas)
        for down, across in itertools.product(*map(range, self.window.kernel)):  # windows overlap
            places[..., down, across].add_(windows[..., down, across])
        return canvas[self._inside].contiguous(memory_format=torch.channels_last)


class _Unfolded(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, data: Tensor, weight: Tensor, bias: Tensor | None, window: Window) -> Tensor:
        ctx.save_for_backward(data, weight)
        ctx.way = way = _Unfolding(data, weight, window)
        pixels = _multiply(way.rows(data), weight.permute(way.weight_order).flatten(1).T, bias).contiguous()
        images = _in_order((len(data), len(weight), *way.windows[2:4]), way.pixel_order, pixels)
        return images.contiguous(memory_format=torch.channels_last).detach()  # a view could not be written to

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (data, weight), way, wanted = ctx.saved_tensors, ctx.way, ctx.needs_input_grad[:3]
        if torch.is_grad_enabled():  # for a gradient of this gradient
            settings = [len(weight)], way.window.stride, way.window.pad, (1, 1), False, (0, 0), 1, wanted
            return *torch.ops.aten.convolution_backward(gradient, data, weight, *settings), None
        pixels, for_data, for_weight = gradient.permute(way.pixel_order).flatten(0, 2).contiguous(), None, None
        if wanted[0]:
            for_data = way.for_data(pixels, weight.permute(way.weight_order).flatten(1))
        if wanted[1]:
            for_weight = _in_order(weight.shape, way.weight_order, _multiply(pixels.T, way.rows(data)).contiguous())
        return for_data, for_weight, pixels.sum(0) if wanted[2] else None, None


def convolve(data: Tensor, weight: Tensor, bias: Tensor | None = None, *, window: Window) -> Tensor:
    """Convolve float32 images. The result has its channels last in memory."""
    return _Unfolded.apply(data, weight, bias, window)  # type: ignore[no-any-return, no-untyped-call]
