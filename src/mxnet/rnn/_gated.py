"""The plain, LSTM and GRU cells. Each recurrence is written once, for dense and convolutional cells alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import symbol as sym
from mxnet.initializer import LSTMBias
from mxnet.ndarray._fused_rnn import GATES
from mxnet.rnn._base import BaseRNNCell, RNNParams
from reglue.core.checks import require

if TYPE_CHECKING:
    from mxnet.initializer import Initializer
    from mxnet.symbol.symbol import Symbol


def _leaky(data: Any, name: str | None = None) -> Any:
    return sym.LeakyReLU(data, act_type="leaky", slope=0.2, name=name)


class _Gated(BaseRNNCell):
    """Projects the input and the state, and combines the two by the recurrence that ``_mode`` names."""

    _mode = "rnn_tanh"
    _layout = "NC"

    def __init__(
        self,
        num_hidden: int,
        activation: str | Callable[..., Symbol],
        prefix: str,
        params: RNNParams | None,
        **inits: Any,
    ) -> None:
        super().__init__(prefix, params)
        self._num_hidden, self._activation = num_hidden, activation
        self._state_shape: tuple[int, ...] = (0, num_hidden)
        names = "i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias"
        self._iW, self._iB, self._hW, self._hB = (self.params.get(name, init=inits.get(name)) for name in names)

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATES[self._mode]

    @property
    def state_info(self) -> list[Any]:
        """The shape and the layout of each state."""
        return [{"shape": self._state_shape, "__layout__": self._layout} for _ in range(1 + (self._mode == "lstm"))]

    def _project_gates(self, inputs: Any, states: Any, name: str) -> tuple[Any, Any]:
        width = self._num_hidden * len(self._gate_names)
        name += "_" * (self._mode == "gru")
        return (
            sym.FullyConnected(inputs, self._iW, self._iB, width, name=f"{name}i2h"),
            sym.FullyConnected(states[0], self._hW, self._hB, width, name=f"{name}h2h"),
        )

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return the output and the new states for one step."""
        self._counter += 1
        name = f"{self._prefix}t{self._counter}_"
        from_input, from_state = self._project_gates(inputs, states, name)
        if self._mode == "lstm":
            new = self._lstm(from_input + from_state, states[1], name)
        elif self._mode == "gru":
            new = [self._gru(from_input, from_state, states[0], name)]
        else:
            new = [self._squash(from_input + from_state, f"{name}out")]
        return new[0], new

    def _squash(self, data: Any, name: str | None = None) -> Any:
        return self._get_activation(data, self._activation, name=name)

    def _split(self, data: Any, name: str) -> Any:
        return sym.SliceChannel(data, len(self._gate_names), self._layout.find("C"), name=name)

    def _lstm(self, total: Any, memory: Any, name: str) -> list[Any]:
        parts = dict(zip("ifco", self._split(total, f"{name}slice")))
        admit, keep, show = (sym.Activation(parts[gate], "sigmoid", name=name + gate) for gate in "ifo")
        memory = sym.elemwise_add(keep * memory, admit * self._squash(parts["c"], f"{name}c"), name=f"{name}state")
        return [sym.elemwise_mul(show, self._squash(memory), name=f"{name}out"), memory]

    def _gru(self, from_input: Any, from_state: Any, previous: Any, name: str) -> Any:
        x, h = self._split(from_input, f"{name}_i2h_slice"), self._split(from_state, f"{name}_h2h_slice")
        recall, keep = (
            sym.Activation(x[i] + h[i], "sigmoid", name=f"{name}_{gate}_act") for i, gate in enumerate("rz")
        )
        candidate = self._squash(x[2] + recall * h[2], f"{name}_h_act")
        return sym.elemwise_add((1.0 - keep) * candidate, keep * previous, name=f"{name}out")


class RNNCell(_Gated):
    """The new state is ``activation`` of a linear function of the input and the old state."""

    def __init__(
        self,
        num_hidden: int,
        activation: str | Callable[..., Symbol] = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(num_hidden, activation, prefix, params)


class LSTMCell(_Gated):
    """Long short-term memory. The bias of the forget gate starts at ``forget_bias``."""

    _mode = "lstm"

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(num_hidden, "tanh", prefix, params, i2h_bias=LSTMBias(forget_bias))


class GRUCell(_Gated):
    """A gated recurrent unit, which applies its reset gate after the state's projection."""

    _mode = "gru"

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(num_hidden, "tanh", prefix, params)


class BaseConvRNNCell(_Gated):
    """The base of cells whose input and state are images, and whose projections are convolutions."""

    _default_prefix = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Initializer | str | None = None,
        h2h_weight_initializer: Initializer | str | None = None,
        i2h_bias_initializer: Initializer | str = "zeros",
        h2h_bias_initializer: Initializer | str = "zeros",
        activation: str | Callable[..., Symbol] = _leaky,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        require(all(size % 2 for size in h2h_kernel), f"The sizes of h2h_kernel must be odd, but it is {h2h_kernel}.")
        super().__init__(
            num_hidden,
            activation,
            self._default_prefix if prefix is None else prefix,
            params,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )
        self._layout = conv_layout
        same_size = tuple(size // 2 * dilation for size, dilation in zip(h2h_kernel, h2h_dilate))
        self._i2h: dict[str, Any] = {
            "kernel": i2h_kernel,
            "stride": i2h_stride,
            "pad": i2h_pad,
            "dilate": i2h_dilate,
            "layout": conv_layout,
        }
        self._h2h: dict[str, Any] = {
            "kernel": h2h_kernel,
            "pad": same_size,
            "dilate": h2h_dilate,
            "layout": conv_layout,
        }
        probe = sym.Convolution(sym.var("data", shape=(1, *input_shape[1:])), num_filter=num_hidden, **self._i2h)
        self._state_shape = (0, *probe.infer_shape()[1][0][1:])

    def _conv_forward(self, inputs: Any, states: Any, name: str) -> tuple[Any, Any]:
        width = self._num_hidden * len(self._gate_names)
        return (
            sym.Convolution(inputs, self._iW, self._iB, num_filter=width, name=f"{name}i2h", **self._i2h),
            sym.Convolution(states[0], self._hW, self._hB, num_filter=width, name=f"{name}h2h", **self._h2h),
        )

    _project_gates = _conv_forward


class ConvRNNCell(BaseConvRNNCell):
    """``RNNCell`` with convolutions."""

    _default_prefix = "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell):
    """``LSTMCell`` with convolutions."""

    _mode, _default_prefix = "lstm", "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell):
    """``GRUCell`` with convolutions."""

    _mode, _default_prefix = "gru", "ConvGRU_"
