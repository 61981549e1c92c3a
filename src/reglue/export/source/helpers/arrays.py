"""Functions of arrays."""

import torch
import torch.nn.functional as F
from torch import Tensor


def round_half_away(x: Tensor) -> Tensor:
    """Round, with halves going away from zero."""
    return torch.where((x - x.trunc()).abs() >= 0.5, x.trunc() + x.sign(), x.trunc())


def round_half_down(x: Tensor) -> Tensor:
    """Round, with halves going down."""
    return torch.where(x - x.floor() > 0.5, x.floor() + 1, x.floor())


def real_root(x: Tensor, degree: int) -> Tensor:
    """The root that has the sign of `x`."""
    return x.abs().masked_fill(x == 0, 1) ** (1 / degree) * x.sign()


def remainder(x: Tensor, divisor: Tensor) -> Tensor:
    """`x % divisor`, and 0 where the divisor is."""
    return torch.remainder(x, divisor.masked_fill(divisor == 0, 1)).masked_fill(divisor == 0, 0)


def scale_gradient(x: Tensor, factor: float) -> Tensor:
    """Return `x`, and multiply its gradient by `factor`."""
    return x.detach() + (x - x.detach()) * factor


def stable_topk(x: Tensor, k: int | None, dim: int, largest: bool = True) -> tuple[Tensor, Tensor]:
    """Like `topk`, but equal values keep their order. None takes all."""
    values, indices = x.sort(dim=dim, descending=largest, stable=True)
    return (values, indices) if k is None else (values.narrow(dim, 0, k), indices.narrow(dim, 0, k))


def assigned(x: Tensor, key: tuple[slice, ...], value: Tensor | float) -> Tensor:
    """Return a copy of `x` after `x[key] = value`."""
    x = x.clone()
    x[key] = value
    return x


def scatter(x: Tensor, indices: Tensor, values: Tensor, accumulate: bool = False) -> Tensor:
    """Return a copy of `x` with `values` at `[indices[0], indices[1], ...]`."""
    places = indices[0]
    for row, size in zip(indices[1:], x.shape[1:], strict=False):
        places = places * size + row
    return x.flatten(0, indices.shape[0] - 1).index_put((places,), values.type_as(x), accumulate).reshape_as(x)


def crop(x: Tensor, size: tuple[int, ...], offset: tuple[int, int] | None = (0, 0)) -> Tensor:
    """Cut images to `size`, at `offset` or, if that is None, in the centre."""
    top, left = offset or ((x.shape[2] - size[0]) // 2, (x.shape[3] - size[1]) // 2)
    return x.narrow(2, top, size[0]).narrow(3, left, size[1])


def depth_to_space(x: Tensor, block: int) -> Tensor:
    """Like `F.pixel_shuffle`, with the place in a block as the outer part of the channel."""
    return F.pixel_shuffle(x.unflatten(1, (block * block, -1)).transpose(1, 2).flatten(1, 2), block)


def space_to_depth(x: Tensor, block: int) -> Tensor:
    """Like `F.pixel_unshuffle`, with the place in a block as the outer part of the channel."""
    return F.pixel_unshuffle(x, block).unflatten(1, (-1, block * block)).transpose(1, 2).flatten(1, 2)


def resize_image(image: Tensor, size: int | tuple[int, int], mode: str) -> Tensor:
    """Resize (..., height, width, channels) as OpenCV does, to within 1 in uint8. One size is the shorter side's."""
    height, width = image.shape[-3:-1]
    if isinstance(size, int):
        size = size * height // min(height, width), size * width // min(height, width)
    planes = image.reshape(-1, *image.shape[-3:]).movedim(-1, 1).float()
    resized = F.interpolate(planes, size, mode=mode).movedim(1, -1).reshape(*image.shape[:-3], *size, -1)
    if not image.is_floating_point():
        resized = (resized + 0.5).floor().clamp(torch.iinfo(image.dtype).min, torch.iinfo(image.dtype).max)
    return resized.type_as(image).detach()


def quantize(x: Tensor, dtype: torch.dtype, ends: tuple[float, float] | None = None) -> tuple[Tensor, Tensor, Tensor]:
    """Round to 8 bits over a range, by default that of `x`. Return the integers and the range that they stand for."""
    low, high = (x.detach().float().new_tensor(ends) if ends else torch.stack(x.detach().float().aminmax())).split(1)
    reach, limits = low.abs().maximum(high.abs()), torch.iinfo(dtype)
    steps = round_half_away(x.float() * (reach.new_tensor(limits.max + 0.5) / reach[0])).nan_to_num(0)
    return steps.clamp(-limits.max * (limits.min < 0), limits.max).to(dtype), *(
        (-reach, reach) if limits.min else (low, high)
    )


def dequantize(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """The floats that integers stand for, in the range that `quantize` gave."""
    return x.float() * (low.abs().maximum(high.abs()).reshape(()) / (torch.iinfo(x.dtype).max + 0.5))
