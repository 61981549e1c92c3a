"""Where each gate's weights lie in the one parameter vector of the ``RNN`` operator."""

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple

from mxnet._checks import require

GATES = {"rnn_relu": ("",), "rnn_tanh": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}


class Layout(NamedTuple):
    mode: str
    hidden: int
    layers: int
    bidirectional: bool

    def shapes(self, features: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Name and shape of each piece, in order: all the weights, then all the biases."""
        directions = "lr" if self.bidirectional else "l"
        order = product(("weight", "bias"), range(self.layers), directions, ("i2h", "h2h"), GATES[self.mode])
        for kind, layer, direction, source, gate in order:
            width = self.hidden if source == "h2h" else self.hidden * len(directions) if layer else features
            shape = (self.hidden, width) if kind == "weight" else (self.hidden,)
            yield f"{direction}{layer}_{source}{gate}_{kind}", shape

    def size(self, features: int) -> int:
        return sum(prod(shape) for _, shape in self.shapes(features))

    def views(self, vector: Any) -> dict[str, Any]:
        """Cut ``vector`` into its pieces, which share its memory."""
        features, left = divmod(vector.size - self.size(0), self.size(1) - self.size(0))
        require(features > 0 and not left, f"{vector.size} parameters do not fit a fused RNN with {self._asdict()}.")
        pieces, start = {}, 0
        for name, shape in self.shapes(features):
            pieces[name] = vector[start : start + prod(shape)].reshape(shape)
            start += prod(shape)
        return pieces
