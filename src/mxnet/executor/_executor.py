"""The executor, and the two ways to bind one."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mxnet._frontend.types import Int, MaybeNone, NumpyArray
from mxnet.executor import _binding, _stepping
from mxnet.executor._binding import infer_for_binding, within
from mxnet.ndarray._custom import keeping_operators
from mxnet.ndarray.ndarray import NDArray
from reglue.array import tape
from reglue.array.array import version_of
from reglue.backends.regions import inline_regions
from reglue.compile.plan import checked
from reglue.compile.program import Program
from reglue.core.checks import one_of, require
from reglue.core.collector import uncollected
from reglue.core.devices import Context
from reglue.core.errors import MXNetError, MXNetTypeError, MXNetValueError, entry_point, suggestion
from reglue.core.modes import switched
from reglue.core.storage import writable
from reglue.graph.effects import Effect, effects_of
from reglue.graph.inference import infer
from reglue.graph.node import Entry, Node
from reglue.graph.storage import declared, infer_storage
from reglue.ops.rules import Spec
from reglue.passes.simplify import merge_common_subexpressions

if TYPE_CHECKING:
    from mxnet.symbol.symbol import Symbol

Groups = Mapping[str, Context] | None


class Bound(NamedTuple):
    """What an executor's native handle held in MXNet."""

    args: list[NDArray]
    grads: list[NDArray | MaybeNone]
    aux: list[NDArray]
    like: Executor | None = None  # an executor of the same symbol, whose plans and output memory are reused
    partner: Executor | None = None  # the ``shared_exec``


class _Workspace:
    """Shared by executors that take turns, such as buckets, so that they do not each keep a tape through training.

    A tape is freed once backward has used it and a weight has been written since. It then holds activations of the
    old weights beside the new ones, so it could not give the gradients of its forward pass again anyway.
    """

    def __init__(self) -> None:
        self._used: WeakKeyDictionary[Executor, list[int]] = WeakKeyDictionary()  # with their weights' write counts

    def note_backward(self, executor: Executor) -> None:
        if executor not in self._used:
            self._used[executor] = list(map(version_of, executor._weights.values()))

    def make_room_for(self, runner: Executor) -> None:
        self._used.pop(runner, None)
        for executor, versions in list(self._used.items()) if self._used else ():
            for (name, weight), version in zip(executor._weights.items(), versions):
                if version_of(weight) != version:
                    executor._heads, executor._outdated_by = None, name
                    del self._used[executor]
                    break


class Executor:
    """Runs a graph forwards and backwards on arrays that stay bound to it.

    ``Symbol.bind`` and ``Symbol.simple_bind`` make one. Its arrays are in ``arg_dict``, ``grad_dict``, ``aux_dict`` and
    ``output_dict`` by name, and in ``arg_arrays``, ``grad_arrays``, ``aux_arrays`` and ``outputs`` in order.

    Args:
        handle: The arrays, as those two methods gather them. Programs do not call the class itself.
        symbol: The graph.
        ctx: Where it runs.
        grad_req: For each argument, "write", "add" or "null".
        group2ctx: The context for each value of the annotation ``ctx_group``, or None.

    Example:
        >>> executor = (2 * sym.var("x")).simple_bind(mx.cpu(), x=(2,))
        >>> executor.arg_dict["x"][:] = [1, 2]
        >>> executor.forward()[0].asnumpy().tolist()
        [2.0, 4.0]
    """

    @uncollected
    def __init__(self, handle: Bound, symbol: Symbol, ctx: Context, grad_req: list[str], group2ctx: Groups) -> None:
        if not isinstance(handle, Bound):
            raise MXNetTypeError("There are no native handles to wrap. Make an executor with Symbol.bind.")
        arg_arrays, grad_arrays, aux_arrays, like, partner = handle
        if not isinstance(ctx, Context):
            raise MXNetTypeError(f"ctx must be a context such as mx.cpu(), but it is {ctx!r}.")
        self._symbol, self._ctx, self._grad_req, self._group2ctx = symbol, ctx, grad_req, group2ctx
        self.arg_arrays, self.grad_arrays, self.aux_arrays = arg_arrays, grad_arrays, aux_arrays
        self._program: Program = like._program if like else Program(keeping_operators(symbol._graph))
        self._watcher: _stepping.Watcher | None = like._watcher if like else None
        sharer = like or partner
        self._workspace: _Workspace = sharer._workspace if sharer else _Workspace()
        graph = self._program.graph
        arguments, auxiliary = graph.split_variables()
        self._arg_dict = {node.name: array for node, array in zip(arguments, arg_arrays)}
        self._grad_dict = {node.name: array for node, array in zip(arguments, grad_arrays)}
        self._aux_dict = {node.name: array for node, array in zip(auxiliary, aux_arrays)}
        # The tape goes through aliases, so that the caller's own arrays do not become variables.
        bound = dict(zip(auxiliary, aux_arrays))
        for node, array, gradient, request in zip(arguments, arg_arrays, grad_arrays, grad_req):
            fits = gradient is None or request == "null" or gradient.shape == array.shape
            require(fits, f"The gradient of {node.name} must have its shape, {array.shape}.")
            bound[node] = array._alias(type(array))
            tape.mark_variable(bound[node], gradient, request)
        self._inputs = [bound[node] for node in graph.variables]
        self._differentiable = any(array._leaf for array in self._inputs)
        # Backward after a prediction reruns the graph. A random graph would differ then, so it is always recorded.
        self._draws_in_prediction = any(Effect.DRAWS in effects_of(node, False) for node in symbol._graph.operators)
        places = _binding.placement(graph, ctx, group2ctx)
        self._spread = any(place.device != ctx.device for place in set(places.values()))
        for node, array in bound.items():
            at_hand = self._spread or array._data.device == ctx.device
            require(at_hand, f"{node.name} is on {array.context}, but the executor is on {ctx}.")
        specs = infer(graph, self._program.config(self._inputs, ctx).inputs)
        stypes = infer_storage(graph, {node: array.stype for node, array in bound.items()}, specs).values
        self.outputs: list[NDArray] = [
            within(
                like.outputs[i] if like else None,
                specs[head] if specs[head].is_known else Spec((0,)),
                places[head.node],
                stypes[head] if specs[head].is_known else "default",
            )
            for i, head in enumerate(graph.heads)
        ]
        self._heads: list[NDArray] | None = None
        self._outdated_by: str | None = None  # the weight whose change let the workspace free the tape
        norms = (node for node in symbol._graph.operators if node.op == "BatchNorm" and node.values.fix_gamma)
        gammas = (node.inputs[1].node.name for node in norms)
        self._fixed_gammas = [self.arg_dict[name] for name in gammas if self.grad_dict.get(name) is not None]
        rewritten = set(map(id, self._fixed_gammas))  # each forward refills these, which is no change of weights
        self._weights = {
            node.name: bound[node]
            for node, array in zip(arguments, arg_arrays)
            if bound[node]._leaf and id(array) not in rewritten
        }

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is bound anew, to copies of the arrays."""
        arrays = Bound(self.arg_arrays, self.grad_arrays, self.aux_arrays)
        return Executor, (arrays, self._symbol, self._ctx, self._grad_req, self._group2ctx)

    @property
    def arg_dict(self) -> dict[str, NDArray]:
        """The arguments by name."""
        return self._arg_dict

    @property
    def grad_dict(self) -> dict[str, NDArray | MaybeNone]:
        """The gradients by name, with None where there is none."""
        return self._grad_dict

    @property
    def aux_dict(self) -> dict[str, NDArray]:
        """The auxiliary states by name."""
        return self._aux_dict

    @property
    def output_dict(self) -> dict[str, NDArray]:
        """The outputs by name."""
        return dict(zip(self._symbol.list_outputs(), self.outputs))

    def _put_outputs_in(self, other: Executor) -> None:
        """From now on, each output that fits uses the memory of the same output of ``other``."""
        for i, (own, theirs) in enumerate(zip(self.outputs, other.outputs)):
            if own.context == theirs.context and not (own._is_sparse or theirs._is_sparse):
                self.outputs[i] = within(theirs, Spec(own.shape, own._data.dtype), own.context)

    def _run(self, training: bool, recording: bool) -> list[NDArray]:
        with switched(recording=recording, training=training):
            if self._watcher is None and not self._spread:
                return self._program(self._inputs, self._ctx, [NDArray] * len(self.outputs))
            graph = checked(inline_regions(self._program.graph), self._program.config(self._inputs, self._ctx))
            places = _binding.placement(graph, self._ctx, self._group2ctx)
            return _stepping.run(graph, self._inputs, places.__getitem__, self._watcher)

    @entry_point
    def forward(self, is_train: bool = False, **kwargs: NDArray | NumpyArray) -> list[NDArray]:
        """Copy the keywords into the arguments of those names, and compute and return ``outputs``.

        The next call writes to the same output arrays, so copy one to keep it.

        Args:
            is_train: Whether Dropout, BatchNorm and their like behave as in training, and ``backward`` is prepared for.

        Example:
            >>> executor = (2 * sym.var("x")).simple_bind(mx.cpu(), x=(2,))
            >>> executor.forward(x=nd.array([1, 2]))[0].asnumpy().tolist()
            [2.0, 4.0]
        """
        self._workspace.make_room_for(self)
        for name, value in kwargs.items():
            if name not in self.arg_dict:
                raise MXNetTypeError(f"There is no argument {name!r}.{suggestion(name, self.arg_dict)}")
            if not isinstance(value, NDArray | np.ndarray):
                raise MXNetValueError(f"{name} must be an NDArray or a NumPy array, not a {type(value).__name__}.")
            if value.shape != self.arg_dict[name].shape:
                raise MXNetValueError(f"{name} was bound with shape {self.arg_dict[name].shape}, not {value.shape}.")
            with switched(recording=False):
                self.arg_dict[name][...] = value
        recording = (bool(is_train) or self._draws_in_prediction) and self._differentiable
        for gamma in self._fixed_gammas if is_train else ():  # else weight decay shrinks them in checkpoints
            writable(gamma._data).fill_(1)
        self._heads = self._outdated_by = None
        results = self._run(bool(is_train), recording)
        self._heads = results if recording else None
        for output, result in zip(self.outputs, results):
            if output._data.shape == result._data.shape and output._data.dtype is result._data.dtype:
                writable(output._data).copy_(result._data)
            else:  # its shape depends on values
                output._data = result._data.clone()
        return self.outputs

    @entry_point
    def backward(
        self, out_grads: NDArray | Sequence[NDArray] | Mapping[str, NDArray] | None = None, is_train: bool = True
    ) -> None:
        """Compute the gradients of the last forward, and put them in ``grad_arrays`` as ``grad_req`` says.

        Args:
            out_grads: Weights in the shape of each output: an array, a list, or a dict by output name. By default they
                are 1. Loss operators such as ``SoftmaxOutput`` need none.
            is_train: What ``autograd.is_training()`` says to custom gradients during the pass.

        Example:
            >>> executor = sym.square(sym.var("x")).simple_bind(mx.cpu(), x=(2,))
            >>> _ = executor.forward(is_train=True, x=nd.array([1, 2]))
            >>> executor.backward(nd.array([1, 10]))
            >>> executor.grad_dict["x"].asnumpy().tolist()
            [2.0, 40.0]
        """
        if isinstance(out_grads, dict):
            out_grads = [out_grads[name] for name in self._symbol.list_outputs()]
        given = [out_grads] if isinstance(out_grads, NDArray) else [] if out_grads is None else list(out_grads)
        if not all(isinstance(each, NDArray) for each in given):
            raise MXNetTypeError("out_grads must be NDArrays.")
        if not self._differentiable:
            return
        if self._outdated_by is not None:
            raise MXNetError(
                f"{self._outdated_by} has been written since the last backward, and an executor that shares this "
                "one's memory has run. Call forward again."
            )
        if self._heads:
            self._workspace.note_backward(self)
        heads = self._heads or self._run(training=False, recording=True)
        pairs = [(head, g) for head, g in zip(heads, [*given, *[None] * len(heads)]) if head._tape is not None]
        if pairs:
            tape.backward([head for head, _ in pairs], [g for _, g in pairs], retain_graph=True, train_mode=is_train)

    @entry_point
    def copy_params_from(
        self,
        arg_params: Mapping[str, NDArray],
        aux_params: Mapping[str, NDArray] | None = None,
        allow_extra_params: bool = False,
    ) -> None:
        """Copy values into the arguments and auxiliary states of the same names. If one does not fit, none is.

        Args:
            arg_params: Arrays for some or all of the arguments, by name.
            aux_params: Likewise for the auxiliary states.
            allow_extra_params: Pass over names that the graph lacks, instead of raising an error.

        Example:
            >>> executor = (2 * sym.var("w")).simple_bind(mx.cpu(), w=(1,))
            >>> executor.copy_params_from({"w": nd.array([4])})
            >>> executor.forward()[0].asnumpy().tolist()
            [8.0]
        """
        copies = []
        for given, own, kind in (
            (arg_params, self.arg_dict, "argument"),
            (aux_params, self.aux_dict, "auxiliary state"),
        ):
            for name, array in (given or {}).items():
                if name in own:
                    require(array.shape == own[name].shape, f"{name} is bound as {own[name].shape}, not {array.shape}.")
                    copies.append((array, own[name]))
                elif not allow_extra_params:
                    raise MXNetValueError(f"There is no {kind} {name!r}.{suggestion(name, own)}")
        with switched(recording=False):
            for array, target in copies:
                array.copyto(target)

    @entry_point
    def reshape(
        self, partial_shaping: bool = False, allow_up_sizing: bool = False, **kwargs: Sequence[Int]
    ) -> Executor:
        """Return an executor for the shapes in the keywords, which shares this one's memory wherever there is room.

        Args:
            partial_shaping: Let arguments that are not named change their shapes too.
            allow_up_sizing: Let arrays grow. Those that do are new, and start as zeros.

        Example:
            >>> executor = sym.FullyConnected(sym.var("x"), num_hidden=4).simple_bind(mx.cpu(), x=(8, 3))
            >>> executor.reshape(x=(2, 3)).forward()[0].shape
            (2, 4)
        """
        return self._reshaped(kwargs, {**self.arg_dict, **self.aux_dict} if partial_shaping else (), allow_up_sizing)

    def _reshaped(self, shapes: Mapping[str, Any], may_follow: Collection[str], may_grow: bool) -> Executor:
        graph, arrays = self._program.graph, {**self.arg_dict, **self.aux_dict}
        for name in shapes:
            require(name in arrays, f"There is no argument {name!r}.{suggestion(name, arrays)}")
        types = {name: array.dtype for name, array in arrays.items()}
        try:
            specs = infer_for_binding(graph, shapes, types)
        except MXNetError:  # try again, with the old shape for each argument that cannot be inferred
            partial = infer(graph, {node: Spec(shapes.get(node.name)) for node in graph.variables}, dtypes=False)
            kept = {v.name: arrays[v.name].shape for v in graph.variables if partial[Entry(v)].shape is None}
            specs = infer_for_binding(graph, {**kept, **shapes}, types)

        def resized(node: Node, array: Any) -> Any:
            spec = specs[Entry(node)]
            if array is None or array.shape == spec.shape:
                return array
            change = f"{node.name} would change from {array.shape} to {spec.shape}."
            require(node.name in shapes or node.name in may_follow, f"{change} Name it, or pass partial_shaping=True.")
            require(may_grow or math.prod(spec.shape or ()) <= array.size, f"{change} Pass allow_up_sizing=True.")
            return within(array, spec, array.context, array.stype)

        arguments, auxiliary = graph.split_variables()
        args, grads = (list(map(resized, arguments, each)) for each in (self.arg_arrays, self.grad_arrays))
        aux = list(map(resized, auxiliary, self.aux_arrays))
        return Executor(Bound(args, grads, aux, self), self._symbol, self._ctx, self._grad_req, self._group2ctx)

    def set_monitor_callback(self, callback: Callable[[bytes, NDArray], Any], monitor_all: bool = False) -> None:
        """Call ``callback(name, array)`` for each output and gradient, and with ``monitor_all`` each input too."""
        self._watcher = _stepping.Watcher(callback, monitor_all)

    def get_optimized_symbol(self) -> Symbol:
        """Return the graph with the backend's regions, and with common subexpressions merged."""
        with switched(training=True):  # the graph must also serve training, where two dropouts differ
            config = self._program.config(self._inputs, self._ctx)
        graph = merge_common_subexpressions(self._program.partitioned, config)
        heads: list[Entry] = []
        for head in graph.heads:  # each output is an array of its own
            heads.append(Entry(Node.of("_copy", f"{head.node.name}_copy", [head])) if head in heads else head)
        return self._symbol._of_entries(heads)

    def debug_str(self) -> str:
        """Return the graph as text, and the size of the arrays that are bound."""
        # Programs parse the size from the third last line, as MXNet laid it out.
        return f"{self._program.graph}\nTotal {self._megabytes} MB allocated\nTotal 0 TempSpace resource requested\n"

    @property
    def _megabytes(self) -> int:
        arrays = (*self.arg_arrays, *self.grad_arrays, *self.aux_arrays, *self.outputs)
        return sum(array._data.nbytes for array in arrays if array is not None) >> 20


def bind(
    symbol: Symbol,
    ctx: Context,
    args: Any,
    args_grad: Any,
    grad_req: Any,
    aux_states: Any,
    group2ctx: Groups,
    shared_exec: Executor | None,
) -> Executor:
    arguments, auxiliary = symbol._graph.split_variables()
    arrays = Bound(
        _binding.arrays_in_order("args", args, arguments),
        _binding.arrays_in_order("args_grad", args_grad or {}, arguments, None),
        _binding.arrays_in_order("aux_states", aux_states or {}, auxiliary),
        partner=shared_exec,
    )
    return Executor(arrays, symbol, ctx, _binding.requests(grad_req, arguments), group2ctx)


@uncollected
def simple_bind(
    symbol: Symbol,
    ctx: Context,
    grad_req: Any,
    type_dict: Any,
    stype_dict: Any,
    group2ctx: Groups,
    shared_arg_names: Sequence[str] | None,
    shared_exec: Executor | None,
    shared_buffer: dict[str, NDArray] | None,
    shapes: Mapping[str, Any],
) -> Executor:
    for stype in (stype_dict or {}).values():
        one_of("A storage type", stype, ("default", "row_sparse", "csr"))
    graph = symbol._graph
    specs = infer_for_binding(graph, shapes, type_dict or {})
    places = _binding.placement(graph, ctx, group2ctx)
    arguments, auxiliary = graph.split_variables()
    shared = set(shared_arg_names or ())
    stypes = {node: (stype_dict or {}).get(node.name) or declared(node) for node in graph.variables}
    gradient_stypes = infer_storage(graph, stypes, specs).gradients

    def make(node: Node, table: str, buffer_key: str | None) -> NDArray:
        spec, stype = specs[Entry(node)], (gradient_stypes if table == "grad_dict" else stypes)[node]
        if node.name in shared or buffer_key is None:
            theirs: NDArray | None = getattr(shared_exec, table, {}).get(node.name)
            if theirs is not None:
                fits = Spec(theirs.shape, theirs._data.dtype) == spec
                require(
                    fits, f"{node.name} is {spec.shape} here, but {theirs.shape} in shared_exec, or of another dtype."
                )
                return theirs
        elif shared_buffer is not None:
            array = within(old := shared_buffer.get(buffer_key), spec, places[node], stype)
            if old is None or old.size < array.size:
                shared_buffer[buffer_key] = array
            return array
        return _binding.zeros(spec, places[node], stype)

    requests = _binding.requests(grad_req, arguments)
    args = [make(node, "arg_dict", node.name) for node in arguments]
    grads = [
        None if req == "null" else make(node, "grad_dict", f"grad of {node.name}")
        for node, req in zip(arguments, requests)
    ]
    aux = [make(node, "aux_dict", None) for node in auxiliary]
    return Executor(Bound(args, grads, aux, partner=shared_exec), symbol, ctx, requests, group2ctx)
