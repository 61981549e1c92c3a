"""Checkpoints in which each gate has its own array, so that fused and plain cells can read each other's."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import symbol as sym
from mxnet._frontend.types import Path
from mxnet.base import _as_list
from mxnet.callback import every
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol._checkpoints import load_checkpoint, save_checkpoint

if TYPE_CHECKING:
    from mxnet.rnn._base import BaseRNNCell
    from mxnet.symbol.symbol import Symbol

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "rnn_unroll", "save_rnn_checkpoint"]


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> Any:
    """An old form of ``cell.unroll``. Without ``inputs``, it makes a variable for each step."""
    warnings.warn("cell.unroll replaces rnn_unroll.", stacklevel=2)
    steps = [sym.var(f"{input_prefix}t{t}_data") for t in range(length)] if inputs is None else inputs
    return cell.unroll(length, steps, begin_state, layout)


def save_rnn_checkpoint(
    cells: BaseRNNCell | Sequence[BaseRNNCell],
    prefix: Path,
    epoch: int,
    symbol: Symbol,
    arg_params: dict[str, NDArray],
    aux_params: dict[str, NDArray],
) -> None:
    """Save a checkpoint with the weights of ``cells`` unpacked."""
    for cell in _as_list(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: BaseRNNCell | Sequence[BaseRNNCell], prefix: Path, epoch: int) -> tuple[Any, Any, Any]:
    """Return the symbol, the arguments packed for ``cells``, and the auxiliary states."""
    symbol, args, aux = load_checkpoint(prefix, epoch)
    for cell in _as_list(cells):
        args = cell.pack_weights(args)
    return symbol, args, aux


def do_rnn_checkpoint(cells: BaseRNNCell | Sequence[BaseRNNCell], prefix: Path, period: int = 1) -> Callable[..., None]:
    """Return an epoch callback that calls ``save_rnn_checkpoint`` every ``period`` epochs."""
    return every(period, lambda *checkpoint: save_rnn_checkpoint(cells, prefix, *checkpoint))
