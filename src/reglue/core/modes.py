"""Everything that a thread's scopes switch on and off, in one place."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from reglue.core.source import BlockLike


class State(threading.local):
    recording = False
    training = False
    # What a scope opened inside the current trace has set; None follows the caller of the traced block.
    pinned_recording: bool | None = None
    pinned_training: bool | None = None
    np_shape = False  # an axis of size 0 is empty, not unknown, and () is a scalar
    np_array = False  # blocks and parameters hold mx.np arrays
    compiling = True  # False makes hybridized blocks run eagerly
    dry = False  # random streams and statistics must stay untouched
    stream: Any = None  # a torch.Generator that stands in for those of the CPU contexts
    casting: Any = None  # under mixed precision, casts the operands of a call; set on the class, for all threads
    backward: Any = None  # the reglue.array.tape.BackwardPass that is running
    loss_scale = 1.0  # in a backward pass, what mixed precision has multiplied the loss by
    trace: Any = None  # the reglue.trace.tracer.Trace that is being recorded
    node: Any = None  # the reglue.graph.node.Node that is being evaluated
    observers: tuple[Any, ...] = ()  # of reglue.array.dispatch.Observer

    def __init__(self) -> None:
        self.blocks: list[BlockLike] = []  # the blocks that are running, outermost first


state = State()


@contextmanager
def switched(**modes: Any) -> Iterator[None]:
    """Set fields of ``state`` for the length of a ``with`` block."""
    previous = {name: getattr(state, name) for name in modes}
    vars(state).update(modes)
    try:
        yield
    finally:
        vars(state).update(previous)
