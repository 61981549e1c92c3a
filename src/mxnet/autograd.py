"""Recording operations so that they can be differentiated."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mxnet._frontend.dispatch import Symbolic
from mxnet.base import _as_list
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol.symbol import Symbol
from reglue.array import tape
from reglue.array.array import Array
from reglue.core.errors import MXNetTypeError, MXNetValueError, entry_point
from reglue.core.modes import state
from reglue.graph.history import entry_of

__all__ = [
    "Function",
    "NDArray",
    "backward",
    "get_symbol",
    "grad",
    "is_recording",
    "is_training",
    "mark_variables",
    "pause",
    "predict_mode",
    "record",
    "set_recording",
    "set_training",
    "train_mode",
]

Arrays = NDArray | Sequence[NDArray]


def record(train_mode: bool = True) -> tape.ModeScope:
    """Within this scope, operations are kept so that they can be differentiated.

    Only what is computed from a variable is kept: an array with ``attach_grad``, or a parameter. The scope applies to
    this thread alone.

    Args:
        train_mode: Whether Dropout, BatchNorm and their like behave as in training.

    Example:
        >>> x = nd.array([1, 2])
        >>> x.attach_grad()
        >>> with autograd.record():
        ...     y = x**3
        >>> y.backward()
        >>> x.grad.asnumpy().tolist()
        [3.0, 12.0]
    """
    return tape.ModeScope(recording=True, training=train_mode)


def pause(train_mode: bool = False) -> tape.ModeScope:
    """Within this scope, nothing is recorded, even inside ``record``.

    Args:
        train_mode: Whether Dropout, BatchNorm and their like behave as in training.

    Example:
        >>> with autograd.record(), autograd.pause():
        ...     print(autograd.is_recording(), autograd.is_training())
        False False
    """
    return tape.ModeScope(recording=False, training=train_mode)


def train_mode() -> tape.ModeScope:
    """Within this scope, Dropout, BatchNorm and their like behave as in training.

    Example:
        >>> with autograd.train_mode():
        ...     print(autograd.is_recording(), autograd.is_training())
        False True
    """
    return tape.ModeScope(recording=None, training=True)


def predict_mode() -> tape.ModeScope:
    """Within this scope, Dropout, BatchNorm and their like behave as in prediction.

    Example:
        >>> with autograd.record(), autograd.predict_mode():
        ...     print(autograd.is_recording(), autograd.is_training())
        True False
    """
    return tape.ModeScope(recording=None, training=False)


def is_recording() -> bool:
    """Return whether this thread is recording.

    Example:
        >>> with autograd.record():
        ...     print(autograd.is_recording())
        True
    """
    if state.trace is not None:
        state.trace.read_mode("recording")
    return state.recording


def is_training() -> bool:
    """Return whether this thread is in training mode.

    Example:
        >>> with autograd.record(train_mode=False):
        ...     print(autograd.is_training())
        False
    """
    if state.trace is not None:
        state.trace.read_mode("training")
    return state.training


def set_recording(is_recording: bool) -> bool:
    """Switch recording on or off, and return what it was."""
    return _switch("recording", bool(is_recording))


def set_training(train_mode: bool) -> bool:
    """Switch training mode on or off, and return what it was."""
    return _switch("training", bool(train_mode))


def _switch(mode: str, value: bool) -> bool:
    previous: bool = getattr(state, mode)
    if state.trace is None:
        setattr(state, mode, value)
    else:
        state.trace.read_mode(mode)
        state.trace.set_mode(mode, value)
    return previous


def _arrays(given: Any, optional: bool = False) -> list[Any]:
    arrays = [each._array() if isinstance(each, Symbolic) and each._has_value else each for each in _as_list(given)]  # type: ignore[attr-defined]
    for each in arrays:
        if not isinstance(each, Array) and not (optional and each is None):
            raise MXNetTypeError(f"autograd works on NDArrays, but was given a {type(each).__name__}.")
    return arrays


@entry_point
def mark_variables(variables: Arrays, gradients: Arrays, grad_reqs: str | Sequence[str] = "write") -> None:
    """Make arrays variables, whose gradients will go to the given arrays.

    Args:
        variables: An array, or a list of them.
        gradients: For each, an array of the same shape.
        grad_reqs: "write", "add" or "null", for all of them or as a list.

    Example:
        >>> x, gradient = nd.array([3]), nd.array([100])
        >>> autograd.mark_variables(x, gradient, "add")
        >>> with autograd.record():
        ...     y = x * x
        >>> y.backward()
        >>> gradient.asnumpy().tolist()
        [106.0]
    """
    variables, gradients = _arrays(variables), _arrays(gradients)
    requests = [grad_reqs] * len(variables) if isinstance(grad_reqs, str) else grad_reqs
    for variable, gradient, request in zip(variables, gradients, requests, strict=True):
        tape.mark_variable(variable, gradient, request)


@entry_point
def backward(
    heads: Arrays,
    head_grads: NDArray | Sequence[NDArray | None] | None = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Compute the gradient of the sum of ``heads``, each weighted by its head gradient, for every variable.

    Args:
        heads: A recorded array or a list of them, such as the loss on each device.
        head_grads: For each head, weights in its shape, or None for ones.
        retain_graph: Keep what was recorded, so that ``backward`` can be called again.
        train_mode: What ``is_training()`` says to custom gradients during the pass.

    Example:
        >>> x = nd.array([3])
        >>> x.attach_grad()
        >>> with autograd.record():
        ...     losses = [x * x, 10 * x]
        >>> autograd.backward(losses)
        >>> x.grad.asnumpy().tolist()
        [16.0]
    """
    tape.backward(_arrays(heads), None if head_grads is None else _arrays(head_grads, True), retain_graph, train_mode)


@entry_point
def grad(
    heads: Arrays,
    variables: Arrays,
    head_grads: NDArray | Sequence[NDArray | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    train_mode: bool = True,
) -> list[NDArray]:
    """Return the gradients for ``variables`` as a list of new arrays. Their ``grad`` stays as it is.

    Args:
        heads: A recorded array, or a list of them.
        variables: An array with ``attach_grad``, or a list of them.
        head_grads: For each head, weights in its shape, or None for ones.
        retain_graph: Keep what was recorded, so that it can be used again. By default this is ``create_graph``.
        create_graph: Record the gradients too, so that they can be differentiated in turn.
        train_mode: What ``is_training()`` says to custom gradients during the pass.

    Example:
        >>> x = nd.array([2])
        >>> x.attach_grad()
        >>> with autograd.record():
        ...     (slope,) = autograd.grad(x**3, [x], create_graph=True)
        >>> slope.backward()
        >>> slope.asnumpy().tolist(), x.grad.asnumpy().tolist()
        ([12.0], [12.0])
    """
    weights = None if head_grads is None else _arrays(head_grads, True)
    retain = create_graph if retain_graph is None else retain_graph
    found: list[Any] = tape.gradients(_arrays(heads), _arrays(variables), weights, retain, create_graph, train_mode)
    return found


@entry_point
def get_symbol(x: NDArray) -> Symbol:
    """Return the recorded operators that made ``x`` as a symbol, whose inputs are named var0, var1 and so on."""
    return Symbol._of_entries([entry_of(_arrays(x)[0])])


class Function:
    """A computation with its own gradient. Define ``forward`` and ``backward``; call each instance once.

    Example:
        >>> class StraightThrough(autograd.Function):
        ...     def forward(self, x):
        ...         return x.round()
        ...
        ...     def backward(self, gradient):
        ...         return gradient
        >>> x = nd.array([0.7])
        >>> x.attach_grad()
        >>> with autograd.record():
        ...     y = 5 * StraightThrough()(x)
        >>> y.backward()
        >>> y.asnumpy().tolist(), x.grad.asnumpy().tolist()
        ([5.0], [5.0])
    """

    _used = False
    saved_tensors: tuple[Any, ...] = ()

    def save_for_backward(self, *args: Any) -> None:
        """Keep values for ``backward``, which finds them in ``saved_tensors``."""
        self.saved_tensors = args

    def forward(self, *inputs: Any) -> Any:
        """Return the output, or several. Nothing is recorded here."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def backward(self, *output_grads: Any) -> Any:
        """Return one gradient for each input, from one for each output."""
        raise NotImplementedError(f"{type(self).__name__} must define backward.")

    @entry_point
    def __call__(self, *inputs: NDArray) -> Any:
        if self._used:
            raise MXNetValueError(f"This {type(self).__name__} has been called already. Make one for each call.")
        self._used = True
        tape.leave_trace("calls an autograd.Function")
        arrays = _arrays(list(inputs))
        with tape.ModeScope(recording=False, training=None):
            result = self.forward(*arrays)
        tapes = [tape.tracked(array) for array in arrays] if state.recording else []
        if all(tensor is None for tensor in tapes):
            return result
        # Record copies: an output that forward saved would otherwise form a reference cycle with its own node.
        outputs = [each._wrap(each._data.clone(), each._ctx) for each in _arrays(result)]
        for output, tensor in zip(outputs, _FunctionOnTape.apply(self, outputs, *tapes)):  # type: ignore[no-untyped-call]
            tape.put_on_tape(output, tensor)
        return type(result)(outputs) if isinstance(result, list | tuple) else outputs[0]


class _FunctionOnTape(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, function: Function, outputs: list[Array], *tapes: Tensor | None) -> tuple[Tensor, ...]:
        ctx.function, ctx.like = function, [(type(each), each._ctx, each._data.dtype) for each in outputs]
        ctx.types = [None if tensor is None else tensor.dtype for tensor in tapes]
        return tuple(each._data.data if each._data.is_floating_point() else each._data.double() for each in outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        given = [
            cls._wrap(gradient.detach().to(dtype, memory_format=torch.contiguous_format, copy=True), context)
            for gradient, (cls, context, dtype) in zip(gradients, ctx.like)
        ]
        with tape.ModeScope(recording=False, training=None), torch.enable_grad():
            found = _arrays(ctx.function.backward(*given), optional=True)
        if len(found) != len(ctx.types):
            name = type(ctx.function).__name__
            raise MXNetValueError(f"{name}.backward returned {len(found)} gradients for {len(ctx.types)} inputs.")
        return (
            None,
            None,
            *(None if g is None or dtype is None else g._data.to(dtype) for g, dtype in zip(found, ctx.types)),
        )
