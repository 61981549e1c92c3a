"""Checks of a symbol's outputs and gradients.

A ``location`` gives the arguments in order or by name. NumPy arrays among them are converted to ``dtype``, or keep
their own type if that is "asnumpy".
"""

from __future__ import annotations

import time
import traceback
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet import ndarray as nd
from mxnet import symbol
from mxnet._frontend.types import DType, GradReqs
from mxnet.test_utils._comparison import as_numpy, assert_almost_equal, default_numeric_eps, get_tolerance
from reglue.core.devices import Context, current_context

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

__all__ = [
    "check_consistency",
    "check_numeric_gradient",
    "check_speed",
    "check_symbolic_backward",
    "check_symbolic_forward",
    "numeric_grad",
    "simple_forward",
]


def _by_name(given: Any, names: Sequence[str]) -> dict[str, Any]:
    return dict(given) if isinstance(given, Mapping) else dict(zip(names, () if given is None else given))


def _arrays(given: Any, names: Sequence[str], ctx: Context, dtype: Any) -> dict[str, Any]:
    def convert(values: Any) -> Any:
        if isinstance(values, nd.NDArray):
            return values.as_in_context(ctx)
        return nd.array(values, ctx, values.dtype if isinstance(dtype, str) and dtype == "asnumpy" else dtype)

    if isinstance(given, Mapping) and set(given) != set(names):
        raise ValueError(f"The symbol needs {sorted(names)}, but the arrays given are {sorted(given)}.")
    return {name: convert(values) for name, values in _by_name(given, names).items()}


def _inputs(
    sym: Any, location: Any, aux_states: Any, ctx: Context, dtype: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    return _arrays(location, sym.list_arguments(), ctx, dtype), _arrays(
        aux_states, sym.list_auxiliary_states(), ctx, dtype
    )


class _Gradients:
    """Buffers that start with noise, so that 'write', 'add' and 'null' can be told apart."""

    def __init__(self, arguments: Mapping[str, Any], requests: Mapping[str, str], stypes: Any, scale: float) -> None:
        self.requests, self.buffers = requests, {}
        for name in requests:
            like, stype = arguments[name], (stypes or {}).get(name, "default")
            noise = nd.array(np.random.normal(0, scale, like.shape), like.context, like.dtype)
            self.buffers[name] = noise if stype == "default" else noise.zeros_like().tostype(stype)
        self.before = {name: buffer.asnumpy() for name, buffer in self.buffers.items()}

    def check(self, name: str, wanted: Any, rtol: float | None, atol: float | None, equal_nan: bool = False) -> None:
        found, request = self.buffers[name], self.requests[name]
        if request == "null":
            wanted = self.before[name]
        elif request == "add":
            found = found.asnumpy() - self.before[name]
        assert_almost_equal(wanted, found, rtol, atol, (f"expected_{name}_grad", f"{name}_grad"), equal_nan)


def simple_forward(sym: Symbol, ctx: Context | None = None, is_train: bool = False, **inputs: Any) -> Any:
    """Run a symbol on NumPy inputs, and return its NumPy output, or a list of them."""
    ctx = ctx or current_context()
    executor = sym.bind(ctx, {name: nd.array(values, ctx) for name, values in inputs.items()})
    outputs = [output.asnumpy() for output in executor.forward(is_train)]
    return outputs[0] if len(outputs) == 1 else outputs


def check_symbolic_forward(
    sym: Symbol,
    location: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    ctx: Context | None = None,
    equal_nan: bool = False,
    dtype: DType = np.float32,
) -> Any:
    """Assert that the outputs in predict mode are ``expected``, which is in order or by name. Return them."""
    ctx = ctx or current_context()
    arguments, states = _inputs(sym, location, aux_states, ctx, dtype)
    outputs, names = sym.bind(ctx, arguments, aux_states=states).forward(), sym.list_outputs()
    wanted = [expected[name] for name in names] if isinstance(expected, Mapping) else expected
    for name, want, output in zip(names, wanted, outputs):
        assert_almost_equal(want, output, rtol, atol, (f"expected_{name}", name), equal_nan)
    return outputs


def check_symbolic_backward(
    sym: Symbol,
    location: Any,
    out_grads: Any,
    expected: Any,
    rtol: float | None = None,
    atol: float | None = None,
    aux_states: Any = None,
    grad_req: GradReqs = "write",
    ctx: Context | None = None,
    grad_stypes: Mapping[str, str] | None = None,
    equal_nan: bool = False,
    dtype: DType = np.float32,
) -> dict[str, Any]:
    """Assert that the gradients for ``out_grads`` are ``expected``, which is in order or by name. Return them."""
    ctx, names = ctx or current_context(), sym.list_arguments()
    arguments, states = _inputs(sym, location, aux_states, ctx, dtype)
    wanted = _by_name(expected, names)
    requests = dict.fromkeys(names, grad_req) if isinstance(grad_req, str) else _by_name(grad_req, names)
    gradients = _Gradients(arguments, {name: requests[name] for name in wanted}, grad_stypes, scale=1)
    executor = sym.bind(ctx, arguments, gradients.buffers, gradients.requests, states)
    executor.forward(is_train=True)
    if isinstance(out_grads, Mapping | list | tuple):
        heads = [out_grads[name] for name in sym.list_outputs()] if isinstance(out_grads, Mapping) else out_grads
        out_grads = list(_arrays(heads, list(map(str, range(len(heads)))), ctx, dtype).values())
    executor.backward(out_grads)
    for name, want in wanted.items():
        gradients.check(name, want, rtol, atol, equal_nan)
    return gradients.buffers


def numeric_grad(
    executor: Any,
    location: Mapping[str, Any],
    aux_states: Mapping[str, Any] | None = None,
    eps: float = 0.0001,
    use_forward_train: bool = True,
    dtype: DType = np.float32,
) -> dict[str, Any]:
    """Return central differences, ``eps`` wide, of the sum of the first output for each array in ``location``."""

    def output_at(name: str, values: Any) -> Any:
        executor.arg_dict[name][:] = values
        for key, state in (aux_states or {}).items():
            executor.aux_dict[key][:] = state
        return executor.forward(is_train=use_forward_train)[0].asnumpy().astype(float)

    for name, values in location.items():
        executor.arg_dict[name][:] = values
    gradients = {}
    for name, given in location.items():
        values = as_numpy(given).copy()
        gradients[name] = gradient = np.zeros(values.shape, dtype)
        for index in np.ndindex(values.shape) if values.dtype.kind == "f" else ():
            centre = values[index]
            values[index] = centre + eps / 2
            above = output_at(name, values)
            values[index] = centre - eps / 2
            gradient[index] = (above - output_at(name, values)).sum() / eps
            values[index] = centre
        executor.arg_dict[name][:] = values
    return gradients


def check_numeric_gradient(
    sym: Symbol,
    location: Any,
    aux_states: Any = None,
    numeric_eps: float | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    grad_nodes: Any = None,
    use_forward_train: bool = True,
    ctx: Context | None = None,
    grad_stype_dict: Mapping[str, str] | None = None,
    dtype: DType = np.float32,
) -> None:
    """Assert that the gradients of a randomly weighted sum of the output agree with finite differences.

    ``grad_nodes`` names the arguments to check, by default all; as a dict it also gives each one's ``grad_req``.
    """
    ctx = ctx or current_context()
    arguments, states = _inputs(sym, location, aux_states, ctx, dtype)
    arguments = {name: array.copy() for name, array in arguments.items()}
    initial_states = {name: array.asnumpy() for name, array in states.items()}
    names = arguments if grad_nodes is None else grad_nodes
    requests = grad_nodes if isinstance(grad_nodes, Mapping) else dict.fromkeys(names, "write")
    gradients = _Gradients(arguments, requests, grad_stype_dict, scale=0.01)
    output = sym.bind(ctx, arguments, aux_states=states).forward()[0]
    weights = {"_output_weights": nd.array(np.random.uniform(0.1, 1.1, output.shape), ctx, output.dtype)}
    weighted = sym[0] * symbol.var("_output_weights")
    executor = weighted.bind(ctx, arguments | weights, gradients.buffers, requests, states)
    executor.forward(is_train=True)
    executor.backward()
    step = get_tolerance(output, numeric_eps, default_numeric_eps())
    varied = {name: arguments[name].asnumpy() for name, request in requests.items() if request != "null"}
    differences = numeric_grad(executor, varied, initial_states, step, use_forward_train, dtype)
    for name in requests:
        gradients.check(name, differences.get(name), rtol, atol)


def check_consistency(
    sym: Any,
    ctx_list: Sequence[Mapping[str, Any]],
    scale: float = 1.0,
    grad_req: GradReqs = "write",
    arg_params: Mapping[str, Any] | None = None,
    aux_params: Mapping[str, Any] | None = None,
    rtol: Any = None,
    atol: Any = None,
    raise_on_err: bool = True,
    ground_truth: Mapping[str, Any] | None = None,
    equal_nan: bool = False,
    use_uniform: bool = False,
    rand_type: Any = np.float64,
) -> Mapping[str, Any]:
    """Assert that a symbol, or each of a list, gives the same under each set of ``simple_bind`` keywords.

    Arguments that ``arg_params`` lacks are random. The truth, by name of output or of the argument of a gradient, is
    ``ground_truth``, or else what the most precise executor gives; it is returned.
    """
    symbols = [sym] * len(ctx_list) if isinstance(sym, symbol.Symbol) else sym
    executors = [
        each.simple_bind(grad_req=grad_req, **keywords) for each, keywords in zip(symbols, ctx_list, strict=True)
    ]
    by_precision = sorted(executors, key=lambda executor: -np.dtype(executor.outputs[0].dtype).itemsize)

    def draw(shape: Any) -> Any:
        values = np.random.uniform(-0.92, 0.92, shape) if use_uniform else np.random.standard_normal(shape)
        return (values * scale).astype(rand_type)

    given = {**(arg_params or {}), **(aux_params or {})}
    values = {name: draw(array.shape) for name, array in executors[0].arg_dict.items()} | given
    heads = [np.random.uniform(-1, 1, output.shape).astype(output.dtype) for output in by_precision[-1].outputs]

    def results(executor: Any, is_train: bool) -> dict[str, Any]:
        for name, array in (executor.arg_dict | executor.aux_dict).items():
            array[:] = values.get(name, 0)
        outputs = executor.forward(is_train)
        found = dict(zip(symbols[0].list_outputs(), outputs))
        if is_train:
            executor.backward([nd.array(head, y.context, y.dtype) for head, y in zip(heads, outputs)])
            found |= {name: gradient for name, gradient in executor.grad_dict.items() if gradient is not None}
        return found

    for is_train in (False,) if grad_req == "null" else (False, True):
        runs = [results(executor, is_train) for executor in by_precision]
        truth = runs[0] if ground_truth is None else ground_truth
        try:
            for run in runs:
                for name, array in run.items():
                    assert_almost_equal(array, truth[name], rtol, atol, (name, "truth"), equal_nan)
        except AssertionError:
            if raise_on_err:
                raise
            traceback.print_exc()
    return truth


def check_speed(
    sym: Symbol,
    location: Mapping[str, Any] | None = None,
    ctx: Context | None = None,
    N: int = 20,
    grad_req: GradReqs | None = None,
    typ: str = "whole",
    **kwargs: Any,
) -> float:
    """Return the mean seconds of a 'forward' pass, or of the 'whole' with backward. Keywords are input shapes."""
    if typ not in ("whole", "forward"):
        raise ValueError(f"typ must be 'whole' or 'forward', but it is {typ!r}.")
    shapes = {name: values.shape for name, values in (location or {}).items()} | kwargs
    executor = sym.simple_bind(ctx or current_context(), grad_req or "write", **shapes)
    for name, array in executor.arg_dict.items():
        array[:] = location[name] if location and name in location else np.random.standard_normal(array.shape)

    def finish_after(passes: int) -> float:
        for _ in range(passes):
            executor.forward(is_train=typ == "whole")
            if typ == "whole":
                executor.backward(executor.outputs)
        nd.waitall()
        return time.perf_counter()

    start = finish_after(1)
    return (finish_after(N) - start) / N
