"""Checks of blocks and optimizers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from mxnet import autograd
from mxnet import ndarray as nd
from mxnet._frontend.types import DType
from mxnet.test_utils._comparison import assert_almost_equal, compare_ndarray_tuple
from mxnet.test_utils._inputs import rand_ndarray

if TYPE_CHECKING:
    from mxnet.optimizer import Optimizer

__all__ = ["check_gluon_hybridize_consistency", "compare_optimizer"]


def check_gluon_hybridize_consistency(
    net_builder: Callable[[], Any],
    data_l: Sequence[Any],
    numpy_func: Callable[..., Any] | None = None,
    test_grad: bool = True,
    rtol: float = 0.0001,
    atol: float = 0.0001,
) -> None:
    """Assert that a block gives the same output and input gradients hybridized as not, and as ``numpy_func``."""
    net, runs = net_builder(), []
    net.initialize()
    for hybridized in (False, True):
        net.hybridize(hybridized)
        inputs = [array.copy() for array in data_l]
        for array in inputs if test_grad else ():
            array.attach_grad()
        with autograd.record() if test_grad else autograd.pause():
            output = net(*inputs)
        if test_grad:
            output.backward()
        runs.append((output, *(array.grad for array in inputs)))
    compare_ndarray_tuple(runs[0], runs[1], rtol, atol)
    if numpy_func is not None:
        assert_almost_equal(runs[0][0], numpy_func(*(array.asnumpy() for array in data_l)), rtol, atol)


def compare_optimizer(
    opt1: Optimizer,
    opt2: Optimizer,
    shape: Any,
    dtype: DType,
    w_stype: str = "default",
    g_stype: str = "default",
    rtol: float = 0.0001,
    atol: float = 1e-05,
    compare_states: bool = True,
    ntensors: int = 1,
) -> None:
    """Assert that two optimizers make the same step from a random weight and gradient.

    ``opt1`` gets dense arrays, one at a time. ``opt2`` gets the given storage types, and, if ``shape`` is a list, the
    first ``ntensors`` of its weights in one call.
    """

    def draw(size: Any, stype: str, density: float | None) -> Any:
        return (
            nd.random.uniform(shape=size, dtype=dtype)
            if stype == "default"
            else rand_ndarray(size, stype, density, dtype)
        )

    shapes = shape[:ntensors] if isinstance(shape, list) else [shape]
    weights, gradients = [draw(size, w_stype, 1) for size in shapes], [draw(size, g_stype, None) for size in shapes]
    states = [opt2.create_state_multi_precision(index, weight) for index, weight in enumerate(weights)]
    wanted = []
    for index, pair in enumerate(zip(weights, gradients)):
        weight, gradient = (array.tostype("default") for array in pair)
        state = opt1.create_state_multi_precision(index, weight)
        if compare_states:
            compare_ndarray_tuple(state, states[index])
        opt1.update_multi_precision(index, weight, gradient, state)
        wanted.append((weight, state if compare_states else None))
    if isinstance(shape, list):
        opt2.update_multi_precision(list(range(len(shapes))), weights, gradients, states)
    else:
        opt2.update_multi_precision(0, weights[0], gradients[0], states[0])
    compare_ndarray_tuple(tuple(wanted), tuple(zip(weights, states)), rtol, atol)
