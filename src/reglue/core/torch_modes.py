"""A program that also uses torch may call us under ``no_grad``, ``inference_mode`` or ``autocast``. None applies."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

import torch
from torch import Tensor, is_autocast_enabled, is_grad_enabled, is_inference_mode_enabled

from reglue.core.gpus import in_use

P = ParamSpec("P")
R = TypeVar("R")


def in_torch_mode() -> bool:
    if not is_grad_enabled() or is_autocast_enabled("cpu") or is_inference_mode_enabled():
        return True
    return is_autocast_enabled("cuda") if in_use else False


def outside_torch_modes(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    casting = [kind for kind in ("cpu", "cuda") if is_autocast_enabled(kind)]
    try:
        for kind in casting:
            torch.set_autocast_enabled(kind, False)
        with torch.inference_mode(False), torch.enable_grad():
            return function(*args, **kwargs)
    finally:
        for kind in casting:
            torch.set_autocast_enabled(kind, True)


def ordinary(tensor: Tensor) -> Tensor:
    """Return a tensor on the memory of one that ``inference_mode`` made, and without its restrictions."""
    with torch.inference_mode(False):
        plain = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
        return plain.set_(tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride())
