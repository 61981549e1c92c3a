"""What all recurrent cells share."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from mxnet import ndarray
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._types import Data
from mxnet.gluon.block import Block, HybridBlock
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.ndarray.ndarray import in_mode
from reglue.core.checks import require
from reglue.core.errors import MXNetValueError

StateInfo = list[dict[str, Any]]
_OWN_OPERATORS = ("tanh", "relu", "sigmoid", "softsign")


class RecurrentCell(Block):
    """The base of cells, which take one step of a sequence: ``output, states = cell(x, states)``.

    A subclass writes ``state_info`` and ``forward``, and inherits ``begin_state`` and ``unroll``.

    Args:
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> class RunningSum(gluon.rnn.RecurrentCell):
        ...     def state_info(self, batch_size=0):
        ...         return [{"shape": (batch_size, 1)}]
        ...     def forward(self, x, states):
        ...         return x + states[0], [x + states[0]]
        >>> outputs, _ = RunningSum().unroll(3, nd.ones((1, 3, 1)), merge_outputs=True)
        >>> outputs.asnumpy().tolist()
        [[[1.0], [2.0], [3.0]]]
    """

    _modified: bool  # a modifier has wrapped it, and makes its states from now on
    _counter: int  # of steps, for the names of nodes
    _init_counter: int
    _unwatched = HybridBlock._unwatched | {"_counter", "_init_counter"}

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Forget the sequence so far."""
        self._counter = self._init_counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> StateInfo:
        """Return the ``shape`` and ``__layout__`` of each state."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info.")

    def begin_state(self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any) -> list[Any]:
        """Return a list of states to start a sequence with.

        Args:
            batch_size: The number of sequences.
            func: What makes each state from the keywords ``name`` and ``shape``, such as ``nd.zeros`` or ``sym.zeros``.
            **kwargs: More keywords for ``func``, such as ``ctx`` and ``dtype``.

        Example:
            >>> [state.shape for state in gluon.rnn.LSTMCell(8).begin_state(batch_size=3)]
            [(3, 8), (3, 8)]
        """
        self._require_unmodified()
        states = []
        for info in self.state_info(batch_size):
            self._init_counter = self._init_counter + 1
            states.append(func(name=f"{self.prefix}begin_state_{self._init_counter}", **{**(info or {}), **kwargs}))
        return [in_mode(each) for each in states]

    def _require_unmodified(self) -> None:
        require(not self._modified, f"{self.name} is wrapped in a modifier cell. Use that cell in its place.")

    def _first_states(self, given: Any, inputs: Any, layout: str) -> Any:
        if given is not None:
            return given if isinstance(given, list) else sequences.as_list(given)
        axes = layout if sequences.is_merged(inputs) else layout.replace("T", "")
        batch_size, zeros = sequences.zeros_like_batch(sequences.sample_of(inputs), axes.index("N"))
        return self.begin_state(batch_size=batch_size, func=zeros)

    def _checked_states(self, states: Any, count: int) -> list[Any]:
        """A cell with one state also takes it outside a list."""
        listed = sequences.as_list(states)
        if len(listed) < count:
            raise MXNetValueError(
                f"{type(self).__name__} takes a list of {count} states, but was given {len(listed)}. "
                "begin_state(batch_size) makes such a list."
            )
        return listed

    def unroll(
        self,
        length: int,
        inputs: Data | Sequence[Data],
        begin_state: Data | Sequence[Data] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Data | None = None,
    ) -> tuple[Any, list[Any]]:
        """Run the cell over a sequence, and return the outputs and the last states.

        Args:
            length: The number of steps.
            inputs: One array in ``layout``, or a list of steps of shape (batch, features).
            begin_state: The first states. None means zeros.
            layout: "NTC" for (batch, time, features), or "TNC". The layers ``RNN``, ``LSTM`` and ``GRU`` default to
                "TNC".
            merge_outputs: True for one array in ``layout``, False for a list of steps, None for whichever needs no
                work.
            valid_length: The length of each sequence, of shape (batch,). Later outputs are zero, and the states that
                are returned are those of its last valid step.

        Example:
            >>> cell = gluon.rnn.GRUCell(8)
            >>> cell.initialize()
            >>> outputs, states = cell.unroll(5, nd.ones((3, 5, 4)), merge_outputs=True)
            >>> outputs.shape, states[0].shape
            ((3, 5, 8), (3, 8))
        """
        self.reset()
        axis = sequences.time_axis(layout)
        steps = sequences.as_steps(inputs, length, axis)
        states = self._first_states(begin_state, steps, layout)
        outputs: Any = []
        history = []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
            if valid_length is not None:
                history.append(states)
        if valid_length is not None:
            F = sequences.api_of(steps)
            over_time = (F.stack(*each, axis=0) for each in zip(*history))
            states = [F.SequenceLast(each, valid_length, use_sequence_length=True, axis=0) for each in over_time]
            outputs = sequences.masked(outputs, valid_length, axis)
        return sequences.arranged(outputs, length, axis, merge_outputs), states

    def _get_activation(self, F: ModuleType, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply an activation that is given by name, as a block or as an operator."""
        if isinstance(activation, Block):
            return activation(inputs)
        if not isinstance(activation, str):
            return activation(inputs, **kwargs)
        if activation in _OWN_OPERATORS:
            return getattr(F, activation)(inputs, **kwargs)
        return F.Activation(inputs, act_type=activation, **kwargs)

    def forward(self, inputs: Any, states: Any) -> Any:
        """Take one step, and return the output and the new states."""
        self._counter = self._counter + 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):
    """The base of cells that can be hybridized. A subclass writes ``state_info`` and ``hybrid_forward``.

    Args:
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> class RunningSum(gluon.rnn.HybridRecurrentCell):
        ...     def state_info(self, batch_size=0):
        ...         return [{"shape": (batch_size, 1)}]
        ...     def hybrid_forward(self, F, x, states):
        ...         return x + states[0], [x + states[0]]
        >>> RunningSum()(nd.ones((1, 1)), [nd.ones((1, 1))])[0].asnumpy().tolist()
        [[2.0]]
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(self, F: ModuleType, x: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward.")
