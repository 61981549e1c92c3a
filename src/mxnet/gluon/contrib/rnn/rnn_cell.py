"""Variational dropout, the projected LSTM, and unrolling for any number of steps."""

from types import ModuleType
from typing import Any

from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon.rnn import BidirectionalCell, ModifierCell, RecurrentCell
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn._base import StateInfo
from mxnet.gluon.rnn._gated import GatedCell, lstm_step
from mxnet.initializer._base import InitializerLike
from reglue.core.checks import require

__all__ = ["LSTMPCell", "VariationalDropoutCell"]


class VariationalDropoutCell(ModifierCell):
    """Dropout that keeps its masks for a whole sequence. Of the states, only the first is masked.

    When you take the steps yourself, call ``reset`` between sequences.
    """

    _compiles_alone = False

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        require(
            not (drop_states and isinstance(base_cell, BidirectionalCell)),
            "For drop_states, wrap the cells inside a BidirectionalCell.",
        )
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states, self.drop_outputs = drop_inputs, drop_states, drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def _dropped(self, F: ModuleType, which: str, values: Any) -> Any:
        rate, mask = getattr(self, which), f"{which}_mask"
        if rate and getattr(self, mask) is None:
            setattr(self, mask, F.Dropout(F.ones_like(values), p=rate))
        return values * getattr(self, mask) if rate else values

    def hybrid_forward(self, F: ModuleType, inputs: Any, states: Any) -> Any:
        states = sequences.as_list(states)
        states[:1] = [self._dropped(F, "drop_states", state) for state in states[:1]]
        output, states = self.base_cell(self._dropped(F, "drop_inputs", inputs), states)
        return self._dropped(F, "drop_outputs", output), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> Any:
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        self.reset()
        axis = sequences.time_axis(layout)
        inputs = _dropped_along(sequences.merged(inputs, axis), self.drop_inputs, axis)
        states = self._first_states(begin_state, inputs, layout)
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, True, valid_length)
        return sequences.arranged(_dropped_along(outputs, self.drop_outputs, axis), length, axis, merge_outputs), states

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"


def _dropped_along(sequence: Any, rate: float, axis: int) -> Any:
    return sequences.api_of(sequence).Dropout(sequence, p=rate, axes=(axis,)) if rate else sequence


class LSTMPCell(GatedCell):
    """An ``LSTMCell`` whose output, and so its first state, is projected to ``projection_size``."""

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        h2r_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._hidden_size, self._projection_size, self._input_size = hidden_size, projection_size, input_size
        width = 4 * hidden_size
        self._declare(
            i2h_weight=((width, input_size), i2h_weight_initializer),
            h2h_weight=((width, projection_size), h2h_weight_initializer),
            h2r_weight=((projection_size, hidden_size), h2r_weight_initializer),
            i2h_bias=((width,), i2h_bias_initializer),
            h2h_bias=((width,), h2h_bias_initializer),
        )

    def _alias(self) -> str:
        return "lstmp"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [{"shape": (batch_size, self._projection_size), "__layout__": "NC"}, *super().state_info(batch_size)]

    def hybrid_forward(
        self,
        F: ModuleType,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Any:
        output, memory = self._checked_states(states, 2)[:2]
        gates = self._sum_of_projections(F, 4, inputs, output, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        hidden, memory = lstm_step(self, F, gates, memory, ("tanh", "sigmoid"), "hidden")
        output = F.FullyConnected(
            hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=self._at("out")
        )
        return output, [output, memory]

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} -> {self._projection_size})"


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: Any,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> Any:
    """Run ``cell`` over a sequence in a loop, so that one graph serves any length. Returns outputs and last states.

    The dropouts keep one mask for all steps. Beyond ``valid_length``, outputs are zero and states stand still.
    """
    axis, F = sequences.time_axis(layout), sequences.api_of(inputs)

    def swapped(sequence: Any) -> Any:
        return F.swapaxes(sequence, dim1=0, dim2=axis) if axis else sequence

    def limited_step(step: Any, carried: list[Any]) -> Any:
        *old, remaining = carried
        output, new = cell(step, old)
        return output, [*(F.where(remaining > 0, *pair) for pair in zip(new, old)), remaining - 1]

    steps = _dropped_along(swapped(sequences.merged(inputs, axis)), drop_inputs, 0)
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, steps, begin_state)
    else:
        outputs, (*states, _) = F.contrib.foreach(limited_step, steps, [*sequences.as_list(begin_state), valid_length])
        outputs = sequences.masked(outputs, valid_length, 0)
    return swapped(_dropped_along(outputs, drop_outputs, 0)), states
