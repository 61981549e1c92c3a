"""Padded sequences, recurrence and attention."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor


def softmax_within(x: Tensor, lengths: Tensor, dim: int) -> Tensor:
    """Softmax over the first `lengths` entries along `dim`. The others are 0."""
    rows = x.movedim(dim, -1)
    beyond = torch.arange(rows.shape[-1], device=x.device) >= lengths.long().reshape(*rows.shape[:-1], 1)
    return rows.masked_fill(beyond, torch.finfo(x.dtype).min).softmax(-1).masked_fill(beyond, 0).movedim(-1, dim)


def mask_sequences(x: Tensor, lengths: Tensor, value: float = 0, axis: int = 0) -> Tensor:
    """Set the steps beyond each sequence's length to `value`. `axis` is time, and the other of 0 and 1 the batch."""
    beyond = torch.arange(x.shape[axis], device=x.device)[:, None] >= lengths.long()
    return torch.where(beyond.transpose(0, axis)[(...,) + (None,) * (x.dim() - 2)], x.new_tensor(value), x)


def last_steps(x: Tensor, lengths: Tensor, axis: int = 0) -> Tensor:
    """Take the last step of each sequence."""
    return x.transpose(0, axis)[(lengths.long() - 1).clamp(min=0), torch.arange(lengths.shape[0], device=x.device)]


def reverse_sequences(x: Tensor, lengths: Tensor, axis: int = 0) -> Tensor:
    """Reverse each sequence, and leave its padding where it is."""
    steps, lengths = torch.arange(x.shape[axis], device=x.device)[:, None], lengths.long()
    sources = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return x.transpose(0, axis)[sources, torch.arange(lengths.shape[0], device=x.device)].transpose(0, axis)


def cell_step(
    mode: str, x: Tensor, states: Sequence[Tensor], weights: Sequence[Tensor], clip: tuple[float, float] | None
) -> list[Tensor]:
    """One step of a recurrent cell, whose weights are in torch's order. The first state is also the output."""
    new, old = F.linear(x, weights[0], weights[2]), F.linear(states[0], weights[1], weights[3])
    if mode == "lstm":
        enter, stay, candidate, leave = (new + old).chunk(4, 1)
        memory = stay.sigmoid() * states[1] + enter.sigmoid() * candidate.tanh()
        memory = memory.clamp(*clip) if clip else memory
        output = leave.sigmoid() * memory.tanh()
        return [F.linear(output, weights[4]) if len(weights) > 4 else output, memory]
    if mode == "gru":
        reset, update, _ = (new + old).sigmoid().chunk(3, 1)
        return [(1 - update) * (new.chunk(3, 1)[2] + reset * old.chunk(3, 1)[2]).tanh() + update * states[0]]
    return [(new + old).relu() if mode == "rnn_relu" else (new + old).tanh()]


def run_steps(
    mode: str,
    x: Tensor,
    states: Sequence[Tensor],
    cells: Sequence[Sequence[Tensor]],
    lengths: Tensor | None = None,
    clip: tuple[float, float] | None = None,
    bidirectional: bool = False,
    dropout: float = 0,
) -> list[Tensor]:
    """Run recurrent layers step by step. Beyond its length, a sequence outputs 0 and keeps its states."""
    finals, ways = [], 1 + bidirectional
    for first in range(0, len(cells), ways):
        x, directions = F.dropout(x, dropout if first else 0), []
        for cell, order in zip(range(first, first + ways), (1, -1), strict=False):
            state, outputs = [each[cell] for each in states], []
            for step in range(x.shape[0])[::order]:
                new = cell_step(mode, x[step], state, cells[cell], clip)
                live = (
                    torch.ones_like(x[0, :, :1], dtype=torch.bool)
                    if lengths is None
                    else step < lengths.long()[:, None]
                )
                state = [torch.where(live, a, b) for a, b in zip(new, state, strict=True)]
                outputs.append(new[0].masked_fill(~live, 0))
            directions.append(torch.stack(outputs[::order]))
            finals.append(state)
        x = torch.cat(directions, 2)
    return [x, *(torch.stack(each) for each in zip(*finals, strict=True))]


def split_heads(x: Tensor, heads: int, parts: int) -> tuple[Tensor, ...]:
    """Split (length, batch, heads * parts * size) into `parts` arrays of (batch * heads, length, size)."""
    return x.reshape(x.shape[0], x.shape[1] * heads, parts, -1).transpose(0, 1).unbind(2)


def join_heads(x: Tensor, heads: int) -> Tensor:
    """Turn (batch * heads, length, size) into (length, batch, heads * size)."""
    return x.transpose(0, 1).reshape(x.shape[1], -1, heads * x.shape[2])
