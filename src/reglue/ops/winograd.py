"""3 x 3 convolution on a CPU by Winograd's minimal filtering (Lavin and Gray, 2016).

An image is cut into tiles. In a transformed basis, convolving a tile is one product for each of its points, which
takes a quarter of the direct method's multiplications. Every step is a matrix product or a copy of whole pixels.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from reglue.ops.attributes import Shape
from reglue.ops.multiplying import multiply_like

# Where the polynomials are evaluated, for each tile size. These points keep the rounding error near 1e-6.
_POINTS = {2: (0.0, 1.0, -1.0), 4: (0.0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5))}
_CHUNK = 2**19  # elements of transformed data at a time, so that they stay in the cache
_TILES_PER_CHUNK = 192  # but enough of them for an efficient product
# The three kinds of product, each with typical sizes.
_of_filters = functools.partial(multiply_like, (32, 8, 2**14))
_of_tiles = functools.partial(multiply_like, (32, 32, 2**13))
_of_points = functools.partial(multiply_like, (128, 256, 256))


class _Transforms(NamedTuple):
    """Each acts on a flattened square."""

    data: Tensor
    weight: Tensor
    output: Tensor


@functools.cache
def _transforms(size: int) -> _Transforms:
    def evaluation(terms: int) -> Any:
        return np.vstack([np.vander(_POINTS[size], terms, increasing=True), np.eye(terms)[-1:]])

    matrices = np.linalg.inv(evaluation(size + 2)).T, evaluation(3), evaluation(size).T
    return _Transforms(*(torch.from_numpy(np.kron(each, each).round(12)).float().contiguous() for each in matrices))


def tile_sizes(sides: Shape, channels: int) -> list[int]:
    """Return the sizes of tile with which an output of these ``sides`` may take less arithmetic."""
    products = {size: math.prod(-(-side // size) * (size + 2) for side in sides) for size in _POINTS}
    # For each point and channel, the transforms take as many multiplications as a tile has points, twice.
    return [
        n for n, count in products.items() if count * (channels + 2 * (n + 2) ** 2) < 9 * math.prod(sides) * channels
    ]


class _Tiling:
    """Moves between images and their transformed tiles, which are (point, tile, channel)."""

    def __init__(self, data: Tensor, channels: int, pad: Shape, size: int) -> None:
        self.size, self.span, self.transforms = size, size + 2, _transforms(size)
        self.sides = [side + 2 * margin - 2 for side, margin in zip(data.shape[2:], pad)]
        self.rows, self.columns = (-(-side // size) for side in self.sides)
        self._inside = slice(None), *(slice(margin, margin + side) for side, margin in zip(data.shape[2:], pad))
        tiles = max(_CHUNK // (self.span**2 * channels), _TILES_PER_CHUNK)
        self._batch = len(data)
        self._step = -(-self._batch // -(-self._batch * self.rows * self.columns // tiles))

    def chunks(self) -> Iterator[slice]:
        return (slice(start, start + self._step) for start in range(0, self._batch, self._step))

    def _canvas(self, images: Tensor, border: int) -> Tensor:
        height, width = self.rows * self.size + border, self.columns * self.size + border
        return images.new_zeros((len(images), height, width, images.shape[1]))

    def _tiles(self, pixels: Tensor, span: int) -> Tensor:
        """View channels-last pixels as (row in tile, column in tile, image, tile row, tile column, channel)."""
        return pixels.unfold(1, span, self.size).unfold(2, span, self.size).permute(4, 5, 0, 1, 2, 3)

    def _transformed(self, matrix: Tensor, tiles: Tensor) -> Tensor:
        return _of_tiles(matrix, tiles.reshape(matrix.shape[1], -1)).view(len(matrix), -1, tiles.shape[-1])

    def _restored(self, matrix: Tensor, points: Tensor, span: int) -> Tensor:
        return _of_tiles(matrix, points.flatten(1)).view(span, span, -1, self.rows, self.columns, points.shape[2])

    def to_weight(self, points: Tensor) -> Tensor:
        # The product with the other operand first would need no permuting, but is five times slower.
        return (self.transforms.weight.T @ points.flatten(1)).view(3, 3, *points.shape[1:]).permute(2, 3, 0, 1)

    def from_data(self, images: Tensor) -> Tensor:
        padded = self._canvas(images, 2)
        padded[self._inside] = images.permute(0, 2, 3, 1)
        return self._transformed(self.transforms.data, self._tiles(padded, self.span))

    def to_data(self, points: Tensor, images: Tensor) -> None:
        padded, tiles = self._canvas(images, 2), self._restored(self.transforms.data.T, points, self.span)
        places, parts = self._tiles(padded, self.span), (slice(self.size), slice(self.size, None))
        for down in parts:  # tiles overlap, but each of these four parts of them does not
            for across in parts:
                places[down, across].add_(tiles[down, across])
        images.permute(0, 2, 3, 1).copy_(padded[self._inside])

    def _is_exact(self) -> bool:
        return self.sides == [self.rows * self.size, self.columns * self.size]

    def from_output(self, images: Tensor) -> Tensor:
        pixels = images.permute(0, 2, 3, 1)
        if not (self._is_exact() and pixels.is_contiguous()):
            pixels, source = self._canvas(images, 0), pixels
            pixels[:, : self.sides[0], : self.sides[1]] = source
        return self._transformed(self.transforms.output.T, self._tiles(pixels, self.size))

    def to_output(self, points: Tensor, images: Tensor) -> None:
        pixels = images.permute(0, 2, 3, 1)
        whole = pixels if self._is_exact() else self._canvas(images, 0)
        self._tiles(whole, self.size).copy_(self._restored(self.transforms.output, points, self.size))
        if whole is not pixels:
            pixels.copy_(whole[:, : self.sides[0], : self.sides[1]])


def _images(*shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device="cpu", memory_format=torch.channels_last)


class _Convolve(torch.autograd.Function):
    """Backward transforms its operands again, since keeping them would more than double the memory of training."""

    @staticmethod
    def forward(ctx: Any, data: Tensor, weight: Tensor, bias: Tensor | None, pad: Shape, size: int) -> Tensor:
        ctx.save_for_backward(data, weight)
        ctx.pad, ctx.tiling = pad, _Tiling(data, max(weight.shape[:2]), pad, size)
        return convolve_transformed(data, transformed(weight, size), bias, pad, size)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (data, weight), tiling, wanted = ctx.saved_tensors, ctx.tiling, ctx.needs_input_grad[:3]
        if torch.is_grad_enabled():  # for a gradient of this gradient
            settings = [len(weight)], (1, 1), ctx.pad, (1, 1), False, (0, 0), 1, wanted
            return *torch.ops.aten.convolution_backward(gradient, data, weight, *settings), None, None
        for_data, filters = (_images(*data.shape), transformed(weight, tiling.size)) if wanted[0] else (None, None)
        total = None
        for chunk in tiling.chunks():
            points = tiling.from_output(gradient[chunk])
            if for_data is not None and filters is not None:
                tiling.to_data(_of_points(points, filters), for_data[chunk])
            if wanted[1]:
                share = _of_points(points.mT, tiling.from_data(data[chunk]))
                total = share if total is None else total.add_(share)
        del filters
        for_weight = None if total is None else tiling.to_weight(total)
        return for_data, for_weight, gradient.sum((0, 2, 3)) if wanted[2] else None, None, None


def convolve(data: Tensor, weight: Tensor, bias: Tensor | None = None, *, pad: Shape, size: int) -> Tensor:
    """Convolve float32 images with a stride of 1. The result has its channels last in memory."""
    return _Convolve.apply(data, weight, bias, pad, size)  # type: ignore[no-any-return, no-untyped-call]


def transformed(weight: Tensor, size: int) -> Tensor:
    """Return (point, filter, channel)."""
    return _of_filters(_transforms(size).weight, weight.reshape(-1, 9).T).view(-1, *weight.shape[:2])


def convolve_transformed(data: Tensor, filters: Tensor, bias: Tensor | None, pad: Shape, size: int) -> Tensor:
    tiling = _Tiling(data, max(filters.shape[1:]), pad, size)
    output = _images(len(data), filters.shape[1], *tiling.sides)
    for chunk in tiling.chunks():
        tiling.to_output(_of_points(tiling.from_data(data[chunk]), filters.mT), output[chunk])
    return output if bias is None else output.add_(bias[:, None, None])
