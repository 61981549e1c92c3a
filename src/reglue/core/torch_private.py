"""The one door to torch's private names. Each is tried once. If it is gone or has changed, public code stands in."""

import functools
import multiprocessing
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

Function = Callable[..., Any]
PRESENT: dict[str, bool] = {}  # for each name that has been tried, whether it works


def _door(path: str, probe: Callable[[Any], Any], fallback: Any) -> Any:
    try:
        found = operator.attrgetter(path)(torch)
        with torch.inference_mode(False), torch.enable_grad():
            probe(found)
    except (AttributeError, TypeError, RuntimeError):
        PRESENT[path] = False
        return fallback
    PRESENT[path] = True
    return found


def _ones(*shape: int) -> Tensor:
    return torch.ones(shape or 1, dtype=torch.float32, device="cpu")


def _lists(count: int) -> list[list[Tensor]]:
    return [[_ones()] for _ in range(count)]


# Memory


def _is_alias(a: Tensor, b: Tensor) -> bool:
    return a.layout is b.layout is torch.strided and a.untyped_storage() is b.untyped_storage()


is_alias: Callable[[Tensor, Tensor], bool] = _door("_C._is_alias_of", lambda f: f(_ones(), _ones()), _is_alias)


def _as_plain_tensors(function: Function, args: Sequence[Any], kwargs: Any) -> Any:
    return Tensor.__torch_function__(function, (), args, kwargs)  # type: ignore[no-untyped-call]


_subclasses_off = _door("_C.DisableTorchFunctionSubclass", lambda scope: scope(), None)


def as_plain_tensors(function: Function, args: Sequence[Any], kwargs: Any) -> Any:
    """Call a function of torch without asking the ``__torch_function__`` of its arguments."""
    if _subclasses_off is None:
        return _as_plain_tensors(function, args, kwargs)
    with _subclasses_off():
        return function(*args, **kwargs)


# The tape

# It is not run, which would start the engine's threads: a child that is forked later would miss them.
_engine = _door("autograd.graph._engine_run_backward", lambda run: run.__code__.co_varnames.index("t_outputs"), None)


def run_backward(roots: Sequence[Tensor], seeds: Sequence[Tensor], retain_graph: bool) -> None:
    """The seeds must fit their roots. Checking that is most of what the public function adds."""
    if _engine is None:
        torch.autograd.backward(roots, seeds, retain_graph)
    else:
        _engine(tuple(roots), tuple(seeds), retain_graph, False, (), allow_unreachable=True, accumulate_grad=True)


_set_grad_enabled = _door("_C._set_grad_enabled", lambda f: f(True), torch.set_grad_enabled)


def without_gradients(function: Function, *args: Any) -> Any:
    """Call ``function`` as under ``torch.no_grad()``, which costs several times as much. Gradients must be on."""
    try:
        _set_grad_enabled(False)
        return function(*args)
    finally:
        _set_grad_enabled(True)


def bare_apply(function: type[torch.autograd.Function]) -> Function:
    """Return ``function.apply`` without its wrapper for functorch, which costs 10 microseconds."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


@functools.cache
def saved_fields(node_type: type) -> list[str]:
    """The attributes under which a node of the tape keeps tensors. Reading one fails once backward has freed it."""
    if issubclass(node_type, torch.autograd.function.BackwardCFunction):
        return ["saved_tensors"]
    names = dir(node_type)
    of_tensors = [name.removeprefix("_raw") for name in names if name.startswith("_raw_saved_")]
    return of_tensors or [name for name in names if name.startswith("_saved_") and not _HAS_RAW_FIELDS]


_HAS_RAW_FIELDS = hasattr(getattr(getattr(torch._C, "_functions", None), "ExpBackward0", None), "_raw_saved_result")


# Updates of many tensors at once


def _each(method: Function) -> Function:
    def run(targets: Sequence[Tensor], others: Any, **settings: Any) -> list[Tensor]:
        others = others if isinstance(others, list | tuple) else [others] * len(targets)
        return [method(target, other, **settings) for target, other in zip(targets, others, strict=True)]

    return run


add_each_: Function = _door("_foreach_add_", lambda f: f(*_lists(2), alpha=2.0), _each(Tensor.add_))
copy_each_: Function = _door("_foreach_copy_", lambda f: f(*_lists(2)), _each(Tensor.copy_))
multiply_each: Function = _door("_foreach_mul", lambda f: f(*_lists(1), 2.0), _each(Tensor.mul))
multiply_each_: Function = _door("_foreach_mul_", lambda f: f(*_lists(1), 2.0), _each(Tensor.mul_))

_SHARED = {"lr": 1.0, "weight_decay": 0.0, "maximize": False}
_SGD = {"momentum": 0.5, "dampening": 0.5, "nesterov": False, "is_first_step": False}
_ADAM = {"beta1": 0.5, "beta2": 0.5, "eps": 1.0, "amsgrad": False}
# Without these two, the formulas take several passes.
fused_sgd_: Function | None = _door("_fused_sgd_", lambda f: f(*_lists(3), **_SHARED, **_SGD), None)
fused_adam_: Function | None = _door("_fused_adam_", lambda f: f(*_lists(4), [], [_ones()], **_SHARED, **_ADAM), None)


# Kernels


def _softmax_gradient(gradient: Tensor, output: Tensor, axis: int, _: torch.dtype) -> Tensor:
    return output * (gradient - (gradient * output).sum(axis, keepdim=True))


def _log_softmax_gradient(gradient: Tensor, output: Tensor, axis: int, _: torch.dtype) -> Tensor:
    return gradient - output.exp() * gradient.sum(axis, keepdim=True)


def _with_softmax(function: Function) -> Any:
    return function(_ones(), _ones(), 0, torch.float32)


softmax_gradient: Function = _door("_softmax_backward_data", _with_softmax, _softmax_gradient)
log_softmax_gradient: Function = _door("_log_softmax_backward_data", _with_softmax, _log_softmax_gradient)
# It takes the data, the positions, no weights, and 0 for no reduction.
negated_pick: Function = _door(
    "_C._nn.nll_loss",
    lambda f: f(_ones(1, 2), _ones().long(), None, 0),
    lambda data, positions, *_: F.nll_loss(data, positions, reduction="none"),
)
# It takes two tensors, and 0 for no reduction.
squared_error: Function = _door(
    "_C._nn.mse_loss", lambda f: f(_ones(), _ones(), 0), lambda lhs, rhs, _: F.mse_loss(lhs, rhs, reduction="none")
)


def _standard_gamma(shapes: Tensor, stream: torch.Generator) -> Tensor:
    """torch's public sampler takes no generator, so NumPy's is seeded from ours."""
    seed = int(torch.randint(2**62, (), generator=stream, device=stream.device))
    drawn = np.random.default_rng(seed).standard_gamma(shapes.double().cpu().numpy())
    return torch.as_tensor(drawn).to(shapes)


standard_gamma: Callable[[Tensor, torch.Generator], Tensor] = _door(
    "_standard_gamma", lambda f: f(_ones(), torch.Generator()), _standard_gamma
)


# Whether this process was forked after its parent had used CUDA. If that cannot be told, it may have been.
is_in_bad_fork: Callable[[], bool] = _door(
    "cuda._is_in_bad_fork", lambda f: f(), lambda: multiprocessing.parent_process() is not None
)


def has_lapack() -> bool:
    return bool(_door("_C.has_lapack", bool, torch.backends.mkl.is_available()))


def compile_with_inductor(graph: Any, inputs: list[Any]) -> Any:
    """A backend for ``torch.compile``, with two settings that the public one lacks."""
    try:
        from torch import _inductor
        from torch._functorch import config

        config.donated_buffer = False  # for retain_graph; backward reads it, so it stays off
    except (ImportError, AttributeError):
        return graph.forward
    return _inductor.compile(graph, inputs, {"size_asserts": False})  # the plan has checked them


# oneDNN's kernels. They are tried at first use, which starts the library, and are None where it is missing.


def _onednn(name: str, *arguments: Any) -> Any:
    return _door(f"ops.mkldnn.{name}", lambda f: f(*arguments), None) if torch.backends.mkldnn.is_available() else None


NO_ACTIVATION: Any = "none", [], ""


@functools.cache
def onednn_linear() -> Function | None:
    """It takes the data, a weight of (units, features), a bias or None, and an activation."""
    return _onednn("_linear_pointwise.default", _ones(1, 1), _ones(1, 1), None, *NO_ACTIVATION)  # type: ignore[no-any-return]


@functools.cache
def onednn_pack_linear() -> Function | None:
    """It takes a weight, and the number of rows to expect."""
    return _onednn("_reorder_linear_weight.default", _ones(1, 1), 1)  # type: ignore[no-any-return]


class Convolutions(NamedTuple):
    """Each takes the padding, stride, dilation and groups after its tensors."""

    pack: Function  # a weight; then the shape of the data
    run: Function  # the data, a weight and a bias; then an activation
    add_to: Function  # the tensor to add to, the data, a weight and a bias; then ADD or ADD_AND_RECTIFY


ADD: Any = "add", 1.0, None, [], None
ADD_AND_RECTIFY: Any = "add", 1.0, "relu", [], None


@functools.cache
def onednn_convolution() -> Convolutions | None:
    image, window = _ones(1, 1, 1, 1), ([0, 0], [1, 1], [1, 1], 1)
    found = Convolutions(
        _onednn("_reorder_convolution_weight.default", image, *window, [1, 1, 1, 1]),
        _onednn("_convolution_pointwise.default", image, image, None, *window, *NO_ACTIVATION),
        _onednn("_convolution_pointwise_.binary", image + 0, image, image, None, *window, *ADD),
    )
    return None if None in found else found


def try_all() -> None:
    """Complete ``PRESENT``."""
    for door in (has_lapack, onednn_linear, onednn_pack_linear, onednn_convolution):
        door()
