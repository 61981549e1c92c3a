"""What Python and NumPy have removed since MXNet's time. Only ``restore`` puts it back; ``import mxnet`` never does."""

import functools
import multiprocessing.spawn
from typing import Any

from reglue.core import settings
from reglue.legacy import old_numpy, old_python, old_rules

__all__ = ["restore"]


def restore(gpu_as_cpu: bool = False) -> None:
    """Do what ``reglue run`` does before it starts a script. Call this first in a notebook.

    With ``gpu_as_cpu``, ``mx.gpu(i)`` is ``mx.cpu(i)`` from now on, and MXNet's functions count one GPU.
    """
    if gpu_as_cpu:
        settings.GPU_AS_CPU.set("1")
    _restore_once()


@functools.cache
def _restore_once() -> None:
    old_python.restore()
    old_numpy.restore()
    old_rules.restore()
    # A spawned child unpickles this data before it imports the script again.
    usual = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {**usual(name), __name__: _RestoresWhenUnpickled()}


class _RestoresWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return restore, ()
