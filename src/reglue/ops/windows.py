"""The geometry that convolution and pooling share: sliding windows and channel layouts."""

from typing import Literal, NamedTuple

from torch import Tensor

from reglue.core.errors import Invalid
from reglue.core.report import show_shape
from reglue.ops.attributes import Shape
from reglue.ops.rules import Attrs, Shapes

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
_USUAL_LAYOUTS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}


class Window(NamedTuple):
    """A sliding window, with one entry of each field per spatial axis."""

    kernel: Shape
    stride: Shape
    dilate: Shape
    pad: Shape

    @classmethod
    def of(cls, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()) -> "Window":
        rank = len(kernel)
        return cls(kernel, stride or (1,) * rank, dilate or (1,) * rank, pad or (0,) * rank)

    @classmethod
    def checked(cls, attrs: Attrs) -> "Window":
        """Read the window from an operator's attributes, and refuse one that makes no sense."""
        window = cls.of(attrs.kernel, attrs.stride, getattr(attrs, "dilate", ()), attrs.pad)
        if len(window.kernel) not in _USUAL_LAYOUTS:
            raise Invalid(f"kernel must have 1, 2 or 3 sizes, but it is {window.kernel}.")
        for name, sizes in zip(cls._fields, window):
            check_sizes(name, sizes, len(window.kernel), minimum=0 if name == "pad" else 1)
        return window

    @property
    def reach(self) -> Shape:
        """How much of the input one window spans."""
        return tuple((size - 1) * gap + 1 for size, gap in zip(self.kernel, self.dilate))

    def positions(self, sizes: Shape, round_up: bool = False) -> Shape:
        """How many windows fit along each axis of an input. ``round_up`` also counts a last, partial one."""
        counts = []
        for size, reach, stride, pad in zip(sizes, self.reach, self.stride, self.pad):
            room = size + 2 * pad - reach
            if size != -1 and room < 0:
                raise Invalid(
                    f"the kernel spans {show_shape(self.reach)}, which exceeds the input of size {show_shape(sizes)} "
                    f"with pad {self.pad}.",
                    fix="Use a larger input, a smaller kernel or more padding.",
                )
            counts.append(-1 if size == -1 else (room + (stride - 1) * round_up) // stride + 1)
        return tuple(counts)


def check_sizes(name: str, sizes: Shape, rank: int, minimum: int = 1) -> None:
    if len(sizes) != rank:
        raise Invalid(f"{name} must have {rank} size{'s' * (rank != 1)}, one per spatial axis, but it is {sizes}.")
    if min(sizes) < minimum:
        raise Invalid(f"each size in {name} must be at least {minimum}, but it is {sizes}.")


def margins(before: Shape, after: Shape) -> list[int]:
    """The padding of the spatial axes, as ``F.pad`` takes it."""
    return [margin for pair in zip(before[::-1], after[::-1]) for margin in pair]


def is_channels_last(layout: str | None) -> bool:
    return layout is not None and layout[-1] == "C"


def to_channels_first(tensor: Tensor, layout: str | None) -> Tensor:
    return tensor.movedim(-1, 1) if is_channels_last(layout) else tensor


def to_layout(tensor: Tensor, layout: str | None) -> Tensor:
    return tensor.movedim(1, -1) if is_channels_last(layout) else tensor


def split_shape(shape: Shape, layout: str | None) -> tuple[int, int, Shape]:
    """Return the batch size, the channel count and the spatial sizes."""
    return (shape[0], shape[-1], shape[1:-1]) if is_channels_last(layout) else (shape[0], shape[1], shape[2:])


def join_shape(batch: int, channels: int, sizes: Shape, layout: str | None) -> Shape:
    return (batch, *sizes, channels) if is_channels_last(layout) else (batch, channels, *sizes)


def split_data(shapes: Shapes, rank: int, layout: str | None) -> tuple[int, int, Shape]:
    """Split the shape of the input ``data``, which must have ``rank`` spatial axes."""
    if layout is not None and len(layout) != rank + 2:
        raise Invalid(f"layout {layout!r} has {len(layout) - 2} spatial axes, but there are {rank} here.")
    data = shapes.ranked("data")
    if len(data) != rank + 2:
        raise Invalid(
            f"data must be {rank + 2}D, in the layout {layout or _USUAL_LAYOUTS[rank]}, "
            f"but its shape is {show_shape(data)}.",
            fix="If this is one sample, add a batch axis with expand_dims(axis=0)." if len(data) == rank + 1 else None,
        )
    return split_shape(data, layout)
