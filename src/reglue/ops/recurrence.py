"""One layer of a GRU or a plain RNN on a CPU, where torch has no fused kernel for them.

All that does not depend on the step before is done for the whole sequence at once, in backward too.
"""

import functools
from typing import Any

import torch
from torch import Tensor

from reglue.ops.gradients import gradients_on_tape
from reglue.ops.multiplying import LARGE, multiply

_BY_TORCH: dict[str, Any] = {"gru": torch.gru, "rnn_relu": torch.rnn_relu, "rnn_tanh": torch.rnn_tanh}


def _product(a: Tensor, b: Tensor) -> Tensor:
    return multiply(a, b) if a.numel() * b.shape[1] >= LARGE else a @ b


def _gru(gates: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    """``gates`` come in as the input's share, and end as their values. Also returns the state's share."""
    size, turned = state.shape[1], weight.t().contiguous()
    shares, outputs = torch.empty_like(gates), gates.new_empty(len(gates), *state.shape)
    parts = (
        gates[..., : 2 * size],
        *gates.chunk(3, 2),
        shares,
        shares[..., : 2 * size],
        shares[..., 2 * size :],
        outputs,
    )
    for both, reset, keep, new, share, for_both, for_new, output in zip(*parts):
        torch.addmm(bias, state, turned, out=share)
        both.add_(for_both).sigmoid_()
        state = torch.lerp(new.addcmul_(reset, for_new).tanh_(), state, keep, out=output)
    return [outputs, gates, shares]


def _gru_backward(
    totals: Tensor, before: Tensor, weight: Tensor, gates: Tensor, shares: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the gradients of the input's share and of the state's. Each step adds to the total of the one before."""
    reset, keep, new = gates.chunk(3, 2)
    for_new = torch.ops.aten.tanh_backward(1 - keep, new)
    for_reset = torch.ops.aten.sigmoid_backward(for_new * shares.chunk(3, 2)[2], reset)
    found = torch.stack([for_reset, torch.ops.aten.sigmoid_backward(before - new, keep), for_new * reset], 2)
    steps = zip(totals[:-1], totals[1:], totals[1:, :, None], keep, found, found.flatten(2))
    for earlier, total, spread, kept, factors, gradient in reversed(list(steps)):
        factors.mul_(spread)
        earlier.addcmul_(total, kept).addmm_(gradient, weight)
    return torch.cat([found[:, :, :2].flatten(2), for_new.mul_(totals[1:])], 2), found.flatten(2)


def _plain(relu: bool, sums: Tensor, state: Tensor, weight: Tensor, bias: Tensor) -> list[Tensor]:
    activate, turned = torch.relu_ if relu else torch.tanh_, weight.t().contiguous()
    for each in sums.add_(bias):
        state = activate(each.addmm_(state, turned))
    return [sums]


def _plain_backward(relu: bool, totals: Tensor, outputs: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    slopes = outputs.sign() if relu else 1 - outputs * outputs
    for earlier, total, slope in reversed(list(zip(totals[:-1], totals[1:], slopes))):
        earlier.addmm_(total.mul_(slope), weight)
    return totals[1:], totals[1:]


def _by_torch(mode: str, data: Tensor, state: Tensor, *weights: Tensor) -> list[Tensor]:
    return [_BY_TORCH[mode](data, state[None], weights, True, 1, 0.0, True, False, False)[0]]


class _RecurrentLayer(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, mode: str, *inputs: Tensor) -> Tensor:
        data, state, from_input, from_state, input_bias, state_bias = inputs
        shares = _product(data.flatten(0, 1), from_input.t()).add_(input_bias).unflatten(0, data.shape[:2])
        run = _gru if mode == "gru" else functools.partial(_plain, mode == "rnn_relu")
        outputs, *kept = run(shares, state, from_state, state_bias)
        ctx.mode, outputs = mode, outputs.detach()
        ctx.save_for_backward(*inputs, outputs, *kept)
        return outputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        saved = ctx.saved_tensors
        if torch.is_grad_enabled():
            return None, *gradients_on_tape(functools.partial(_by_torch, ctx.mode), saved[:6], [gradient])
        data, state, from_input, from_state, _, _, outputs, *kept = saved
        before = torch.cat([state[None], outputs[:-1]])
        totals = torch.cat([torch.zeros_like(state)[None], gradient])  # of the first state, and of each output
        if ctx.mode == "gru":
            found = _gru_backward(totals, before, from_state, *kept)
        else:
            found = _plain_backward(ctx.mode == "rnn_relu", totals, outputs, from_state)
        by_input, by_state = (each.flatten(0, 1) for each in found)
        for_data = _product(by_input, from_input).view(data.shape) if ctx.needs_input_grad[1] else None
        weights = _product(by_input.t(), data.flatten(0, 1)), _product(by_state.t(), before.flatten(0, 1))
        return None, for_data, totals[0], *weights, by_input.sum(0), by_state.sum(0)


def run_layers(mode: str, data: Tensor, states: Tensor, weights: list[Tensor], directions: int) -> list[Tensor]:
    """Return the outputs and the last states. ``weights`` has torch's four for each layer and direction."""
    last = []
    for first in range(0, len(states), directions):
        outputs = []
        for cell in range(first, first + directions):
            backwards = cell > first
            inputs = data.flip(0) if backwards else data, states[cell], *weights[4 * cell : 4 * cell + 4]
            output = _RecurrentLayer.apply(mode, *inputs)  # type: ignore[no-untyped-call]
            last.append(output[-1])
            outputs.append(output.flip(0) if backwards else output)
        data = outputs[0] if directions == 1 else torch.cat(outputs, 2)
    return [data, torch.stack(last)]
