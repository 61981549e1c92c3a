"""Batch normalization by the batch's own statistics.

Where channels are last in memory, torch's CPU kernel adds up the rows one by one in float32, and loses two digits on a
large batch. Here several rows are laid side by side, which makes each sum short, and the sums are then combined.
"""

import functools
from typing import Any

import torch
from torch import Tensor

_LONGEST_SUM = 512
_WIDEST_ROW = 2**13


@functools.lru_cache(maxsize=256)
def _groups(rows: int, channels: int) -> int:
    most = max(min(rows // (_LONGEST_SUM // 2), _WIDEST_ROW // channels), 1)
    return next(count for count in range(most, 0, -1) if rows % count == 0)


def _side_by_side(data: Tensor, groups: int) -> Tensor:
    return data.movedim(1, -1).reshape(-1, groups * data.shape[1])


class _InGroups(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, data: Tensor, gamma: Tensor, beta: Tensor, eps: float, groups: int) -> Any:
        means, variances = torch.batch_norm_update_stats(_side_by_side(data, groups), None, None, 0.0)
        between, mean = torch.var_mean(means.view(groups, -1), 0, correction=0)
        variance = variances.view(groups, -1).mean(0).add_(between)
        inverse_std = (variance + eps).rsqrt_()
        ctx.save_for_backward(data, gamma, mean, inverse_std)
        ctx.mark_non_differentiable(mean, inverse_std)
        ctx.eps, ctx.groups = eps, groups
        return torch.native_batch_norm(data, gamma, beta, mean, variance, False, 0.0, eps)[0], mean, inverse_std

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, *_: Tensor) -> Any:
        (data, gamma, mean, inverse_std), groups = ctx.saved_tensors, ctx.groups
        native = torch.ops.aten.native_batch_norm_backward.default
        if torch.is_grad_enabled():  # for a gradient of this gradient
            return *native(gradient, data, gamma, None, None, mean, inverse_std, True, ctx.eps, [True] * 3), None, None
        wide = _side_by_side(gradient, groups), _side_by_side(data, groups)
        statistics = mean.repeat(groups), inverse_std.repeat(groups)
        sums = native(*wide, None, None, None, *statistics, True, ctx.eps, [False, True, True])[1:]
        for_gamma, for_beta = (each.view(groups, -1).sum(0) for each in sums)
        # The gradient of data is scale * gradient, less a linear function of data.
        scale = gamma * inverse_std
        share = scale * (-len(gamma) / data.numel())
        one = torch.ones_like(mean)
        slope, shift = for_gamma * share * inverse_std, for_beta * share
        rest = torch.native_batch_norm(data, slope, shift, mean, one, False, 0, 0)[0]
        return rest.addcmul_(gradient, scale.view(-1, *[1] * (data.dim() - 2))), for_gamma, for_beta, None, None


def normalize(data: Tensor, gamma: Tensor, beta: Tensor, eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the output, the mean and the inverse standard deviation. Channels are the second axis."""
    channels = data.shape[1]
    plain = data.dtype is torch.float32 and data.is_cpu and not torch.compiler.is_compiling()
    if plain and data.stride(1) == 1 and data.numel() > _LONGEST_SUM * channels > 0:
        return _InGroups.apply(data, gamma, beta, eps, _groups(data.numel() // channels, channels))  # type: ignore[no-any-return, no-untyped-call]
    return torch.native_batch_norm(data, gamma, beta, None, None, True, 0.0, eps)
