"""Cells without weights, most of which wrap another cell."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Number
from types import ModuleType
from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._types import Data
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, StateInfo
from mxnet.gluon.rnn._composite import BidirectionalCell
from reglue.core.checks import require


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell without states, to go between the cells of a stack.

    Args:
        rate: The probability that a value is zeroed in training.
        axes: The axes that share one draw.
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> with autograd.record():
        ...     output, states = gluon.rnn.DropoutCell(0.5)(nd.ones((10, 10)), [])
        >>> np.unique(output.asnumpy()).tolist(), states
        ([0.0, 2.0], [])
    """

    def __init__(
        self, rate: float, axes: Sequence[int] = (), prefix: str | None = None, params: ParameterDict | None = None
    ) -> None:
        super().__init__(prefix, params)
        require(isinstance(rate, Number), f"rate must be a number, but it is {rate!r}.")
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return []

    def hybrid_forward(self, F: ModuleType, inputs: Any, states: Any) -> Any:
        if self._rate <= 0:
            return inputs, states
        return F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd"), states

    def unroll(
        self,
        length: int,
        inputs: Data | Sequence[Data],
        begin_state: Data | Sequence[Data] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Data | None = None,
    ) -> tuple[Any, list[Any]]:
        """As in MXNet, ``valid_length`` masks nothing here: steps beyond it pass through like the others."""
        inputs = sequences.arranged(inputs, length, sequences.time_axis(layout), merge_outputs)
        if not sequences.is_merged(inputs):
            return super().unroll(length, inputs, begin_state, layout, merge_outputs)
        self.reset()
        return self.hybrid_forward(sequences.api_of(inputs), inputs, begin_state or [])  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"


def _remembers_steps(cell: Any) -> bool:
    return not getattr(cell, "_compiles_alone", True) or any(map(_remembers_steps, cell._children.values()))


class ModifierCell(HybridRecurrentCell):
    """The base of cells that wrap another and use its parameters and states. A subclass writes ``hybrid_forward``.

    Args:
        base_cell: The cell to wrap. From then on, ask the wrapper for the first states.

    Example:
        >>> class Negated(gluon.rnn.ModifierCell):
        ...     def hybrid_forward(self, F, x, states):
        ...         output, states = self.base_cell(x, states)
        ...         return -output, states
        >>> Negated(gluon.rnn.GRUCell(8)).begin_state(batch_size=3)[0].shape
        (3, 8)
    """

    def __init__(self, base_cell: RecurrentCell) -> None:
        require(not base_cell._modified, f"{base_cell.name} is already wrapped in a modifier cell.")
        super().__init__(prefix=base_cell.prefix + self._alias())
        base_cell._modified = True
        self.base_cell = base_cell
        if _remembers_steps(base_cell):
            self._compiles_alone = False

    @property
    def params(self) -> ParameterDict:
        """The parameters of the wrapped cell."""
        return self.base_cell.params

    @contextmanager
    def _unwrapped(self) -> Iterator[RecurrentCell]:
        self.base_cell._modified = False
        try:
            yield self.base_cell
        finally:
            self.base_cell._modified = True

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return self.base_cell.state_info(batch_size)

    def begin_state(self, func: Callable[..., Any] | None = None, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """Make the wrapped cell's first states: by default arrays if ``batch_size`` is given, and else Symbols."""
        self._require_unmodified()
        with self._unwrapped() as cell:
            return cell.begin_state(func=func or (ndarray if kwargs.get("batch_size") else symbol).zeros, **kwargs)

    def hybrid_forward(self, F: ModuleType, inputs: Any, states: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward.")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"


class ZoneoutCell(ModifierCell):
    """Regularize a cell: in training, elements of its output and states keep their previous values at random.

    It remembers its last output. If you step it by hand, call ``reset`` before each new sequence.

    Args:
        base_cell: The cell to wrap. From then on, ask the wrapper for the first states.
        zoneout_outputs: The probability that an element of the output keeps its value.
        zoneout_states: The same for the states.

    Example:
        >>> cell = gluon.rnn.ZoneoutCell(gluon.rnn.GRUCell(8), zoneout_states=0.1)
        >>> cell.initialize()
        >>> cell.unroll(5, nd.ones((3, 5, 4)), merge_outputs=True)[0].shape
        (3, 5, 8)
    """

    _compiles_alone = False
    _prev_output: Any

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        require(
            not isinstance(base_cell, BidirectionalCell), "Apply ZoneoutCell to the cells inside a BidirectionalCell."
        )
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def reset(self) -> None:
        super().reset()
        self._prev_output = None

    def hybrid_forward(self, F: ModuleType, inputs: Any, states: Any) -> Any:
        def mix(new: Any, old: Any, rate: float) -> Any:
            if not rate:
                return new
            return F.where(F.Dropout(F.ones_like(new), p=rate), new, F.zeros_like(new) if old is None else old)

        output, following = self.base_cell(inputs, states)
        output = mix(output, self._prev_output, self.zoneout_outputs)
        self._prev_output = output
        return output, [mix(new, old, self.zoneout_states) for new, old in zip(following, sequences.as_list(states))]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"


class ResidualCell(ModifierCell):
    """Add a cell's input to its output. The two must have the same shape, and the states are left as they are.

    Args:
        base_cell: The cell to wrap. From then on, ask the wrapper for the first states.

    Example:
        >>> cell = gluon.rnn.ResidualCell(gluon.rnn.GRUCell(2))
        >>> cell.initialize(mx.init.Zero())
        >>> cell(nd.array([[1, 2]]), cell.begin_state(batch_size=1))[0].asnumpy().tolist()
        [[1.0, 2.0]]
    """

    def hybrid_forward(self, F: ModuleType, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

    def unroll(
        self,
        length: int,
        inputs: Data | Sequence[Data],
        begin_state: Data | Sequence[Data] | None = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Data | None = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        axis, F = sequences.time_axis(layout), sequences.api_of(inputs)
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        if valid_length is not None:
            inputs = sequences.masked(inputs, valid_length, axis)
        if sequences.is_merged(outputs):
            return F.elemwise_add(outputs, sequences.merged(inputs, axis)), states
        return list(map(F.elemwise_add, outputs, sequences.as_steps(inputs, length, axis))), states
