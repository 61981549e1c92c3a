"""Seeding, and the samplers of ``mx.nd.random``."""

from typing import TYPE_CHECKING

import numpy as np

from mxnet._frontend.random import Samplers
from mxnet.ndarray.ndarray import NDArray
from reglue.array.tape import leave_trace
from reglue.core import random as _streams
from reglue.core.devices import Context
from reglue.core.errors import MXNetValueError, entry_point

if TYPE_CHECKING:
    from mxnet._stubs.random import *  # noqa: F403

__all__ = ["seed"]


@entry_point
def seed(seed_state: int, ctx: Context | str = "all") -> None:
    """Restart the random numbers of every context, each differently, or those of ``ctx`` alone.

    The numbers are not those that MXNet drew for the same seed. Python's ``random`` and NumPy have their own seeds, and
    the shuffling of ``NDArrayIter`` and the augmenters of ``mx.image`` draw from those.

    Args:
        seed_state: Any integer.
        ctx: A context, or "all".

    Example:
        >>> mx.random.seed(7)
        >>> first = nd.random.uniform().asscalar()
        >>> mx.random.seed(7)
        >>> bool(nd.random.uniform().asscalar() == first)
        True
    """
    if not isinstance(seed_state, int | np.integer):
        raise MXNetValueError(f"seed_state must be an integer, but it is {seed_state!r}.")
    leave_trace("seeds the random numbers")
    _streams.seed(int(seed_state), None if ctx == "all" else Context(ctx))


Samplers(NDArray).install(globals())
