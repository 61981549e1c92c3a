"""Where CUDA needs more than a device argument."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from reglue.core import torch_private

in_use: set[int] = set()  # touching any other GPU would open a context there, which takes hundreds of megabytes
_NOTHING = nullcontext()


def wait_for_all() -> None:
    for index in tuple(in_use):
        torch.cuda.synchronize(index)


def can_pin() -> bool:
    """Page-locked memory comes from the driver, so there is none without a GPU, or in a child forked after its use."""
    return torch.cuda.is_available() and not torch_private.is_in_bad_fork()


def backward_in_this_thread() -> AbstractContextManager[Any]:
    """torch would run a GPU's part of a backward pass in a thread that has none of our modes."""
    return torch.autograd.set_multithreading_enabled(False) if in_use else _NOTHING


def product(multiply: Callable[..., Tensor], *operands: Tensor) -> Tensor:
    """Call ``multiply``, on the host for integers: CUDA has no such product, and floats would round large ones."""
    if operands[0].is_cuda and not operands[0].is_floating_point():
        return multiply(*(each.cpu() for each in operands)).to(operands[0].device)
    return multiply(*operands)
