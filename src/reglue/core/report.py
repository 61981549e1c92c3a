"""The text of an operator error: what is wrong, where, with which inputs, and the likely fix."""

import signal
import traceback
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from reglue.core import dtypes
from reglue.core.errors import Invalid, MXNetError
from reglue.core.modes import state
from reglue.core.source import BlockPath, Origin, user_location
from reglue.core.terminal import escaped


class OperandInfo(NamedTuple):
    name: str
    dtype: torch.dtype | None
    shape: Sequence[int] | None
    label: str | None = None


def show_shape(shape: Sequence[int] | None) -> str:
    return "(unknown shape)" if shape is None else str(tuple(shape)).replace("-1", "?")


def current_origin(origin: Origin | None = None) -> Origin:
    """Complete the origin of a node with what is running now, or describe the present moment alone."""
    running = BlockPath.of(state.blocks)
    if origin is None:
        return Origin(user_location(), running)
    block = origin.block or running
    if origin.block and running:
        # A node's path starts at the block that was traced, which may now run inside others.
        names = [each.name or type(each).__name__ for each in state.blocks]
        if origin.block.steps[0] in names:
            outer = running.steps[: names.index(origin.block.steps[0]) + 1]
            block = origin.block._replace(steps=outer + origin.block.steps[1:])
    return Origin(origin.location or user_location(), block, origin.file)


def _is_interruption(error: BaseException) -> bool:
    """Did a signal handler raise it, as one that enforces a time limit does? Then no operator is at fault."""
    handlers = {getattr(signal.getsignal(number), "__code__", None) for number in signal.valid_signals()}
    return any(frame.f_code in handlers for frame, _ in traceback.walk_tb(error.__traceback__))


def operator_error(
    operator: str,
    cause: BaseException,
    operands: Iterable[OperandInfo] = (),
    origin: Origin | None = None,
    node_name: str | None = None,
) -> MXNetError:
    """Build the error that users see from what a kernel or a rule raised."""
    if isinstance(cause, MXNetError):  # explained already, by an operator inside a subgraph
        return cause
    if not isinstance(cause, Invalid) and _is_interruption(cause):
        raise cause
    invalid = cause if isinstance(cause, Invalid) else Invalid(str(cause).strip() or type(cause).__name__)
    location, block, file = current_origin(origin)
    rows: list[tuple[str, object]] = [("at", location), ("block", block)]
    if node_name is not None and (file or not block):
        rows.append(("node", escaped(node_name) + (f", loaded from {file}" if file else "")))
    for name, dtype, shape, label in operands:
        kind = f"{dtypes.name_of(dtype)} " if dtype else ""
        rows.append(
            (
                name,
                ", ".join(filter(None, [kind + show_shape(shape), invalid.notes.get(name), label and escaped(label)])),
            )
        )
    rows.append(("fix", invalid.fix))
    width = max(6, *(len(name) for name, _ in rows))
    lines = [f"  {name:<{width}}  {text}" for name, text in rows if text]
    error = invalid.kind("\n".join([f"{operator}: {invalid}", *lines]))
    error.__cause__ = cause.__cause__ if cause is invalid else cause
    error.__suppress_context__ = True
    return error
