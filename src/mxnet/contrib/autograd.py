"""The first autograd API, in which recording and training were one switch. New code uses ``mx.autograd``."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from mxnet import autograd
from mxnet.autograd import mark_variables
from mxnet.base import _as_list
from mxnet.ndarray import NDArray, zeros_like
from reglue.array import tape

__all__ = [
    "NDArray",
    "TrainingStateScope",
    "backward",
    "compute_gradient",
    "grad",
    "grad_and_loss",
    "mark_variables",
    "set_is_training",
    "test_section",
    "train_section",
    "zeros_like",
]


def set_is_training(is_train: bool) -> bool:
    """Switch recording and training on or off together, and return whether this thread was recording."""
    autograd.set_training(is_train)
    return autograd.set_recording(is_train)


class TrainingStateScope(tape.ModeScope):
    """Within this scope, recording and training are both ``enter_state``."""

    def __init__(self, enter_state: bool) -> None:
        super().__init__(enter_state, enter_state)


def train_section() -> TrainingStateScope:
    """Within this scope, operations are recorded in training mode."""
    return TrainingStateScope(True)


def test_section() -> TrainingStateScope:
    """Within this scope, operations run in predict mode and are not recorded."""
    return TrainingStateScope(False)


def backward(outputs: Any, out_grads: Any = None, retain_graph: bool = False) -> None:
    """Compute the gradients of ``outputs``, weighted by ``out_grads``, for the marked variables."""
    autograd.backward(outputs, out_grads, retain_graph)


def compute_gradient(outputs: Any) -> None:
    """An older spelling of ``backward``."""
    backward(outputs)


def grad_and_loss(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """Return a function that gives the gradients of ``func``, for the arguments ``argnum`` or all, and its result."""

    @functools.wraps(func)
    def differentiated(*args: Any) -> tuple[list[Any], Any]:
        variables = list(args) if argnum is None else [args[position] for position in _as_list(argnum)]
        for variable in variables:
            variable.attach_grad()
        with train_section():
            result = func(*args)
        backward(result)
        return [variable.grad for variable in variables], result

    return differentiated


def grad(func: Callable[..., Any], argnum: int | Sequence[int] | None = None) -> Callable[..., Any]:
    """As ``grad_and_loss``, without the result."""
    both = grad_and_loss(func, argnum)
    return functools.wraps(func)(lambda *args: both(*args)[0])
