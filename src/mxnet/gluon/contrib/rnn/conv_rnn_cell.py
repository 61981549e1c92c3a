"""Recurrent cells whose projections are convolutions, so that their states are feature maps.

``input_shape`` is that of one sample at one step. ``h2h_kernel`` must be odd, so that the states keep their size.
"""

from types import ModuleType
from typing import Any

from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon.nn._windows import Sizes, check_layout, per_axis
from mxnet.gluon.rnn._base import StateInfo
from mxnet.gluon.rnn._gated import GatedCell, gru_step, lstm_step
from mxnet.initializer._base import InitializerLike
from reglue.core.checks import require
from reglue.ops.windows import Window, join_shape, split_shape

__all__ = [
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
]

_LAYOUTS = {1: "NCW", 2: "NCHW", 3: "NCDHW"}


class _ConvCell(GatedCell):
    _rank: int
    _gates: int
    _state_count = 1

    def __init__(
        self,
        input_shape: tuple[int, ...],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        rank, layout = self._rank, check_layout(conv_layout or _LAYOUTS[self._rank], self._rank)
        self._hidden_channels, self._conv_layout, self._activation = hidden_channels, layout, activation
        self._channel_axis = layout.index("C")
        i2h = Window.of(
            per_axis("i2h_kernel", i2h_kernel, rank),
            (),
            per_axis("i2h_dilate", i2h_dilate, rank),
            per_axis("i2h_pad", i2h_pad, rank),
        )
        h2h = Window.of(per_axis("h2h_kernel", h2h_kernel, rank), (), per_axis("h2h_dilate", h2h_dilate, rank))
        require(all(size % 2 for size in h2h.kernel), f"h2h_kernel must be odd, but it is {h2h_kernel}.")
        self._windows = {"i2h": i2h, "h2h": h2h._replace(pad=tuple(reach // 2 for reach in h2h.reach))}
        _, self._in_channels, sizes = split_shape((0, *per_axis("input_shape", input_shape, rank + 1)), layout)
        # A size of 0 stays unknown.
        kept = [size and size + 2 * pad - reach + 1 for size, pad, reach in zip(sizes, i2h.pad, i2h.reach)]
        self._state_shape = join_shape(0, hidden_channels, tuple(kept), layout)[1:]
        width = self._gates * hidden_channels
        self._declare(
            i2h_weight=(join_shape(width, self._in_channels, i2h.kernel, layout), i2h_weight_initializer),
            h2h_weight=(join_shape(width, hidden_channels, h2h.kernel, layout), h2h_weight_initializer),
            i2h_bias=((width,), i2h_bias_initializer),
            h2h_bias=((width,), h2h_bias_initializer),
        )

    def state_info(self, batch_size: int = 0) -> StateInfo:
        shape = (batch_size, *self._state_shape)
        return [{"shape": shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _project_gates(self, F: ModuleType, source: str, gates: int, data: Any, weight: Any, bias: Any) -> Any:
        settings = {"num_filter": gates * self._hidden_channels, "layout": self._conv_layout}
        return F.Convolution(data, weight, bias, name=self._at(source), **self._windows[source]._asdict(), **settings)

    def __repr__(self) -> str:
        mapping = f"{self._in_channels or None} -> {self._gates * self._hidden_channels}"
        return f"{type(self).__name__}({mapping}, {self._activation}, {self._conv_layout})"


class _ConvRNNCell(_ConvCell):
    _gates = 1

    def _alias(self) -> str:
        return "conv_rnn"

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        hidden = self._checked_states(states, 1)[0]
        total = self._sum_of_projections(F, 1, inputs, hidden, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        hidden = self._get_activation(F, total, self._activation, name=self._at("out"))
        return hidden, [hidden]


class _ConvLSTMCell(_ConvCell):
    _gates, _state_count = 4, 2

    def _alias(self) -> str:
        return "conv_lstm"

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        hidden, memory = self._checked_states(states, 2)[:2]
        gates = self._sum_of_projections(F, 4, inputs, hidden, i2h_weight, h2h_weight, i2h_bias, h2h_bias)
        hidden, memory = lstm_step(
            self, F, gates, memory, (self._activation, "sigmoid"), "out", axis=self._channel_axis
        )
        return hidden, [hidden, memory]


class _ConvGRUCell(_ConvCell):
    _gates = 3

    def _alias(self) -> str:
        return "conv_gru"

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        hidden = self._checked_states(states, 1)[0]
        projections = (
            self._project_gates(F, "i2h", 3, inputs, i2h_weight, i2h_bias),
            self._project_gates(F, "h2h", 3, hidden, h2h_weight, h2h_bias),
        )
        hidden = gru_step(self, F, *projections, hidden, self._activation, axis=self._channel_axis)
        return hidden, [hidden]


class Conv1DRNNCell(_ConvRNNCell):
    """A convolutional ``RNNCell`` whose steps are sequences."""

    _rank = 1


class Conv2DRNNCell(_ConvRNNCell):
    """A convolutional ``RNNCell`` whose steps are images."""

    _rank = 2


class Conv3DRNNCell(_ConvRNNCell):
    """A convolutional ``RNNCell`` whose steps are volumes."""

    _rank = 3


class Conv1DLSTMCell(_ConvLSTMCell):
    """A convolutional ``LSTMCell`` whose steps are sequences."""

    _rank = 1


class Conv2DLSTMCell(_ConvLSTMCell):
    """A convolutional ``LSTMCell`` whose steps are images."""

    _rank = 2


class Conv3DLSTMCell(_ConvLSTMCell):
    """A convolutional ``LSTMCell`` whose steps are volumes."""

    _rank = 3


class Conv1DGRUCell(_ConvGRUCell):
    """A convolutional ``GRUCell`` whose steps are sequences."""

    _rank = 1


class Conv2DGRUCell(_ConvGRUCell):
    """A convolutional ``GRUCell`` whose steps are images."""

    _rank = 2


class Conv3DGRUCell(_ConvGRUCell):
    """A convolutional ``GRUCell`` whose steps are volumes."""

    _rank = 3
