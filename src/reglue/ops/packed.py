"""Convolutions that keep their weights in the form in which they read them. Their results have channels last."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from reglue import tune
from reglue.core import torch_private
from reglue.ops import winograd
from reglue.ops.convolving import LARGE, Problem

Kernel = Callable[..., Tensor]  # of the data, and of what the result is added to
# Takes a kind and a function of a weight and a bias, and returns what that function gave when it was first called.
Prepare = Callable[[Any, Callable[[Tensor, Tensor | None], Any]], Any]
_IN_PLACE: dict[str, Kernel] = {"relu": torch.relu_, "hardtanh": F.hardtanh_, "leaky_relu": F.leaky_relu_}


class PostOp(NamedTuple):
    """As oneDNN's kernels take it."""

    name: str
    numbers: list[float]


def is_available() -> bool:
    return torch_private.onednn_convolution() is not None


def _direct(problem: Problem, prepare: Prepare, activation: PostOp | None, dtype: torch.dtype) -> Kernel:
    def pack(weight: Tensor, bias: Tensor | None) -> Any:
        return problem.packed(weight.to(dtype)), None if bias is None else bias.contiguous()

    kernels: Any = torch_private.onednn_convolution()
    run, add_to = kernels.run, kernels.add_to
    operands = *prepare("packed", pack), *problem.settings
    after = (*activation, "") if activation else torch_private.NO_ACTIVATION
    rectifies = activation is not None and activation.name == "relu"  # the only one that can follow a sum
    adding = torch_private.ADD_AND_RECTIFY if rectifies else torch_private.ADD

    def kernel(data: Tensor, addend: Tensor | None = None) -> Tensor:
        if addend is None:
            return run(data, *operands, *after)  # type: ignore[no-any-return]
        return _activated(add_to(addend, data, *operands, *adding), None if rectifies else activation)

    return kernel


def _activated(result: Tensor, activation: PostOp | None) -> Tensor:
    return _IN_PLACE[activation.name](result, *activation.numbers) if activation else result


def _tiled(size: int, problem: Problem, prepare: Prepare, activation: PostOp | None, dtype: torch.dtype) -> Kernel:
    filters, bias = prepare(size, lambda weight, bias: (winograd.transformed(weight, size).mT.contiguous().mT, bias))

    def kernel(data: Tensor, addend: Tensor | None = None) -> Tensor:
        result = winograd.convolve_transformed(data, filters, bias, problem.window.pad, size)
        return _activated(result if addend is None else result.add_(addend), activation)

    return kernel


def convolution(
    problem: Problem, prepare: Prepare, activation: PostOp | None, dtype: torch.dtype, may_round: bool
) -> Kernel:
    """Return the fastest kernel. Only with ``may_round`` can it be Winograd's."""
    variants: dict[str, Callable[..., Kernel]] = {"direct": _direct}
    if may_round and dtype is torch.float32 and problem.work >= LARGE:
        sizes = problem.tile_sizes(weights_per_point=6)
        variants |= {f"winograd {size}": functools.partial(_tiled, size) for size in sizes}
    sample = problem.sample()

    def trials() -> tune.Trials:
        data, weight = sample.operands(channels_last=True)
        operands = sample, lambda kind, make: make(weight, weight.new_ones(len(weight))), PostOp("relu", []), dtype
        return {name: functools.partial(make(*operands), data) for name, make in variants.items()}

    winner = tune.fastest(f"{sample} packed, of {len(variants)}", list(variants), trials)
    return variants[winner](problem, prepare, activation, dtype)
