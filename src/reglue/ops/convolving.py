"""The ways to convolve float32 images on a CPU, and the choice among them.

Winograd's method rounds differently: where a filter of ones counts the pixels of a mask, it gives nearly 0 for 0. So it
is only for a weight that is being trained, or whose results a graph goes on to normalize or rectify.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reglue import tune
from reglue.core import torch_private
from reglue.core.allocator import keep_freed_memory
from reglue.core.modes import state
from reglue.core.storage import derived
from reglue.ops import multiplying, unfolding, winograd
from reglue.ops.attributes import Shape
from reglue.ops.rules import size_of
from reglue.ops.windows import Window

LARGE = 2**24  # multiplications; a smaller convolution is not worth a timing
_LARGEST_TIMED = 2**29  # multiplications
_LARGEST_EXACT_SIDE = 32  # up to which it matters how evenly tiles cover an image
_POINTWISE_SIDE, _WIDEST_TIMED = 14, 1024  # pixels and channels, in the timing of a 1 x 1 filter
_CHANNELS_LAST = torch.channels_last

Convolve = Callable[..., Tensor]


class Problem(NamedTuple):
    """The sizes of a convolution."""

    data: Shape
    weight: Shape
    window: Window

    @property
    def groups(self) -> int:
        return self.data[1] // self.weight[1]

    @property
    def work(self) -> int:
        return self.data[0] * size_of(self.weight) * size_of(self.window.positions(self.data[2:]))

    def tile_sizes(self, weights_per_point: int) -> list[int]:
        """Those with which Winograd's method applies, saves multiplications, and has enough tiles.

        With few tiles, the transformed weights take longer to read than the products take, and they fill the memory.
        """
        window = self.window
        if (window.kernel, window.stride, window.dilate, self.groups) != ((3, 3), (1, 1), (1, 1), 1):
            return []
        sides = window.positions(self.data[2:])
        most = weights_per_point * self.data[0] * size_of(sides)
        return [n for n in winograd.tile_sizes(sides, min(self.weight[:2])) if n**2 * max(self.weight[:2]) <= most]

    def sample(self) -> "Problem":
        """Return the problem that is timed for this one and for those like it."""
        batch, channels, *sides = self.data
        sides = [side if side <= _LARGEST_EXACT_SIDE else tune.rounded(side) * 7 // 8 for side in sides]
        sample = self._replace(data=(tune.rounded(batch), channels, *map(max, sides, self.window.reach)))
        while sample.work > _LARGEST_TIMED:
            batch, _, height, width = sample.data
            if batch == 1 and height <= max(_LARGEST_EXACT_SIDE, 2 * self.window.reach[0]):
                break
            sample = sample._replace(data=(batch // 2 or 1, channels, height // (1 + (batch == 1)), width))
        return sample

    def __str__(self) -> str:
        sizes = self.data, self.weight, *self.window[1:]
        return "convolution {} by {} stride {} dilate {} pad {}".format(*("x".join(map(str, each)) for each in sizes))

    def operands(self, channels_last: bool) -> tuple[Tensor, Tensor]:
        data, weight = (torch.ones(each, dtype=torch.float32, device="cpu") for each in (self.data, self.weight))
        return data.contiguous(memory_format=_CHANNELS_LAST) if channels_last else data, weight

    def direct(self, data: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return torch.conv2d(data, weight, bias, self.window.stride, self.window.pad, self.window.dilate, self.groups)

    def packed(self, weight: Tensor) -> Tensor:
        """Return the weight in the order in which oneDNN reads it."""
        kernels: Any = torch_private.onednn_convolution()
        return kernels.pack(weight.contiguous(), *self.settings, list(self.data))  # type: ignore[no-any-return]

    @property
    def settings(self) -> tuple[Any, ...]:
        """As oneDNN's kernels take them."""
        return list(self.window.pad), list(self.window.stride), list(self.window.dilate), self.groups


def has_channels_last(images: Tensor) -> bool:
    return images.stride(1) == 1 and images.is_contiguous(memory_format=_CHANNELS_LAST)


def _in_training(problem: Problem) -> Mapping[str, Convolve]:
    others = {
        f"winograd {n}": functools.partial(winograd.convolve, pad=problem.window.pad, size=n)
        for n in problem.tile_sizes(weights_per_point=16)
    }
    if unfolding.fits(*problem):
        others["unfolded"] = functools.partial(unfolding.convolve, window=problem.window)
    return {"direct": problem.direct, **others}


def _pointwise_sample(problem: Problem) -> Problem:
    """A 1 x 1 filter is a product, whose rate changes little with its sizes. So a few timings serve them all."""
    filters, channels = (tune.rounded(each, _WIDEST_TIMED) for each in problem.weight[:2])
    sides = [_POINTWISE_SIDE * stride for stride in problem.window.stride]
    return problem._replace(data=(4, channels, *sides), weight=(filters, channels, 1, 1)).sample()


@functools.lru_cache(maxsize=1024)
def _for_training(problem: Problem, channels_last: bool, threads: int) -> Convolve:
    """``threads`` is only there to tell the cached answers apart."""
    sample = problem.sample() if problem.window.kernel != (1, 1) or problem.groups > 1 else _pointwise_sample(problem)

    def trials() -> tune.Trials:
        data, weight = (each.requires_grad_() for each in sample.operands(channels_last))
        layout = _CHANNELS_LAST if channels_last else torch.contiguous_format

        def step(convolve: Convolve) -> None:
            with torch.enable_grad():
                output = convolve(data, weight).contiguous(memory_format=layout)
            for_data, for_weight = torch.autograd.grad(output, [data, weight], output.detach())
            for_data.contiguous(memory_format=layout), for_weight.contiguous()

        return {name: functools.partial(step, each) for name, each in _in_training(sample).items()}

    variants = _in_training(problem)
    names = [name for name in variants if name in _in_training(sample)][: None if sample.work >= LARGE else 1]
    return variants[tune.fastest(f"{sample} training{' channels last' * channels_last}", names, trials)]


def _with_packed_weight(problem: Problem, data: Tensor, packed: Tensor, bias: Tensor | None) -> Tensor:
    kernels: Any = torch_private.onednn_convolution()
    bias = None if bias is None else bias.contiguous()
    return kernels.run(data, packed, bias, *problem.settings, *torch_private.NO_ACTIVATION)  # type: ignore[no-any-return]


def _packed_if_faster(problem: Problem, weight: Tensor) -> Tensor | None:
    """Packing saves a pass over the weight, and costs one over the result, whose layout has to be changed back."""
    if weight.numel() < problem.work // size_of(problem.weight[1:]):
        return None
    sample = problem.sample()

    def trials() -> tune.Trials:
        data, ones = sample.operands(channels_last=False)
        packed = sample.packed(ones)
        return {
            "direct": lambda: sample.direct(data, ones),
            "packed": lambda: _with_packed_weight(sample, data, packed, None).contiguous(),
        }

    keep_freed_memory()
    names = ["direct", "packed"][: 1 + (torch_private.onednn_convolution() is not None)]
    return problem.packed(weight) if tune.fastest(f"{sample} eager", names, trials) == "packed" else None


def convolve(problem: Problem, data: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """A large convolution. The result may have its channels last in memory."""
    if multiplying.is_tunable(data, weight):
        if weight.requires_grad and state.node is None:  # what runs node by node, as a trace does, is not worth timing
            return _for_training(problem, has_channels_last(data), torch.get_num_threads())(data, weight, bias)
        if not (data.requires_grad or weight.requires_grad or (bias is not None and bias.requires_grad)):
            packed = derived(weight, (problem.window, problem.groups), lambda: _packed_if_faster(problem, weight))
            if packed is not None:
                return _with_packed_weight(problem, data, packed, bias)
    return problem.direct(data, weight, bias)


def convolve_volumes(window: Window, groups: int, data: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """torch judges the size of a volume by three of its axes, and gives a large one to its slow kernel."""
    if multiplying.is_tunable(data, weight) and torch.backends.mkldnn.is_available():
        return torch.mkldnn_convolution(data, weight, bias, window.pad, window.stride, window.dilate, groups)
    return torch.conv3d(data, weight, bias, window.stride, window.pad, window.dilate, groups)
