"""Steps that stay off torch's tape, whose engine costs more than the arithmetic of a small model.

A model and its loss are often a plain chain of steps, which backward can walk by itself. Any other use of a link puts
it on the tape, with the links before it, as if it had been there from the start.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import torch
from torch import Tensor

from reglue.core.torch_modes import outside_torch_modes
from reglue.core.torch_private import without_gradients
from reglue.ops.gradients import with_gradient

if TYPE_CHECKING:
    from reglue.array.tape import Leaf, Sink


class Maker(Protocol):
    """What ran a link."""

    step: Any  # a reglue.compile.steps.Step with one head
    misses: int  # its links that went to the tape after all, since backward last walked one
    ones: Tensor | None  # the gradient of its head, when backward starts there. Nothing writes to it.


def _with_freed_history(value: Tensor) -> Tensor:
    """Return ``value`` as torch would have left it after a backward pass."""
    source = value.new_ones((), requires_grad=True)
    square = source * source
    torch.autograd.grad(square, source)
    return with_gradient(value, [square], torch.sum)


class Link:
    __slots__ = "_inputs", "_kept", "_leaves", "_maker", "_position", "before", "result", "tensor"

    def __init__(
        self,
        maker: Maker,
        inputs: list[Tensor],
        results: list[Tensor],
        leaves: Sequence[tuple[int, "Leaf"]],
        before: "Link | None",
        position: int,
    ) -> None:
        """``leaves`` are the variables among the inputs, by position. ``before`` made the input at ``position``."""
        self._maker, self._leaves, self.before, self._position = maker, leaves, before, position
        self._inputs: list[Tensor] | None = inputs  # None once backward has freed it, or the tape has taken over
        self.result, *self._kept = results
        self.tensor: Tensor | None = None  # its place on the tape, once it has one

    def chain(self) -> list["Link"] | None:
        """Return this link and those before it, or None if one of them is freed or on the tape."""
        links: list[Link] = []
        link: Link | None = self
        while link is not None:
            if link._inputs is None:
                return None
            links.append(link)
            link = link.before
        return links

    def on_tape(self) -> Tensor:
        """Return its tensor on the tape."""
        waiting: list[tuple[Link, list[Tensor]]] = []
        link: Link | None = self
        while link is not None and link.tensor is None:
            if link._inputs is None:
                link.tensor = outside_torch_modes(_with_freed_history, link.result)
                break
            waiting.append((link, link._inputs))
            link = link.before
        for link, inputs in reversed(waiting):
            if link.before is not None and link.before.tensor is not None:
                inputs[link._position] = link.before.tensor
            link.tensor = outside_torch_modes(link._maker.step.record, inputs, [link.result.detach(), *link._kept])
            link._inputs, link._kept, link.before = None, [], None
            link._maker.misses += 1
        assert self.tensor is not None
        return self.tensor

    def _pull(self, gradient: Tensor | None, retains: bool, totals: dict["Sink", Tensor | None]) -> Tensor | None:
        """Add the variables' gradients to ``totals``, and return that of the link before."""
        inputs, kept = self._inputs or [], list(self._kept) if retains else self._kept
        if not retains:
            self._inputs = self.before = None  # an output that is kept must not hold those before it
        self._maker.misses = 0
        found = [None] * len(inputs) if gradient is None else self._maker.step.backward(inputs, kept, (gradient,))
        for position, leaf in self._leaves:
            part, total = found[position], totals.get(leaf.sink)
            totals[leaf.sink] = part if total is None else total if part is None else total + part
        return found[self._position]


def _walk(chain: Sequence[Link], gradient: Tensor | None, retains: bool) -> None:
    totals: dict[Sink, Tensor | None] = {}
    for link in chain:
        gradient = link._pull(gradient, retains, totals)
    for sink, total in totals.items():
        sink((total,))


def run_backward(chain: Sequence[Link], retains: bool) -> None:
    """Do as torch's engine would: run each step's backward, and then give each variable the sum of what reached it."""
    maker = chain[0]._maker
    if maker.ones is None:
        maker.ones = torch.ones_like(chain[0].result)
    without_gradients(_walk, chain, maker.ones, retains)
