"""Where each gate's weights lie in the one parameter vector of the ``RNN`` operator."""

from collections.abc import Iterator
from math import prod
from typing import Any, NamedTuple

from reglue.core.checks import require
from reglue.ops.families.recurrent import Network

GATES = {"rnn_relu": ("",), "rnn_tanh": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}
KINDS = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight")  # by their places in Network.pieces


def name_of(network: Network, cell: int, place: int, gate: str = "") -> str:
    layer, backwards = divmod(cell, network.directions)
    source, kind = KINDS[place].split("_")
    return f"{'lr'[backwards]}{layer}_{source}{gate}_{kind}"


def cut(network: Network, vector: Any) -> Iterator[tuple[int, int, Any]]:
    """Yield the cell, the place and a view of each piece. The length of ``vector`` tells the size of the input."""
    features, left = divmod(vector.size - network.size(0), network.size(1) - network.size(0))
    require(features > 0 and not left, f"{vector.size} values do not fit a fused RNN with {network._asdict()}.")
    start = 0
    for cell, place, shape in network.pieces(features):
        yield cell, place, vector[start : start + prod(shape)].reshape(shape)
        start += prod(shape)


class GateLayout(NamedTuple):
    """The vector as ``mx.rnn`` sees it, with a piece for each gate."""

    mode: str
    hidden: int
    layers: int
    bidirectional: bool

    @property
    def _network(self) -> Network:
        return Network(self.mode, self.hidden, self.layers, 2 if self.bidirectional else 1, None)

    def names(self) -> list[str]:
        network = self._network
        return [
            name_of(network, cell, place, gate) for cell, place, _ in network.pieces(0) for gate in GATES[self.mode]
        ]

    def views(self, vector: Any) -> dict[str, Any]:
        """Cut ``vector`` into its pieces, which share its memory."""
        wholes = (whole for _, _, whole in cut(self._network, vector))
        gates = (whole[row : row + self.hidden] for whole in wholes for row in range(0, len(whole), self.hidden))
        return dict(zip(self.names(), gates))


Layout = GateLayout  # as pickles of 0.1.0 name it
