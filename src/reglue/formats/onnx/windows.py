"""Padding and resizing whose positions follow the size of the input, which a dynamic axis leaves open."""

from collections.abc import Sequence

import torch

from reglue.formats.onnx.reader import OnnxReader, Value
from reglue.graph.node import Entry


def padded(
    r: OnnxReader, data: Value, before: Sequence[int], after: Sequence[int], value: float = 0, mode: str = "constant"
) -> Entry:
    """Pad the axes after the second. MXNet pads only images and volumes."""
    flat = len(before) == 1
    widths = (0, 0, 0, 0, *(each for pair in zip(before, after) for each in pair), *[0, 0] * flat)
    result = r.add(
        "Pad", r.add("expand_dims", data, axis=3) if flat else data, mode=mode, pad_width=widths, constant_value=value
    )
    return r.add("squeeze", result, axis=3) if flat else result


def _positions(r: OnnxReader, data: Value, axis: int) -> Entry:
    wide = data if r.dtype(data) is torch.float32 else r.add("Cast", data, dtype=torch.float32)
    return r.add("_contrib_arange_like", wide, axis=axis)


class Padding:
    """That of a convolution or a pooling. ``SAME`` depends on what is left of a size after the last whole stride."""

    def __init__(self, r: OnnxReader, data: Value, kernel: Sequence[int]) -> None:
        rank, mode = len(kernel), r.attrs.get("auto_pad", "NOTSET")
        pads = r.attrs.get("pads", [0] * 2 * rank)
        self.before, self.after = list(pads[:rank]), list(pads[rank:])
        self._r, self._lower = r, int(mode == "SAME_LOWER")
        self._open: list[tuple[int, int, int]] = []  # the axis, the span of the window, and the stride
        strides, dilations = (r.attrs.get(name, [1] * rank) for name in ("strides", "dilations"))
        for i in range(rank if mode.startswith("SAME") else 0):
            span, stride = (kernel[i] - 1) * dilations[i] + 1, strides[i]
            least, most = (self._start(span, rest) for rest in (stride, 1))
            if r.is_fixed(data, i + 2):
                rest = r.shape(data)[i + 2] % stride or stride
                self.before[i] = self._start(span, rest)
                self.after[i] = max(span - rest, 0) - self.before[i]
            else:  # enough for any size
                self.before[i], self.after[i] = most, span - 1 - most
                self._open += [(i + 2, span, stride)] * (least != most)

    def _start(self, span: int, rest: int) -> int:
        return (max(span - rest, 0) + self._lower) // 2

    @property
    def is_even(self) -> bool:
        """Whether an operator's own ``pad`` can do it."""
        return self.before == self.after and not self._open

    def applied(self, data: Value, value: float = 0) -> Entry:
        r = self._r
        result = padded(r, data, self.before, self.after, value)
        for axis, span, stride in self._open:
            # The graph works out `_start` from the size, and moves the data up by the padding that is too much.
            last = r.add("slice_axis", _positions(r, data, axis), axis=0, begin=-1, end=None)
            total = r.add("relu", r.add("_rminus_scalar", r.add("_mod_scalar", last, scalar=stride), scalar=span - 1))
            start = r.add("floor", r.add("_div_scalar", r.add("_plus_scalar", total, scalar=self._lower), scalar=2))
            excess = r.add("_rminus_scalar", start, scalar=self.before[axis - 2])
            wanted = r.add("broadcast_add", _positions(r, result, axis), excess)
            result = r.add("take", result, wanted, axis=axis, mode="clip")
        return result


def interpolated(r: OnnxReader, data: Value, like: Entry, factors: Sequence[float], single_is_first: bool) -> Value:
    """Resize images to the size of ``like``, with the centres of their pixels ``1 / factor`` apart in ``data``."""
    for axis, factor in zip((2, 3), factors):
        targets = _positions(r, like, axis)
        sources = r.add("_div_scalar", r.add("_plus_scalar", targets, scalar=0.5), scalar=factor)
        sources = r.add("relu", r.add("_minus_scalar", sources, scalar=0.5))
        if single_is_first:
            sources = r.add("broadcast_mul", sources, r.add("sign", r.add("max", targets)))
        below = r.add("floor", sources)
        low, high = (r.add("take", data, each, axis=axis, mode="clip") for each in (below, r.add("ceil", sources)))
        share = r.add("Reshape", r.add("elemwise_sub", sources, below), shape=(-1, 1)[: 4 - axis])
        rise = r.add("broadcast_mul", r.add("elemwise_sub", high, low), r.add("Cast", share, dtype=r.dtype(data)))
        data = r.add("elemwise_add", low, rise)
    return data
