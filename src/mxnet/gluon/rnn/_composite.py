"""Cells that are made of several cells."""

from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any

from mxnet import ndarray
from mxnet.gluon._describe import with_children
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._types import Data
from mxnet.gluon.rnn import _sequences as sequences
from mxnet.gluon.rnn._base import HybridRecurrentCell, RecurrentCell, StateInfo
from reglue.core.checks import require


class _Composite(RecurrentCell):
    """Its states are those of its children, one after another."""

    def state_info(self, batch_size: int = 0) -> StateInfo:
        return [info for cell in self._cells for info in cell.state_info(batch_size)]

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        """Make the first states of every child. The arguments are those of ``RecurrentCell.begin_state``."""
        self._require_unmodified()
        given = {**dict(zip(("batch_size", "func"), args)), **kwargs}
        if "func" not in given and given.get("batch_size"):  # a modifier's own default would make Symbols
            given["func"] = ndarray.zeros
        return [state for cell in self._cells for state in cell.begin_state(**given)]

    @property
    def _cells(self) -> list[Any]:
        return list(self._children.values())

    def _shares(self, states: Any) -> Iterator[tuple[Any, list[Any]]]:
        """Each child with its own states."""
        counts = [len(cell.state_info()) for cell in self._cells]
        left = self._checked_states(states, sum(counts))
        for cell, count in zip(self._cells, counts):
            yield cell, left[:count]
            left = left[count:]


class _Stack(_Composite):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top of the stack."""
        self.register_child(cell)

    def __call__(self, inputs: Any, states: Any) -> Any:
        self._counter = self._counter + 1
        following = []
        for cell, own in self._shares(states):
            require(not isinstance(cell, BidirectionalCell), "A stack with a BidirectionalCell can only be unrolled.")
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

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
        last = []
        for depth, (cell, own) in enumerate(self._shares(self._first_states(begin_state, inputs, layout)), 1):
            merge = merge_outputs if depth == len(self) else None
            inputs, own = cell.unroll(
                length, inputs=inputs, begin_state=own, layout=layout, merge_outputs=merge, valid_length=valid_length
            )
            last += own
        return inputs, last

    def __getitem__(self, i: int) -> Any:
        return self._cells[i]

    def __len__(self) -> int:
        return len(self._children)

    def __repr__(self) -> str:
        return with_children(self, indent="")


class SequentialRNNCell(_Stack):
    """A stack of cells, each of which takes the output of the one before.

    Fill it with ``add``. Its states are those of its cells, in one flat list.

    Args:
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> stack = gluon.rnn.SequentialRNNCell()
        >>> stack.add(gluon.rnn.LSTMCell(8))
        >>> stack.add(gluon.rnn.GRUCell(6))
        >>> stack.initialize()
        >>> output, states = stack(nd.ones((3, 4)), stack.begin_state(batch_size=3))
        >>> output.shape, len(states)
        ((3, 6), 3)
    """

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)

    def hybrid_forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("SequentialRNNCell is not hybrid. Use HybridSequentialRNNCell.")


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of hybrid cells, each of which takes the output of the one before. It can be part of a hybrid block.

    Fill it with ``add``. Its states are those of its cells, in one flat list.

    Args:
        prefix: What the names of its parameters start with, as for ``Block``.
        params: Parameters to share, as for ``Block``.

    Example:
        >>> stack = gluon.rnn.HybridSequentialRNNCell()
        >>> stack.add(gluon.rnn.LSTMCell(8))
        >>> stack.add(gluon.rnn.GRUCell(6))
        >>> stack.initialize()
        >>> output, states = stack(nd.ones((3, 4)), stack.begin_state(batch_size=3))
        >>> output.shape, len(states)
        ((3, 6), 3)
    """

    def hybrid_forward(self, F: ModuleType, inputs: Any, states: Any) -> Any:
        return self(inputs, states)


class BidirectionalCell(_Composite, HybridRecurrentCell):
    """Run two cells over a sequence in opposite directions, and join their outputs along the features.

    It needs the whole sequence, so use ``unroll``: it cannot be called for one step.

    Args:
        l_cell: The cell that runs forwards. Its states come first.
        r_cell: The cell that runs backwards.
        output_prefix: What the names of the output symbols start with.

    Example:
        >>> cell = gluon.rnn.BidirectionalCell(gluon.rnn.GRUCell(8), gluon.rnn.GRUCell(8))
        >>> cell.initialize()
        >>> cell.unroll(5, nd.ones((3, 5, 4)), merge_outputs=True)[0].shape
        (3, 5, 16)
    """

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self._output_prefix = output_prefix
        for name, cell in (("l_cell", l_cell), ("r_cell", r_cell)):
            self.register_child(cell, name)

    def __call__(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("A BidirectionalCell needs the whole sequence at once. Call its unroll().")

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
        steps = sequences.as_steps(inputs, length, axis)
        backwards = sequences.reversed_steps(steps, valid_length)
        (left, left_states), (right, right_states) = self._shares(self._first_states(begin_state, steps, layout))
        ahead, left_states = left.unroll(length, steps, left_states, layout, merge_outputs, valid_length)
        behind, right_states = right.unroll(length, backwards, right_states, layout, False, valid_length)
        behind = sequences.reversed_steps(behind, valid_length)
        if sequences.is_merged(ahead):
            outputs = F.concat(ahead, sequences.merged(behind, axis), dim=2, name=f"{self._output_prefix}out")
        else:
            outputs = [
                F.concat(*pair, dim=1, name=f"{self._output_prefix}t{t}") for t, pair in enumerate(zip(ahead, behind))
            ]
        return outputs, left_states + right_states

    def __repr__(self) -> str:
        return "{}(forward={}, backward={})".format(type(self).__name__, *self._cells)
