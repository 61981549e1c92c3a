"""For kernels whose gradient is not the one that torch would derive."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reglue.core.modes import state

Backward = Callable[..., Tensor | Sequence[Tensor | None] | None]


class _Given(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: list[Tensor], backward: Backward, *inputs: Tensor) -> Tensor:
        ctx.rule = backward
        return value[0].detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        found = ctx.rule(gradient)
        return None, None, *([found] if found is None or isinstance(found, Tensor) else found)


def with_gradient(value: Tensor, inputs: Sequence[Tensor], backward: Backward) -> Tensor:
    """Return ``value``, whose gradient ``backward`` turns into one gradient (or None) for each of ``inputs``.

    ``backward`` may use ``value`` and ``inputs``, but not the result of this function: that cycle is never freed.
    """
    if not any(tensor.requires_grad for tensor in inputs):
        return value
    result: Tensor = _Given.apply([value], backward, *inputs)  # type: ignore[no-untyped-call]
    return result


def gradients_on_tape(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor], gradients: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """For a backward pass that is itself recorded: run ``function`` again on torch's tape, and differentiate that."""
    inputs = [tensor.view_as(tensor) for tensor in inputs]  # one input may have been computed from another
    pairs = [(head, seed) for head, seed in zip(function(*inputs), gradients) if seed is not None]
    tracked = [tensor for tensor in inputs if tensor.requires_grad]
    heads, seeds = zip(*pairs)
    found = iter(torch.autograd.grad(heads, tracked, seeds, create_graph=True, allow_unused=True))
    return [next(found) if tensor.requires_grad else None for tensor in inputs]


def loss_scaled(gradient: Tensor) -> Tensor:
    """For a gradient that starts at an operator, and so does not carry the scale of the loss that follows it."""
    return gradient if state.loss_scale == 1 else gradient * state.loss_scale


def can_take_rows(tensor: Tensor) -> bool:
    """Whether its gradient may travel by rows. On a CPU, torch cannot add two such gradients of 16 bits."""
    return tensor.is_cuda or tensor.element_size() > 2


class _ZeroGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor, *others: Tensor) -> Tensor:
        ctx.set_materialize_grads(False)
        return value.detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor | None) -> tuple[Tensor | None, ...]:
        return gradient, *[None] * (len(ctx.needs_input_grad) - 1)


def with_zero_gradients(value: Tensor, others: Sequence[Tensor]) -> Tensor:
    """Return ``value``, on a tape that also reaches ``others`` and gives them a gradient of zero."""
    tracked = [tensor for tensor in others if tensor.requires_grad]
    return _ZeroGradients.apply(value, *tracked) if tracked else value  # type: ignore[no-untyped-call]


def has_only_zero_gradients(tensor: Tensor) -> bool:
    """Whether ``with_zero_gradients`` alone put ``tensor`` on the tape, so that its own gradient goes nowhere."""
    node = tensor.grad_fn
    return node is not None and node.name() == "_ZeroGradientsBackward" and node.next_functions[0][0] is None


_BOUNDS_STOP_GRADIENTS = torch.__version__ >= "2.14"


_LARGE = 2**14  # elements


def is_large_float32(data: Tensor) -> bool:
    """Whether a gradient that is written in Python repays its call. A compiler does better with plain operators."""
    return data.numel() >= _LARGE and data.dtype is torch.float32 and data.is_cpu and not torch.compiler.is_compiling()


class _Clamp(torch.autograd.Function):
    """torch's own gradient takes four passes. That of hardtanh takes one, but excludes its bounds, so they move."""

    @staticmethod
    def forward(ctx: Any, data: Tensor, low: float, high: float) -> Tensor:
        ctx.save_for_backward(data)
        ctx.bounds = np.nextafter(np.array([low, high], "float32"), np.array([-np.inf, np.inf], "float32")).tolist()
        return data.clamp(low, high)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.hardtanh_backward.default(gradient, *ctx.saved_tensors, *ctx.bounds), None, None


def clamp(data: Tensor, low: Any = None, high: Any = None) -> Tensor:
    """``torch.clamp``, in which a value that is on a bound still gets its gradient, as in MXNet and older torch."""
    if data.requires_grad and is_large_float32(data):  # noqa: SIM102
        if all(isinstance(each, float) and abs(each) < 1e38 for each in (low, high)):
            return _Clamp.apply(data, low, high)  # type: ignore[no-any-return,no-untyped-call]
    if _BOUNDS_STOP_GRADIENTS and data.requires_grad:
        result = data.detach().clamp(low, high)
        return torch.where(result == data, data, result)
    return data.clamp(low, high)
