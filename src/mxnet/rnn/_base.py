"""What all cells share."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet.symbol.symbol import Symbol
from reglue.core.checks import require


def as_steps(sequence: Any, length: int, layout: str) -> list[Any]:
    """Return a sequence as a symbol for each step."""
    require(sequence is not None, "unroll needs inputs: one symbol, or a list with one for each step.")
    if isinstance(sequence, Symbol):
        return list(sym.split(sequence, axis=layout.find("T"), num_outputs=length, squeeze_axis=1))
    require(len(sequence) == length, f"length is {length}, but there are {len(sequence)} inputs.")
    return list(sequence)


def in_form(sequence: Any, length: int, layout: str, merge: bool | None) -> Any:
    """Return a sequence as one symbol, as a list of steps, or for None as it is."""
    if merge is None or (merge and isinstance(sequence, Symbol)):
        return sequence
    steps, axis = as_steps(sequence, length, layout), layout.find("T")
    return sym.Concat(*(sym.expand_dims(step, axis=axis) for step in steps), dim=axis) if merge else steps


class RNNParams:
    """The variables of a cell. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Any] = {}

    def get(self, name: str, **kwargs: Any) -> Any:
        """Return the variable for the prefix and ``name``, made with ``kwargs`` if it is new."""
        return self._params.setdefault(self._prefix + name, sym.var(self._prefix + name, **kwargs))


class BaseRNNCell:
    """The base of cells. A subclass writes ``__call__``, which takes one step, and ``state_info``."""

    _num_hidden: int
    _cells: Sequence[Any] = ()

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params, self._modified = prefix, params or RNNParams(prefix), False
        self.reset()

    def reset(self) -> None:
        """Start the numbers in names again, for a new graph."""
        self._counter = self._init_counter = -1
        for cell in self._cells:
            cell.reset()

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return the output and the new states for one step."""
        raise NotImplementedError(f"{type(self).__name__} cannot take single steps. Use unroll.")

    @property
    def params(self) -> Any:
        """The cell's variables."""
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """The shape and the layout of each state. The batch size is 0, for inference to find."""
        raise NotImplementedError

    @property
    def state_shape(self) -> list[Any]:
        """The shape of each state."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def _check_unwrapped(self) -> None:
        require(not self._modified, "This cell is inside a modifier such as ZoneoutCell. Call the modifier instead.")

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Any]:
        """Return the first states, each made by ``func``."""
        self._check_unwrapped()
        first, infos = self._init_counter + 1, self.state_info
        self._init_counter += len(infos)
        return [
            func(name=f"{self._prefix}begin_state_{i}", **kwargs | (info or {})) for i, info in enumerate(infos, first)
        ]

    def _pieces(self) -> dict[str, list[str]]:
        """The name of each parameter, with those of its gates."""
        names = itertools.product((f"{self._prefix}i2h", f"{self._prefix}h2h"), ("weight", "bias"))
        return {f"{a}_{b}": [f"{a}{gate}_{b}" for gate in self._gate_names] for a, b in names if self._gate_names}

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Return ``args`` with this cell's parameters cut into one array for each gate."""
        arrays = dict(args)
        for name, pieces in self._pieces().items():
            whole = arrays.pop(name)
            size = len(whole) // len(pieces)
            arrays.update({piece: whole[i * size : (i + 1) * size].copy() for i, piece in enumerate(pieces)})
        for cell in self._cells:
            arrays = cell.unpack_weights(arrays)
        return arrays

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """Undo ``unpack_weights``."""
        arrays = dict(args)
        for name, pieces in self._pieces().items():
            arrays[name] = nd.concat(*map(arrays.pop, pieces), dim=0)
        for cell in self._cells:
            arrays = cell.pack_weights(arrays)
        return arrays

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        """Take ``length`` steps. Returns the outputs, as one symbol if ``merge_outputs``, and the last states."""
        self.reset()
        return self._unroll(
            length, inputs, self.begin_state() if begin_state is None else begin_state, layout, merge_outputs
        )

    def _unroll(self, length: int, inputs: Any, states: Any, layout: str, merge: bool | None) -> tuple[Any, Any]:
        outputs = []
        for step in as_steps(inputs, length, layout):
            output, states = self(step, states)
            outputs.append(output)
        return in_form(outputs, length, layout, merge), states

    def _get_activation(self, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        return activation(inputs, **kwargs) if callable(activation) else sym.Activation(inputs, activation, **kwargs)
