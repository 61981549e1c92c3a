"""The cells that have weights."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from mxnet.gluon._describe import mapping
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon.rnn._base import HybridRecurrentCell, StateInfo
from mxnet.initializer._base import InitializerLike


class GatedCell(HybridRecurrentCell):
    """Projects the input ("i2h") and the previous output ("h2h") to the same size."""

    i2h_weight: Parameter
    h2h_weight: Parameter
    i2h_bias: Parameter
    h2h_bias: Parameter
    _hidden_size: int

    def _declare(self, **parameters: tuple[tuple[int, ...], Any]) -> None:
        """Make a parameter of each name, from its shape and initializer."""
        for name, (shape, init) in parameters.items():
            setattr(self, name, self.params.get(name, shape=shape, init=init, allow_deferred_init=True))

    def _declare_gates(self, gates: int, hidden_size: int, input_size: int, *initializers: Any) -> None:
        self._hidden_size, self._input_size = hidden_size, input_size
        width = gates * hidden_size
        shapes = {
            "i2h_weight": (width, input_size),
            "h2h_weight": (width, hidden_size),
            "i2h_bias": (width,),
            "h2h_bias": (width,),
        }
        self._declare(**dict(zip(shapes, zip(shapes.values(), initializers))))

    def _project_gates(self, F: ModuleType, source: str, gates: int, data: Any, weight: Any, bias: Any) -> Any:
        return F.FullyConnected(data, weight, bias, num_hidden=gates * self._hidden_size, name=self._at(source))

    def _sum_of_projections(self, F: ModuleType, gates: int, inputs: Any, hidden: Any, *parameters: Any) -> Any:
        from_input = self._project_gates(F, "i2h", gates, inputs, *parameters[0::2])
        from_state = self._project_gates(F, "h2h", gates, hidden, *parameters[1::2])
        return F.elemwise_add(from_input, from_state, name=self._at("plus0"))

    def _at(self, name: str) -> str:
        """The name of a node in this step."""
        return f"t{self._counter}_{name}"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"}]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({mapping(self.i2h_weight)})"


class RNNCell(GatedCell):
    """One step of the plain recurrence: ``h = activation(W x + b + U h + c)``.

    ``cell(x, [h])`` takes (batch, input_size) and (batch, hidden_size), and returns ``(h, [h])``. ``unroll`` runs a
    sequence, which the layer ``RNN`` does faster.

    Args:
        hidden_size: The size of the state, and so of the output.
        activation: A name that ``nn.Activation`` takes, or a block.
        i2h_weight_initializer: For the weights on the input. None leaves them to ``initialize``.
        h2h_weight_initializer: For the weights on the state.
        i2h_bias_initializer: For the bias that goes with the input.
        h2h_bias_initializer: For the bias that goes with the state.
        input_size: The features of the input, or 0 to take them from the first call.
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> cell = gluon.rnn.RNNCell(8)
        >>> cell.initialize()
        >>> output, states = cell(nd.ones((3, 4)), cell.begin_state(3))
        >>> output.shape, len(states)
        ((3, 8), 1)
    """

    def __init__(
        self,
        hidden_size: int,
        activation: str | Callable[..., Any] = "tanh",
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._activation = activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._declare_gates(1, hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "rnn"

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        hidden = self._checked_states(states, 1)[0]
        total = self._sum_of_projections(F, 1, inputs, hidden, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        hidden = self._get_activation(F, total, self._activation, name=self._at("out"))
        return hidden, [hidden]

    def __repr__(self) -> str:
        return f"{type(self).__name__}({mapping(self.i2h_weight)}, {self._activation})"


def lstm_step(
    cell: GatedCell, F: ModuleType, gates: Any, memory: Any, activations: tuple[Any, Any], name: str, **axis: int
) -> tuple[Any, Any]:
    """From the four gates before their activations, compute the output, which is called ``name``, and the memory."""
    at, (squash, gate) = cell._at, activations
    parts = F.SliceChannel(gates, num_outputs=4, name=at("slice"), **axis)
    input_gate, forget_gate, candidate, output_gate = (
        cell._get_activation(F, part, squash if letter == "c" else gate, name=at(letter))
        for letter, part in zip("ifco", parts)
    )
    kept, added = (
        F.elemwise_mul(forget_gate, memory, name=at("mul0")),
        F.elemwise_mul(input_gate, candidate, name=at("mul1")),
    )
    memory = F.elemwise_add(kept, added, name=at("state"))
    return F.elemwise_mul(
        output_gate, cell._get_activation(F, memory, squash, name=at("activation0")), name=at(name)
    ), memory


def gru_step(
    cell: GatedCell, F: ModuleType, from_input: Any, from_state: Any, hidden: Any, activation: Any, **axis: int
) -> Any:
    """From the two projections, compute the next state."""
    at = cell._at
    x = F.SliceChannel(from_input, num_outputs=3, name=at("i2h_slice"), **axis)
    h = F.SliceChannel(from_state, num_outputs=3, name=at("h2h_slice"), **axis)
    reset = F.Activation(F.elemwise_add(x[0], h[0], name=at("plus0")), act_type="sigmoid", name=at("r_act"))
    update = F.Activation(F.elemwise_add(x[1], h[1], name=at("plus1")), act_type="sigmoid", name=at("z_act"))
    total = F.elemwise_add(x[2], F.elemwise_mul(reset, h[2], name=at("mul0")), name=at("plus2"))
    candidate = cell._get_activation(F, total, activation, name=at("h_act"))
    fresh = F.elemwise_mul(F._internal._rminus_scalar(update, scalar=1, name=at("minus0")), candidate, name=at("mul1"))
    return F.elemwise_add(fresh, F.elemwise_mul(update, hidden, name=at("mul20")), name=at("out"))


class LSTMCell(GatedCell):
    """One step of long short-term memory.

    ``cell(x, [h, c])`` takes (batch, input_size) and two of (batch, hidden_size), and returns ``(h, [h, c])``.
    ``unroll`` runs a sequence, which the layer ``LSTM`` does faster. The weights hold the gates in this order::

        i, f, g, o = split(x @ i2h_weight.T + i2h_bias + h @ h2h_weight.T + h2h_bias)
        c = sigmoid(f) * c + sigmoid(i) * tanh(g)
        h = sigmoid(o) * tanh(c)

    Args:
        hidden_size: The size of the state, and so of the output.
        i2h_weight_initializer: For the weights on the input. None leaves them to ``initialize``.
        h2h_weight_initializer: For the weights on the state.
        i2h_bias_initializer: For the bias that goes with the input.
        h2h_bias_initializer: For the bias that goes with the state.
        input_size: The features of the input, or 0 to take them from the first call.
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.
        activation: What stands for tanh above: a name that ``nn.Activation`` takes, or a block.
        recurrent_activation: What stands for the sigmoid.

    Example:
        >>> cell = gluon.rnn.LSTMCell(8)
        >>> cell.initialize()
        >>> output, (h, c) = cell(nd.ones((3, 4)), cell.begin_state(3))
        >>> output.shape, cell.i2h_weight.shape
        ((3, 8), (32, 4))
    """

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
        activation: str | Callable[..., Any] = "tanh",
        recurrent_activation: str | Callable[..., Any] = "sigmoid",
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._declare_gates(4, hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "lstm"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return super().state_info(batch_size) + super().state_info(batch_size)

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        hidden, memory = self._checked_states(states, 2)[:2]
        gates = self._sum_of_projections(F, 4, inputs, hidden, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        hidden, memory = lstm_step(self, F, gates, memory, (self._activation, self._recurrent_activation), "out")
        return hidden, [hidden, memory]


class GRUCell(GatedCell):
    """One step of a gated recurrent unit.

    ``cell(x, [h])`` takes (batch, input_size) and (batch, hidden_size), and returns ``(h, [h])``. ``unroll`` runs a
    sequence, which the layer ``GRU`` does faster. As in cuDNN, the reset gate applies after the projection::

        xr, xz, xn = split(x @ i2h_weight.T + i2h_bias)
        hr, hz, hn = split(h @ h2h_weight.T + h2h_bias)
        r, z = sigmoid(xr + hr), sigmoid(xz + hz)
        h = (1 - z) * tanh(xn + r * hn) + z * h

    Args:
        hidden_size: The size of the state, and so of the output.
        i2h_weight_initializer: For the weights on the input. None leaves them to ``initialize``.
        h2h_weight_initializer: For the weights on the state.
        i2h_bias_initializer: For the bias that goes with the input.
        h2h_bias_initializer: For the bias that goes with the state.
        input_size: The features of the input, or 0 to take them from the first call.
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> cell = gluon.rnn.GRUCell(8)
        >>> cell.initialize()
        >>> output, states = cell(nd.ones((3, 4)), cell.begin_state(3))
        >>> output.shape, cell.i2h_weight.shape
        ((3, 8), (24, 4))
    """

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        self._declare_gates(3, hidden_size, input_size, *initializers)

    def _alias(self) -> str:
        return "gru"

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        hidden = self._checked_states(states, 1)[0]
        from_input = self._project_gates(F, "i2h", 3, inputs, i2h_weight, i2h_bias)
        from_state = self._project_gates(F, "h2h", 3, hidden, h2h_weight, h2h_bias)
        hidden = gru_step(self, F, from_input, from_state, hidden, "tanh")
        return hidden, [hidden]
