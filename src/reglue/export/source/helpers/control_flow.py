"""Loops and branches. A step returns its outputs, and then the new states."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor


def for_each(
    step: Callable[..., Sequence[Tensor]], sequences: Sequence[Tensor], states: Sequence[Tensor]
) -> list[Tensor]:
    """Call `step` on each row of the sequences and the states. Return its outputs stacked, then the last states."""
    outputs = []
    for rows in zip(*(each.unbind() for each in sequences), strict=True):
        results = step(*rows, *states)
        outputs.append(results[: len(results) - len(states)])
        states = results[len(results) - len(states) :]
    return [*(torch.stack(column) for column in zip(*outputs, strict=True)), *states]


def repeat_while(
    condition: Callable[..., Tensor], step: Callable[..., Sequence[Tensor]], states: Sequence[Tensor], limit: int
) -> list[Tensor]:
    """Call `step` while `condition` holds. Return its outputs, stacked and padded to `limit`, then the last states."""
    outputs: list[list[Tensor]] = []
    for _ in range(limit):
        holds = condition(*states).reshape(()) != 0
        # An exported program cannot stop early, and the first step gives the shapes. Such steps have no effect.
        if outputs and not torch.compiler.is_exporting() and not torch.jit.is_tracing() and not holds:
            break
        results = step(*states)
        count = len(results) - len(states)
        outputs.append([torch.where(holds, each, torch.zeros_like(each)) for each in results[:count]])
        states = [torch.where(holds, new, old) for new, old in zip(results[count:], states, strict=True)]
    outputs += [[torch.zeros_like(each) for each in outputs[0]]] * (limit - len(outputs))
    return [*(torch.stack(column) for column in zip(*outputs, strict=True)), *states]


def choose(
    condition: Tensor, then: Callable[[], Sequence[Tensor]], otherwise: Callable[[], Sequence[Tensor]]
) -> Sequence[Tensor]:
    """Run one of two branches. An exported program runs both, and keeps the results of one."""
    if torch.compiler.is_exporting() or torch.jit.is_tracing():
        return [torch.where(condition.reshape(()) != 0, a, b) for a, b in zip(then(), otherwise(), strict=True)]
    return then() if condition else otherwise()
