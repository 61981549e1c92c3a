"""MXNet's autograd, kept on torch's tape."""

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Self, overload

import torch
from torch import Tensor

from reglue.array import links
from reglue.array.array import Array
from reglue.array.links import Link
from reglue.core import gpus, torch_private
from reglue.core.allocator import keep_freed_memory
from reglue.core.errors import Invalid, MXNetError, MXNetValueError
from reglue.core.modes import state
from reglue.core.report import OperandInfo, operator_error
from reglue.core.storage import share_storage, storage_of, writable
from reglue.ops.call import Call, as_list
from reglue.ops.gradients import has_only_zero_gradients, with_gradient, with_zero_gradients
from reglue.ops.registry import Run

FREED = "backward through the graph a second time"  # how torch's error says it
_generation = 0  # counts the backward passes that freed their graph
_whole = [object()]  # marks the nodes whose history is known not to be freed


class ModeScope:
    """Switches recording and training within a ``with`` block. None leaves a mode as it is."""

    def __init__(self, recording: bool | None, training: bool | None) -> None:
        self._modes = recording, training
        self._outer: list[tuple[Any, ...]] = []

    def __enter__(self) -> Self:
        self._outer.append((state.recording, state.training, state.pinned_recording, state.pinned_training))
        set_modes(*self._modes)
        return self

    def __exit__(self, *exception: object) -> None:
        state.recording, state.training, state.pinned_recording, state.pinned_training = self._outer.pop()


Scope = ModeScope  # as pickles of 0.1.0 name it


def set_modes(recording: bool | None, training: bool | None) -> None:
    if recording is not None:
        if recording:
            leave_trace("starts recording gradients")
        state.recording = state.pinned_recording = recording
    if training is not None:
        state.training = state.pinned_training = training


def leave_trace(reason: str) -> None:
    """Tell the current trace, if any, that the block does something which no graph can hold."""
    if state.trace is not None:
        state.trace.abandon(reason)


class BackwardPass(NamedTuple):
    """One backward pass."""

    retains: bool  # its graph may be used again
    delivers: bool  # its gradients go to the buffers of the variables


class Sink:
    """Where the gradient of a variable goes."""

    def __init__(self, buffer: Array, grad_req: str) -> None:
        self.buffer = buffer
        self.grad_req = grad_req
        self.fresh = False  # set by backward, cleared by whoever applies the gradient
        self.claimed_by: BackwardPass | None = None
        storage_of(buffer._data).takes_gradients = True

    def __call__(self, gradients: tuple[Tensor | None]) -> tuple[None]:
        self.fresh = True
        gradient, is_begun = gradients[0], self.claimed_by is not None and self.claimed_by is state.backward
        if is_begun and gradient is None:
            return (None,)
        buffer = writable(self.buffer._data)
        if gradient is not None and gradient.requires_grad:
            gradient = gradient.detach()
        if is_begun or self.grad_req == "add":
            if gradient is not None:
                buffer.add_(gradient.to(buffer.dtype))
        elif gradient is None:
            buffer.zero_()
        elif gradient.is_sparse:
            buffer.zero_().add_(gradient)
        else:
            buffer.copy_(gradient)
        return (None,)  # so that torch keeps no copy of its own


class SparseSink(Sink):
    def __call__(self, gradients: tuple[Tensor | None]) -> tuple[None]:
        self.buffer._data.take_gradient(gradients[0], self.grad_req == "add")  # type: ignore[attr-defined]
        self.fresh = True
        return (None,)


def claim_buffers(tensors: Iterable[Tensor]) -> list[Tensor | None]:
    """Return for each tensor the buffer that the caller is to write its gradient to, or None if it goes by the tape.

    Whatever else reaches such a variable in this pass is added to that.
    """
    current, buffers = state.backward, []
    delivers = current is not None and current.delivers
    for tensor in tensors:
        sink, claimed = delivers and tensor.__dict__.get("_sink"), None
        if sink and sink.claimed_by is not current:
            buffer = sink.buffer._data
            storage = storage_of(buffer)
            if buffer.dtype is tensor.dtype and buffer.shape == tensor.shape and not storage.on_tape:
                storage.count_write()
                sink.claimed_by, claimed = current, buffer
        buffers.append(claimed)
    return buffers


class Leaf:
    """Makes an array a variable. The sink is a separate object, as a cycle through torch's node is never freed."""

    def __init__(self, tensor: Tensor, sink: Sink) -> None:
        self.sink = sink
        with torch.inference_mode(False), torch.enable_grad():
            self._node = tensor.view_as(tensor).grad_fn.next_functions[0][0]  # type: ignore[union-attr]
        self._node.register_prehook(sink)  # type: ignore[union-attr]


def mark_variable(array: Array, buffer: Array | None, grad_req: str) -> None:
    """Cut ``array`` from what made it, and send its future gradients to ``buffer``."""
    if grad_req not in ("write", "add", "null"):
        raise MXNetValueError(f"grad_req must be 'write', 'add' or 'null', but it is {grad_req!r}.")
    array._tape = array._leaf = array._history = None
    array._stops_gradient = False
    storage_of(array._data)  # so that kernels can tell that its writes are counted
    if grad_req != "null" and buffer is not None:
        data = array._data.stand_in() if array._is_sparse else array._data  # type: ignore[attr-defined]
        array._tape = tensor = (data.data if data.is_floating_point() else data.double()).requires_grad_()
        share_storage(array._data, tensor).on_tape = True
        array._leaf = Leaf(tensor, (SparseSink if buffer._is_sparse else Sink)(buffer, grad_req))
        if grad_req == "write" and not buffer._is_sparse and buffer._data.device == tensor.device:
            tensor.__dict__["_sink"] = array._leaf.sink


@overload
def tracked(array: Array) -> Tensor | None: ...
@overload
def tracked(array: Array, links_stay: bool) -> Tensor | Link | None: ...
def tracked(array: Array, links_stay: bool = False) -> Tensor | Link | None:
    """As ``place_of``, for each input of what is being recorded, whose values the tape may then hold."""
    if storage := array._data.__dict__.get("_storage"):
        storage.is_unread, storage.on_tape = False, True
    tensor = array._tape
    if tensor is None or array._leaf:
        return tensor
    return tensor if array._generation == _generation and (links_stay or type(tensor) is not Link) else place_of(array)


def place_of(array: Array) -> Tensor | None:
    """Return the array's tensor on the tape. Once backward has freed its history, an array is a constant."""
    tensor = array._tape
    if isinstance(tensor, Link):
        tensor = array._tape = tensor.on_tape()
    if tensor is not None and array._generation != _generation and array._leaf is None:
        array._generation = _generation
        if _is_freed(tensor):
            tensor = array._tape = array._history = None
    return tensor


def _root(array: Array) -> Tensor | None:
    """Return the array's tensor on the tape, even if its history is freed."""
    return array._tape.on_tape() if isinstance(array._tape, Link) else array._tape


def _doubt_all(gradients: object) -> None:
    _whole[0] = object()


def _is_freed(tensor: Tensor) -> bool:
    """A history that was found whole is not walked again until a backward pass enters it: it may be a running total."""
    root: Any = tensor.grad_fn
    pending, seen, holders, whole = [root], set(), [], _whole[0]
    while pending:
        node = pending.pop()
        if node is None or node in seen or node.metadata.get("whole") is whole:
            continue
        seen.add(node)
        if names := torch_private.saved_fields(node.__class__):
            holders.append(node)
        try:
            for name in names:
                getattr(node, name)
        except RuntimeError:
            return True
        pending += [following for following, _ in node.next_functions]
    for node in holders:
        if "hook" not in node.metadata:
            node.metadata["hook"] = node.register_prehook(_doubt_all).id
    if root is not None:
        root.metadata["whole"] = whole
    return False


def put_on_tape(
    array: Array, tensor: Tensor | Link, stops_gradient: bool = False, history: tuple[Any, ...] | None = None
) -> None:
    array._tape = tensor
    array._history = history
    array._generation = _generation
    if stops_gradient or array._stops_gradient:
        array._stops_gradient = stops_gradient


def standing_for(data: Tensor, path: Tensor) -> Tensor:
    """Return ``data`` with the gradient of ``path``. It keeps its memory, so views of either are views of both."""
    return with_gradient(data, [path], lambda gradient: gradient) if data.is_floating_point() else path


def _as_float(value: Tensor, path: Tensor) -> Tensor:
    """The integers ``value`` as float64, with the gradient of ``path``."""
    return with_gradient(value.double(), [path], lambda gradient: gradient.to(path.dtype))


def run_recorded(
    call: Call, inputs: Sequence[Array], tapes: Sequence[Tensor | None], run: Run
) -> list[tuple[Tensor, Tensor, bool]]:
    """Return for each output its value, its tensor on the tape, and whether it stops gradients."""
    tensors, reached, integers = [], [], {}
    for position, (array, tensor) in enumerate(zip(inputs, tapes)):
        if tensor is None:
            tensor = array._data
        elif position in call.blocked or array._stops_gradient:
            reached.append(tensor)
            tensor = array._data
        elif tensor.dtype is not array._data.dtype:
            integers[position] = _as_float(array._data, tensor)
            tensor = array._data
        tensors.append(tensor)
    results = paths = call.run(tensors, run)
    if len(results) == 1 and results[0].requires_grad and not (reached or integers):  # as it nearly always is
        return [(results[0], results[0], False)]
    if (
        call.differentiable
        and call.op.differentiates_integers
        and (integers or not (results[0].is_floating_point() or results[-1].is_floating_point()))
        and "subgraphs" not in call.values
    ):
        if call.values.get("scalar") and not results[0].is_floating_point():  # the scalar was cut down to an integer
            call = call.replace(scalar=int(call.values["scalar"]))
        paths = _run_as_floats(call, tensors, integers, run)
    outputs = []
    for result, path in zip(results, paths):
        exact, flows = result.is_floating_point(), path.requires_grad
        if not flows:
            path = with_zero_gradients(
                result if exact else result.new_zeros((), dtype=torch.float64), [t for t in tapes if t is not None]
            )
        else:
            if path is not result:
                path = path.to(result.dtype) if exact else _as_float(result, path)
            if reached:
                path = with_zero_gradients(path, reached)
        outputs.append((result, path, not (exact or flows)))
    return outputs


def _run_as_floats(call: Call, tensors: Sequence[Tensor], integers: dict[int, Tensor], run: Run) -> Sequence[Tensor]:
    """MXNet differentiates through integers and torch does not, so the call is made again on floats."""
    if not integers and not any(tensor.requires_grad for tensor in tensors):
        return call.run(tensors, run)
    wide = [
        tensor if position in call.blocked else integers.get(position, tensor).double()
        for position, tensor in enumerate(tensors)
    ]
    kernel = (call.replace(dtype=torch.float64) if call.values.get("dtype") else call).kernel
    return as_list(kernel(*wide, run=run) if call.op.needs_run else kernel(*wide))


def _seeds(heads: Sequence[Array], head_grads: Sequence[Array | None] | None) -> tuple[list[Tensor], list[Tensor]]:
    if head_grads is not None and len(head_grads) != len(heads):
        raise Invalid(f"there are {len(heads)} heads, but {len(head_grads)} head gradients.")
    roots, seeds = [], []
    for head, given in zip(heads, head_grads or [None] * len(heads)):
        root = _root(head)
        if root is None:
            raise Invalid(
                "this array is not on the tape, so it cannot be differentiated.",
                fix="Compute it under autograd.record(), from arrays that have had attach_grad(). "
                "To go through one graph twice, pass retain_graph=True the first time.",
            )
        if given is None or head._stops_gradient or has_only_zero_gradients(root):
            seed = torch.ones_like(root)
        elif given._data.numel() != root.numel():
            raise Invalid(f"the head is {tuple(root.shape)}, but its gradient is {tuple(given._data.shape)}.")
        else:
            on_tape = tracked(given)
            seed = on_tape if on_tape is not None and state.recording and not given._stops_gradient else given._data
            if storage_of(given._data).takes_gradients:  # this very pass may overwrite it
                seed = seed.clone()
            seed = seed.to(root).reshape(root.shape)
        roots.append(root)
        seeds.append(seed)
    return roots, seeds


def _chain(heads: Sequence[Array], head_grads: Sequence[Array | None] | None) -> list[Link] | None:
    """Return the links of a plain ``loss.backward()``, if they are its whole history."""
    is_plain = len(heads) == 1 and (head_grads is None or (len(head_grads) == 1 and head_grads[0] is None))
    return last.chain() if is_plain and isinstance(last := heads[0]._tape, Link) else None


def _run_engine(
    roots: Sequence[Tensor],
    seeds: Sequence[Tensor],
    variables: Sequence[Tensor] | None,
    retain_graph: bool,
    create_graph: bool,
) -> Sequence[Tensor | None]:
    for observer in state.observers:
        if hasattr(observer, "before_backward"):
            observer.before_backward(roots)
    with gpus.backward_in_this_thread():
        if variables is None:
            torch_private.run_backward(roots, seeds, retain_graph)
            return ()
        return torch.autograd.grad(roots, variables, seeds, retain_graph, create_graph, allow_unused=True)


def _differentiate(
    heads: Sequence[Array],
    head_grads: Sequence[Array | None] | None,
    variables: Sequence[Tensor] | None,
    retain_graph: bool,
    create_graph: bool,
    train_mode: bool,
) -> Sequence[Tensor | None]:
    global _generation
    leave_trace("runs a backward pass")
    keep_freed_memory()
    gradients: Sequence[Tensor | None] = ()
    modes = state.recording, state.training, state.loss_scale, state.backward
    state.recording, state.training = create_graph, train_mode
    state.backward = current = BackwardPass(bool(retain_graph), variables is None and not state.observers)
    try:
        if current.delivers and (chain := _chain(heads, head_grads)):
            links.run_backward(chain, current.retains)
        else:
            gradients = _run_engine(*_seeds(heads, head_grads), variables, current.retains, create_graph)
    except MXNetError:
        raise
    except (Invalid, RuntimeError) as error:
        cause: Exception = error
        if FREED in str(error):
            cause = Invalid("an earlier backward has freed this graph.", fix="Pass retain_graph=True the first time.")
        operands = [OperandInfo("head", head._data.dtype, head._data.shape) for head in heads]
        raise operator_error("backward", cause, operands)  # noqa: B904
    finally:
        state.recording, state.training, state.loss_scale, state.backward = modes
        _generation += not retain_graph
    if not retain_graph:
        for head in heads:
            if head._leaf is None:
                head._tape = head._history = None
    return gradients


def backward(
    heads: Sequence[Array],
    head_grads: Sequence[Array | None] | None = None,
    retain_graph: bool = False,
    train_mode: bool = True,
) -> None:
    """Send the gradient of the sum of ``heads`` to every variable that they depend on."""
    _differentiate(heads, head_grads, None, retain_graph, False, train_mode)


def gradients(
    heads: Sequence[Array],
    variables: Sequence[Array],
    head_grads: Sequence[Array | None] | None,
    retain_graph: bool,
    create_graph: bool,
    train_mode: bool,
) -> list[Array]:
    """Return the gradients for ``variables`` as new arrays, leaving their buffers alone."""
    tensors = [tensor for tensor in map(_root, variables) if tensor is not None]
    if len(tensors) < len(variables):
        problem = Invalid("a variable is not on the tape.", fix="Call attach_grad() on it before recording.")
        raise operator_error("grad", problem)
    found = _differentiate(heads, head_grads, tensors, retain_graph, create_graph, train_mode)
    results = []
    for variable, tensor, gradient in zip(variables, tensors, found):
        dense = torch.zeros_like(tensor) if gradient is None else gradient.to_dense()
        dense = dense.clone(memory_format=torch.contiguous_format)
        result = variable._wrap(dense.detach().to(variable._data.dtype), variable._ctx)
        if create_graph:
            put_on_tape(result, dense if dense.requires_grad else with_zero_gradients(dense, tensors))
        results.append(result)
    return results


def steps_between(inputs: Sequence[Array], outputs: Sequence[Array]) -> Iterator[tuple[Any, list[int]]]:
    """Yield the nodes of torch's tape that one operator made, each with its edges that lead to the inputs."""
    ends = {tensor.grad_fn for tensor in map(place_of, inputs) if tensor is not None}
    return steps_from([tensor for tensor in map(place_of, outputs) if tensor is not None], ends)


def steps_from(roots: Sequence[Tensor], ends: Container[Any] = ()) -> Iterator[tuple[Any, list[int]]]:
    """Yield the nodes from ``roots`` up to ``ends``, each with its edges that lead to an end or to a variable."""
    pending: list[Any] = [root.grad_fn for root in roots]
    seen = set()
    while pending:
        step = pending.pop()
        if step is not None and step not in seen and step not in ends and not hasattr(step, "variable"):
            seen.add(step)
            following = [each for each, _ in step.next_functions]
            yield step, [i for i, e in enumerate(following) if e is not None and (e in ends or hasattr(e, "variable"))]
            pending += following
