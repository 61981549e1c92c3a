"""Checkpoints: a graph in ``<prefix>-symbol.json``, and its values in ``<prefix>-<epoch>.params``."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mxnet.ndarray import utils
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import load
from reglue.core.checks import require
from reglue.core.devices import CPU
from reglue.core.errors import entry_point
from reglue.formats.files import Path

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

Arrays = dict[str, NDArray]


def numbered(prefix: Path, epoch: int, extension: str = "params") -> str:
    return f"{os.fspath(prefix)}-{int(epoch):04d}.{extension}"


def write(path: Path, arg_params: Mapping[str, Any], aux_params: Mapping[str, Any]) -> None:
    kinds = {"arg": arg_params, "aux": aux_params}
    utils.save(path, {f"{kind}:{name}": a.as_in_context(CPU) for kind in kinds for name, a in kinds[kind].items()})


def read(path: Path) -> tuple[Arrays, Arrays]:
    saved = utils.load(path) or {}
    require(isinstance(saved, dict), f"Cannot load {path}: it holds a list of arrays, but a checkpoint's have names.")
    args, aux = ({key[4:]: saved[key] for key in saved if key.startswith(kind)} for kind in ("arg:", "aux:"))
    require(args or aux or not saved, f"Cannot load {path}: no name starts with arg: or aux:. Try load_parameters.")
    return args, aux


@entry_point
def save_checkpoint(
    prefix: Path,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write a graph to ``<prefix>-symbol.json``, and its values to ``<prefix>-<epoch>.params``.

    Args:
        prefix: The start of the files' names, which may include a folder.
        epoch: The number to put in the name, with four digits.
        symbol: The graph, or None to write only the values.
        arg_params: The arguments, by name.
        aux_params: The auxiliary states, by name.
        remove_amp_cast: Leave out the casts that mixed precision added.

    Example:
        >>> mx.model.save_checkpoint("model", 3, sym.var("x") * sym.var("w"), {"w": nd.ones(2)}, {})
        >>> list(nd.load("model-0003.params"))
        ['arg:w']
    """
    write(numbered(prefix, epoch), arg_params, aux_params)
    if symbol is not None:
        symbol.save(f"{os.fspath(prefix)}-symbol.json", remove_amp_cast=remove_amp_cast)
    logging.info('Saved checkpoint to "%s"', numbered(prefix, epoch))


@entry_point
def load_params(prefix: Path, epoch: int) -> tuple[Arrays, Arrays]:
    """Return a checkpoint's arguments and auxiliary states, by name."""
    return read(numbered(prefix, epoch))


@entry_point
def load_checkpoint(prefix: Path, epoch: int) -> tuple[Symbol, Arrays, Arrays]:
    """Return a checkpoint's symbol, and its arguments and auxiliary states as dicts by name.

    Args:
        prefix: The start of the files' names, as given to ``save_checkpoint`` or ``HybridBlock.export``.
        epoch: The number in the name of the ``.params`` file.

    Example:
        >>> mx.model.save_checkpoint("model", 3, sym.var("x") * sym.var("w"), {"w": nd.ones(2)}, {})
        >>> symbol, arguments, auxiliary = mx.model.load_checkpoint("model", 3)
        >>> symbol.list_arguments(), list(arguments), auxiliary
        (['x', 'w'], ['w'], {})
    """
    return load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)
