"""Recurrent layers that run a whole sequence in one fused operator.

Call one with a sequence to get the outputs, or with a sequence and states to get ``(outputs, last_states)``.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple, Unpack, overload

from mxnet import ndarray
from mxnet._frontend.types import DType
from mxnet.gluon._types import BlockOptions, Data, DataT
from mxnet.gluon.block import HybridBlock
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn import rnn_cell
from mxnet.initializer._base import InitializerLike
from mxnet.ndarray import _fused_rnn
from mxnet.ndarray.ndarray import in_mode
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetValueError
from reglue.ops.families.recurrent import GATES, Network
from reglue.trace.arguments import Arguments

__all__ = ["GRU", "LSTM", "RNN"]


class _DefaultStates(NamedTuple):
    """States that the caller did not give, and does not want back. Their own type keeps the two traces apart."""

    hidden: Any
    memory: Any = None


class _Options(BlockOptions, total=False):
    use_sequence_length: bool


class _RNNLayer(HybridBlock):
    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: tuple[Any, ...],
        dtype: DType,
        projection_size: int | None = None,
        clipping: tuple[Any, Any, bool] = (None, None, False),
        use_sequence_length: bool = False,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(**kwargs)
        one_of("layout", layout, ("TNC", "NTC"))
        self._mode, self._hidden_size, self._num_layers, self._layout = mode, hidden_size, num_layers, layout
        self._dropout, self._dir, self._input_size, self._dtype = dropout, 2 if bidirectional else 1, input_size, dtype
        self._projection_size, self._gates = projection_size or None, GATES[mode]
        self._clipping, self._use_sequence_length = clipping, use_sequence_length
        for cell, place, shape in sorted(self._network.pieces(input_size)):
            name = self._name_of(cell, place)
            options = {"shape": shape, "init": initializers[place], "dtype": dtype, "allow_deferred_init": True}
            setattr(self, name, self.params.get(name, **options))

    @property
    def _network(self) -> Network:
        return Network(self._mode, self._hidden_size, self._num_layers, self._dir, self._projection_size)

    def _name_of(self, cell: int, place: int) -> str:
        return _fused_rnn.name_of(self._network, cell, place)

    def _file_names(self, path: str) -> Iterator[tuple[str, str]]:
        """Each parameter's attribute, and its name in a file. Files still describe the cells that MXNet once had."""
        for name in self._reg_params:
            cell, _, kind = name.partition("_")
            if kind in _fused_rnn.KINDS:
                side = f"{cell[0]}_cell." if self._dir == 2 else ""
                yield name, f"{path}_unfused.{cell[1:]}.{side}{kind}"
            else:
                yield name, path + name

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Any]:
        path = prefix and f"{prefix}."
        found = super()._collect_params_with_prefix(prefix)
        names = {path + name: saved for name, saved in self._file_names(path)}
        return {names.get(name, name): parameter for name, parameter in found.items()}

    def _upgrade_saved(self, path: str, saved: dict[str, Any]) -> None:
        names = dict(self._file_names(path))
        if f"{path}rnn_param" in saved:  # MXNet 2 kept them all in one vector
            for cell, place, piece in _fused_rnn.cut(self._network, saved.pop(f"{path}rnn_param")):
                saved[names[self._name_of(cell, place)]] = piece
        elif path and f"{path}l0_i2h_weight" in saved:
            saved.update({names[name]: saved.pop(path + name) for name in names if path + name in saved})
        elif self._dropout and f"{path}_unfused.1.i2h_weight" not in saved:
            self._close_dropout_gaps(f"{path}_unfused.", saved)

    def _close_dropout_gaps(self, start: str, saved: dict[str, Any]) -> None:
        """Up to MXNet 1.2 the dropout cells between the layers took numbers too."""
        tails = {name: name.removeprefix(start).partition(".") for name in saved if name.startswith(start)}
        numbers = sorted({int(number) for number, _, _ in tails.values()})
        saved.update(
            {f"{start}{numbers.index(int(n))}.{rest}": saved.pop(name) for name, (n, _, rest) in tails.items()}
        )

    def _unfuse(self) -> rnn_cell.HybridSequentialRNNCell:
        """Return a stack of cells that shares this layer's parameters, and computes the same a step at a time."""
        plain = not self._projection_size and self._clipping[:2] == (None, None)
        require(plain, "A layer with projection or state clipping has no equivalent in cells.")
        kinds: dict[str, Any] = {"lstm": rnn_cell.LSTMCell, "gru": rnn_cell.GRUCell}
        make = kinds.get(self._mode) or partial(rnn_cell.RNNCell, activation=self._mode.removeprefix("rnn_"))
        stack = rnn_cell.HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(rnn_cell.DropoutCell(self._dropout))
                cells = [make(self._hidden_size, prefix=f"{side}{layer}_") for side in "lr"[: self._dir]]
                stack.add(rnn_cell.BidirectionalCell(cells[0], cells[1]) if self._dir == 2 else cells[0])
        return stack

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """Return the ``shape``, ``__layout__`` and ``dtype`` of each state."""
        sizes = (self._network.width, self._hidden_size)[: 2 if self._mode == "lstm" else 1]
        cells = self._num_layers * self._dir
        return [{"shape": (cells, batch_size, size), "__layout__": "LNC", "dtype": self._dtype} for size in sizes]

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any) -> list[Any]:
        """Make the first states by calling ``func`` with each one's name and shape, and with ``kwargs``."""
        infos = enumerate(self.state_info(batch_size))
        return [in_mode(func(name=f"{self.prefix}h0_{number}", **{**info, **kwargs})) for number, info in infos]

    def cast(self, dtype: DType) -> None:
        """Convert the parameters, and the states made from now on, to ``dtype``."""
        super().cast(dtype)
        self._dtype = dtype

    @overload
    def __call__(self, inputs: DataT, states: None = None, sequence_length: Data | None = None) -> DataT: ...

    @overload
    def __call__(
        self, inputs: DataT, states: Data | Sequence[Data], sequence_length: Data | None = None
    ) -> tuple[DataT, list[DataT]]: ...

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None, **kwargs: Any) -> Any:
        return super().__call__(*self._with_states(inputs, states, sequence_length), **kwargs)

    def _as_arguments(self, *args: Any) -> Arguments:
        return super()._as_arguments(*self._with_states(*args))

    def _with_states(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> tuple[Any, ...]:
        if (sequence_length is not None) != bool(self._use_sequence_length):
            raise MXNetValueError("Pass sequence_length if, and only if, the layer was made with use_sequence_length.")
        if not sequences.is_merged(inputs):
            raise MXNetValueError(f"{self.name} needs an NDArray or a Symbol, but was given a {type(inputs).__name__}.")
        if isinstance(inputs, ndarray.NDArray) and inputs.ndim != 3:
            raise MXNetValueError(
                f"{self.name} takes 3D data in layout {self._layout}, but its shape is {inputs.shape}."
            )
        if states is None:
            batch_size, zeros = sequences.zeros_like_batch(inputs, self._layout.index("N"))
            states = _DefaultStates(*self.begin_state(batch_size, func=zeros))
        elif not isinstance(states, _DefaultStates):
            states = sequences.as_list(states)
            self._check_states(inputs, states)
        return (inputs, states) if sequence_length is None else (inputs, states, sequence_length)

    def _check_states(self, inputs: Any, states: list[Any]) -> None:
        known = all(isinstance(each, ndarray.NDArray) for each in (inputs, *states))
        wanted = [info["shape"] for info in self.state_info(inputs.shape[self._layout.index("N")] if known else 0)]
        if len(states) != len(wanted):
            raise MXNetValueError(f"{type(self).__name__} takes {len(wanted)} states, but was given {len(states)}.")
        if known and (given := [state.shape for state in states]) != wanted:
            raise MXNetValueError(f"The states of {self.name} must have the shapes {wanted}, but they have {given}.")

    def hybrid_forward(
        self, F: ModuleType, inputs: Any, states: Any, sequence_length: Any = None, **kwargs: Any
    ) -> Any:
        def swapped(values: Any) -> Any:
            return values if self._layout == "TNC" else F.swapaxes(values, dim1=0, dim2=1)

        pieces = [kwargs[self._name_of(cell, place)].reshape(-1) for cell, place, _ in self._network.pieces(0)]
        output, *last = F.RNN(
            swapped(inputs),
            F._internal._rnn_param_concat(*pieces, dim=0),
            *states,
            sequence_length=sequence_length,
            mode=self._mode,
            state_size=self._hidden_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            state_outputs=True,
            projection_size=self._projection_size,
            use_sequence_length=self._use_sequence_length,
            **dict(zip(("lstm_state_clip_min", "lstm_state_clip_max", "lstm_state_clip_nan"), self._clipping)),
        )
        return swapped(output) if isinstance(states, _DefaultStates) else (swapped(output), last)

    def __repr__(self) -> str:
        parts = [f"{self._reg_params['l0_i2h_weight'].shape[1] or None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] * (self._num_layers != 1)
        parts += [f"dropout={self._dropout}"] * (self._dropout != 0) + ["bidirectional"] * (self._dir == 2)
        return f"{type(self).__name__}({', '.join(parts)})"


class RNN(_RNNLayer):
    """Run the plain recurrence of ``RNNCell`` over a whole sequence: ``h = activation(W x + b + U h + c)``.

    ``layer(x)`` starts from zeros, and maps (time, batch, input_size) to (time, batch, directions * hidden_size).
    ``layer(x, states)`` returns the output and the last states. The states are a list of one array of shape (num_layers
    * directions, batch, hidden_size), in either layout. ``begin_state(batch_size)`` makes them.

    Args:
        hidden_size: The size of the state, and so of the output.
        num_layers: How many layers to stack.
        activation: "relu" or "tanh". ``RNNCell`` has the other default.
        layout: "TNC" for (time, batch, features), or "NTC". The cells' ``unroll`` has the other default.
        dropout: The rate of dropout between layers, in training. There is none after the last.
        bidirectional: Also run backwards in time, and join the two outputs.
        i2h_weight_initializer: For the weights on the input. None leaves them to ``initialize``.
        h2h_weight_initializer: For the weights on the state.
        i2h_bias_initializer: For the bias that goes with the input.
        h2h_bias_initializer: For the bias that goes with the state.
        input_size: The features of the input, or 0 to take them from the first call.
        dtype: The type of the parameters and the states.
        **kwargs: ``prefix`` and ``params``, as for ``Block``. With ``use_sequence_length=True``, each call takes a
            ``sequence_length`` of shape (batch,).

    Example:
        >>> layer = gluon.rnn.RNN(8, num_layers=2)
        >>> layer.initialize()
        >>> output, states = layer(nd.ones((5, 3, 4)), layer.begin_state(3))
        >>> output.shape, states[0].shape
        ((5, 3, 8), (2, 3, 8))
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        input_size: int = 0,
        dtype: DType = "float32",
        **kwargs: Unpack[_Options],
    ) -> None:
        one_of("activation", activation, ("relu", "tanh"))
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        structure = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__(f"rnn_{activation}", *structure, initializers, dtype, **kwargs)


class LSTM(_RNNLayer):
    """Run long short-term memory over a whole sequence. ``LSTMCell`` has the formula.

    ``layer(x)`` starts from zeros, and maps (time, batch, input_size) to (time, batch, directions * hidden_size).
    ``layer(x, states)`` returns the output and the last states. The states are a list of the output and the memory,
    each of shape (num_layers * directions, batch, hidden_size), in either layout. ``begin_state(batch_size)`` makes
    them.

    Args:
        hidden_size: The size of the state, and so of the output.
        num_layers: How many layers to stack.
        layout: "TNC" for (time, batch, features), or "NTC". The cells' ``unroll`` has the other default.
        dropout: The rate of dropout between layers, in training. There is none after the last.
        bidirectional: Also run backwards in time, and join the two outputs.
        input_size: The features of the input, or 0 to take them from the first call.
        i2h_weight_initializer: For the weights on the input. None leaves them to ``initialize``.
        h2h_weight_initializer: For the weights on the state.
        i2h_bias_initializer: For the bias that goes with the input.
        h2h_bias_initializer: For the bias that goes with the state.
        projection_size: Map each output to this size, with a learned matrix. The memory keeps ``hidden_size``.
        h2r_weight_initializer: For that matrix.
        state_clip_min: A lower bound on the memory at each step. Give both bounds or neither.
        state_clip_max: The upper bound.
        state_clip_nan: Whether clipping also replaces NaN.
        dtype: The type of the parameters and the states.
        **kwargs: ``prefix`` and ``params``, as for ``Block``. With ``use_sequence_length=True``, each call takes a
            ``sequence_length`` of shape (batch,).

    Example:
        >>> layer = gluon.rnn.LSTM(8, bidirectional=True)
        >>> layer.initialize()
        >>> output, (hidden, memory) = layer(nd.ones((5, 3, 4)), layer.begin_state(3))
        >>> output.shape, memory.shape
        ((5, 3, 16), (2, 3, 8))
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: InitializerLike | None = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: DType = "float32",
        **kwargs: Unpack[_Options],
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        structure = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        clipping = state_clip_min, state_clip_max, state_clip_nan
        super().__init__(
            "lstm", *structure, (*initializers, h2r_weight_initializer), dtype, projection_size, clipping, **kwargs
        )


class GRU(_RNNLayer):
    """Run gated recurrent units over a whole sequence. ``GRUCell`` has the formula.

    ``layer(x)`` starts from zeros, and maps (time, batch, input_size) to (time, batch, directions * hidden_size).
    ``layer(x, states)`` returns the output and the last states. The states are a list of one array of shape (num_layers
    * directions, batch, hidden_size), in either layout. ``begin_state(batch_size)`` makes them.

    Args:
        hidden_size: The size of the state, and so of the output.
        num_layers: How many layers to stack.
        layout: "TNC" for (time, batch, features), or "NTC". The cells' ``unroll`` has the other default.
        dropout: The rate of dropout between layers, in training. There is none after the last.
        bidirectional: Also run backwards in time, and join the two outputs.
        input_size: The features of the input, or 0 to take them from the first call.
        i2h_weight_initializer: For the weights on the input. None leaves them to ``initialize``.
        h2h_weight_initializer: For the weights on the state.
        i2h_bias_initializer: For the bias that goes with the input.
        h2h_bias_initializer: For the bias that goes with the state.
        dtype: The type of the parameters and the states.
        **kwargs: ``prefix`` and ``params``, as for ``Block``. With ``use_sequence_length=True``, each call takes a
            ``sequence_length`` of shape (batch,).

    Example:
        >>> layer = gluon.rnn.GRU(8, layout="NTC")
        >>> layer.initialize()
        >>> layer(nd.ones((3, 5, 4))).shape
        (3, 5, 8)
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: InitializerLike | None = None,
        h2h_weight_initializer: InitializerLike | None = None,
        i2h_bias_initializer: InitializerLike = "zeros",
        h2h_bias_initializer: InitializerLike = "zeros",
        dtype: DType = "float32",
        **kwargs: Unpack[_Options],
    ) -> None:
        initializers = i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer
        structure = hidden_size, num_layers, layout, dropout, bidirectional, input_size
        super().__init__("gru", *structure, initializers, dtype, **kwargs)
