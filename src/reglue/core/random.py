"""One random stream per context, apart from torch's global one."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from reglue.core.devices import Context
from reglue.core.forking import new_lock
from reglue.core.modes import state

_lock = new_lock()
_streams: dict[Context, torch.Generator] = {}
_root_seed = secrets.randbits(63)


def _stream(ctx: Context, *entropy: int) -> torch.Generator:
    # torch's CPU generator reads only 32 bits of its seed, so they are mixed first.
    mixed = np.random.SeedSequence([word % 2**64 for word in entropy]).generate_state(1)
    return torch.Generator(ctx.device).manual_seed(int(mixed[0]))


def seed(value: int, ctx: Context | None = None) -> None:
    """Restart the stream of ``ctx``, or all of them, each with different numbers."""
    global _root_seed
    with _lock:
        if ctx is None:
            _root_seed = value
            _streams.clear()
        else:
            _streams[ctx] = _stream(ctx, value)


def generator(ctx: Context) -> torch.Generator:
    """Return the stream of ``ctx``. A dry run gets a copy, so that it uses up nothing."""
    stream: torch.Generator | None = (ctx.device_type != "gpu" and state.stream) or _streams.get(ctx)
    if stream is None:
        with _lock:
            stream = _streams.setdefault(ctx, _stream(ctx, _root_seed, ctx.device_typeid, ctx.device_id))
    return stream.clone_state() if state.dry else stream


@contextmanager
def rewinding() -> Iterator[None]:
    """Put every stream back afterwards, so that the same numbers come again."""
    global _root_seed
    root, saved = _root_seed, {ctx: stream.clone_state() for ctx, stream in _streams.items()}
    try:
        yield
    finally:
        with _lock:
            _root_seed = root
            _streams.clear()
            _streams.update(saved)
