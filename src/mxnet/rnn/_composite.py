"""Cells that are made of other cells."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mxnet import symbol as sym
from mxnet.rnn._base import BaseRNNCell, RNNParams, as_steps, in_form
from mxnet.symbol.symbol import Symbol
from reglue.core.checks import require


class _Container(BaseRNNCell):
    def __init__(self, params: RNNParams | None) -> None:
        super().__init__("", params)
        self._cells: list[Any] = []
        self._imposed = params

    def _adopt(self, cell: Any) -> None:
        self._cells.append(cell)
        if self._imposed is not None:
            cell.params._params.update(self._imposed._params)
        self.params._params.update(cell.params._params)

    @property
    def state_info(self) -> list[Any]:
        """The shape and the layout of each cell's states, in order."""
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        """Return the first states of each cell, in order."""
        self._check_unwrapped()
        return [state for cell in self._cells for state in cell.begin_state(func, **kwargs)]

    def _with_states(self, states: Any) -> list[tuple[Any, list[Any]]]:
        remaining = iter(states)
        return [(cell, list(itertools.islice(remaining, len(cell.state_info)))) for cell in self._cells]


class SequentialRNNCell(_Container):
    """A stack of cells, each fed by the one before."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return the top cell's output and all the new states for one step."""
        following = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            following += own
        return inputs, following

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        last = []
        for depth, (cell, own) in enumerate(self._with_states(states), 1):
            inputs, own = cell.unroll(length, inputs, own, layout, merge if depth == len(self._cells) else None)
            last += own
        return inputs, last


class BidirectionalCell(_Container):
    """Runs ``l_cell`` forwards and ``r_cell`` backwards, and joins their outputs."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._adopt(l_cell)
        self._adopt(r_cell)

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        steps = as_steps(inputs, length, layout)
        (onward, first), (backward, second) = (
            cell.unroll(length, steps[::direction], own, layout, merge)
            for (cell, own), direction in zip(self._with_states(states), (1, -1))
        )
        if isinstance(onward, Symbol) and isinstance(backward, Symbol):
            backward = sym.reverse(backward, axis=layout.find("T"))
            return sym.Concat(onward, backward, dim=2, name=f"{self._output_prefix}out"), [first, second]
        pairs = zip(as_steps(onward, length, layout), as_steps(backward, length, layout)[::-1])
        outputs = [sym.Concat(*pair, dim=1, name=f"{self._output_prefix}t{t}") for t, pair in enumerate(pairs)]
        return outputs, [first, second]


class DropoutCell(BaseRNNCell):
    """Drops this share of its input. It has no state."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self.dropout = float(dropout)

    @property
    def state_info(self) -> list[Any]:
        """There are no states."""
        return []

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return the input after dropout, and the states as they are."""
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        inputs = in_form(inputs, length, layout, merge)
        return (
            self(inputs, []) if isinstance(inputs, Symbol) else super()._unroll(length, inputs, states, layout, merge)
        )


class ModifierCell(BaseRNNCell):
    """The base of cells that change what ``base_cell`` does, and use its parameters and states."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__(params=base_cell.params)
        self.base_cell, base_cell._modified = base_cell, True

    @contextmanager
    def _unwrapped(self) -> Iterator[Any]:
        self.base_cell._modified = False
        try:
            yield self.base_cell
        finally:
            self.base_cell._modified = True

    @property
    def state_info(self) -> list[Any]:
        """That of the base cell."""
        return list(self.base_cell.state_info)

    def begin_state(self, init_sym: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """Return the base cell's first states."""
        self._check_unwrapped()
        with self._unwrapped() as cell:
            return list(cell.begin_state(kwargs.pop("func", init_sym), **kwargs))

    def unpack_weights(self, args: Any) -> Any:
        """That of the base cell."""
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Any) -> Any:
        """That of the base cell."""
        return self.base_cell.pack_weights(args)


class ZoneoutCell(ModifierCell):
    """In training, keeps these shares of the outputs and of the states at their values from the step before."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        steps = type(base_cell).__call__ is not BaseRNNCell.__call__
        require(steps, f"Zoneout needs single steps, which a {type(base_cell).__name__} cannot take.")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def reset(self) -> None:
        """Forget the previous output too."""
        super().reset()
        self.prev_output: Any = None

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return the output and the new states for one step."""
        output, new_states = self.base_cell(inputs, states)
        self.prev_output = _zone_out(output, self.prev_output, self.zoneout_outputs)
        return self.prev_output, [_zone_out(new, old, self.zoneout_states) for new, old in zip(new_states, states)]


def _zone_out(new: Any, old: Any, share: float) -> Any:
    if not share:
        return new
    return sym.where(sym.Dropout(sym.ones_like(new), p=share), new, sym.zeros_like(new) if old is None else old)


class ResidualCell(ModifierCell):
    """Adds the input to the base cell's output."""

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return the output and the new states for one step."""
        output, states = self.base_cell(inputs, states)
        return _plus(output, inputs), states

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(length, inputs, states, layout, merge)
        merged = isinstance(outputs, Symbol)
        inputs = in_form(inputs, length, layout, merged)
        return _plus(outputs, inputs) if merged else list(map(_plus, outputs, inputs)), states


def _plus(output: Any, inputs: Any) -> Any:
    return sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")
