"""Whole layers as one ``RNN`` operator."""

from collections.abc import Mapping
from typing import Any

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet.initializer import FusedRNN
from mxnet.ndarray._fused_rnn import GateLayout
from mxnet.rnn._base import BaseRNNCell, RNNParams, in_form
from mxnet.rnn._composite import BidirectionalCell, DropoutCell, SequentialRNNCell
from mxnet.rnn._gated import GRUCell, LSTMCell, RNNCell
from reglue.core.checks import one_of


class FusedRNNCell(BaseRNNCell):
    """Layers that keep all their weights in one vector. They unroll, but take no single steps."""

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden, self._layout = num_hidden, GateLayout(mode, num_hidden, num_layers, bidirectional)
        self._dropout, self._get_next_state = dropout, get_next_state
        self._parameter = self.params.get(
            "parameters", init=FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        )

    @property
    def state_info(self) -> list[Any]:
        """The shape and the layout of each state, which covers all layers and directions."""
        mode, hidden, layers, bidirectional = self._layout
        shape = layers * (1 + bidirectional), 0, hidden
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(1 + (mode == "lstm"))]

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Return ``args`` with the vector cut into one array for each layer, direction and gate."""
        arrays = dict(args)
        pieces = self._layout.views(arrays.pop(self._parameter.name))
        return arrays | {self._prefix + name: piece.copy() for name, piece in pieces.items()}

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Undo ``unpack_weights``."""
        arrays = dict(args)
        pieces = [arrays.pop(self._prefix + name).reshape(-1) for name in self._layout.names()]
        return arrays | {self._parameter.name: nd.concat(*pieces, dim=0)}

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        one_of("layout", layout, ("NTC", "TNC"))

        def turned(sequence: Any) -> Any:
            return sym.swapaxes(sequence, 0, 1) if layout == "NTC" else sequence

        mode, hidden, layers, bidirectional = self._layout
        node = sym.RNN(  # type: ignore[misc]
            turned(in_form(inputs, length, layout, True)),
            self._parameter,
            *states,
            state_size=hidden,
            num_layers=layers,
            bidirectional=bidirectional,
            p=self._dropout,
            state_outputs=self._get_next_state,
            mode=mode,
            name=f"{self._prefix}rnn",
        )
        outputs, *last = node
        if last:
            last[0]._set_attr(__layout__="LNC")
        return in_form(turned(outputs), length, layout, merge), last

    def unfuse(self) -> SequentialRNNCell:
        """Return the same layers as plain cells, whose ``pack_weights`` takes this one's unpacked weights."""
        mode, hidden, layers, bidirectional = self._layout

        def cell(name: str) -> Any:
            if mode.startswith("rnn_"):
                return RNNCell(hidden, mode.removeprefix("rnn_"), self._prefix + name)
            return (LSTMCell if mode == "lstm" else GRUCell)(hidden, self._prefix + name)

        stack = SequentialRNNCell()
        for i in range(layers):
            if i and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{i - 1}_"))
            onward = cell(f"l{i}_")
            stack.add(
                BidirectionalCell(onward, cell(f"r{i}_"), None, f"{self._prefix}bi_l{i}_") if bidirectional else onward
            )
        return stack
