"""Blocks that can be compiled."""

import functools
import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from types import ModuleType
from typing import Any

from mxnet import ndarray, symbol
from mxnet._frontend.dispatch import Symbolic
from mxnet.gluon import _export
from mxnet.gluon._block import Block
from mxnet.gluon._compiler import Compiler
from mxnet.gluon._hooks import OpHook
from mxnet.gluon._parameter import DeferredInitializationError
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.ndarray.ndarray import NDArray
from reglue.array import dispatch
from reglue.array.array import Array
from reglue.backends.registry import BackendChoice
from reglue.compile.program import compiling_with
from reglue.core import dtypes, settings
from reglue.core.allocator import keep_freed_memory
from reglue.core.checks import refuse_keywords, require
from reglue.core.devices import current_context
from reglue.core.errors import MXNetValueError, entry_point
from reglue.core.modes import state, switched
from reglue.export.module import GraphModule
from reglue.formats.files import Path
from reglue.formats.params import bare_name
from reglue.graph.inference import infer
from reglue.graph.naming import NameManager
from reglue.graph.node import Entry
from reglue.trace import tree
from reglue.trace.arguments import Arguments, input_names, ungrouped
from reglue.trace.cache import NOT_COMPILED
from reglue.trace.run import TracedRun

_NO_SCOPE = nullcontext()
_is_array = functools.partial(type.__instancecheck__, Array)


class HybridBlock(Block):
    """A block that ``hybridize`` can compile and ``export`` can save.

    Define ``hybrid_forward(self, F, x, ...)``. ``F`` is ``mx.nd`` in an eager call and ``mx.sym`` when the block is
    traced. The block's own parameters arrive as keywords, named as its attributes are. Or define ``forward(self, x)``
    over NDArrays, as in MXNet 2. Every child must be a ``HybridBlock`` too.

    Args:
        prefix: What the names of its parameters start with. None makes one from the class and a count, as in "dense0_".
        params: A ``ParameterDict`` whose parameters this block uses in place of new ones, as in
            ``params=other.params``. Pass it to tie the weights of two blocks.

    Example:
        >>> class Scale(gluon.HybridBlock):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.weight = self.params.get("weight", shape=(1, 2), init=mx.init.Constant(3))
        ...     def hybrid_forward(self, F, x, weight):
        ...         return F.broadcast_mul(x, weight)
        >>> net = Scale()
        >>> net.initialize()
        >>> net.hybridize()
        >>> net(nd.array([[1, 2]])).asnumpy().tolist()
        [[3.0, 6.0]]
    """

    _compiles_alone = True  # False for a block that keeps state from one call to the next
    _unwatched = Block._unwatched | {"_active", "_compiler", "_flags", "_inferring", "_last_call_made", "_op_hook"}
    _traces_forward = False
    _active = False
    _compiler: Compiler | None = None
    _last_call_made: _export.Example | None = None
    _op_hook: tuple[Callable[..., Any], bool] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "hybrid_forward" in vars(cls) or "forward" in vars(cls):
            cls._traces_forward = "hybrid_forward" not in vars(cls)

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None, **unknown: Any) -> None:
        refuse_keywords(type(self), unknown)
        super().__init__(prefix, params)
        self._flags: list[tuple[str, Any]] = []

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Add a child, which must be a HybridBlock too."""
        if not isinstance(block, HybridBlock):
            raise MXNetValueError(
                f"The children of a HybridBlock must be HybridBlocks, but {block.name} is a {type(block).__name__}. "
                "For a Sequential, use HybridSequential."
            )
        super().register_child(block, name)

    def hybridize(
        self,
        active: bool = True,
        backend: str | None = None,
        clear: bool = True,
        static_alloc: bool = False,
        static_shape: bool = False,
        inline_limit: int = 2,
        forward_bulk_size: int | None = None,
        backward_bulk_size: int | None = None,
        strict: bool = False,
        **kwargs: Any,
    ) -> None:
        """Trace the block at its next call, and run the compiled graph from then on.

        A replayed call does not run the block's Python, so a ``print`` in it shows only while it is traced. A block
        that cannot be traced runs eagerly. ``mx.debug.explain`` says what happened, and why.

        Args:
            active: False makes the block eager again.
            backend: The name of a backend that fuses regions for inference, such as "onnxruntime".
            clear: Whether to drop an earlier backend when none is named.
            static_alloc: Make the process keep freed memory from now on, and not only from the second call.
            static_shape: With ``static_alloc`` and ``MXNET_ENABLE_CUDA_GRAPHS=1``, replay CUDA graphs on a GPU.
            inline_limit: It tuned MXNet's scheduler and never changed a result. It has no effect here.
            forward_bulk_size: Likewise.
            backward_bulk_size: Likewise.
            strict: Raise an error where the block would fall back to running eagerly.
            **kwargs: Options of the backend.

        Example:
            >>> net = nn.HybridLambda(lambda F, x: x * 2)
            >>> net.hybridize(strict=True)
            >>> net(nd.array([1, 2])).asnumpy().tolist()
            [2.0, 4.0]
        """
        if active and static_alloc:
            keep_freed_memory()
        if backend is None and kwargs:
            raise MXNetValueError(f"hybridize has no argument {next(iter(kwargs))!r}, and no backend to pass it to.")
        if backend is None and static_alloc and static_shape and settings.ENABLE_CUDA_GRAPHS.get():
            backend = "cuda_graphs"
        old = self._compiler
        choice = BackendChoice(backend, kwargs) if backend else old.backend if old and not clear else None
        flags = {"static_alloc": static_alloc, "static_shape": static_shape, "inline_limit": inline_limit}
        # Calling this again with the same settings, as training loops do, keeps the traces.
        if not (active and old and old.eager_because is None and (old.backend, old.strict) == (choice, strict)):
            vars(self)["_compiler"] = Compiler(choice, strict) if active else None
        vars(self).update(_active=bool(active), _flags=list(flags.items()))
        more = {"backend": choice.name, **choice.options} if choice else {}
        super().hybridize(active, **flags, **more, **({"strict": True} if strict else {}))

    def _clear_cached_op(self) -> None:
        self._revise()

    def _revise(self) -> None:
        super()._revise()
        if self._compiler is not None:
            self._compiler.forget("a part, a hook or the dtype of the block has changed")

    @entry_point
    def optimize_for(
        self, x: NDArray | Sequence[Any], *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any
    ) -> None:
        """Hybridize with a backend, and trace the block for prediction now, without waiting for its first call.

        Args:
            x: An example of the first input.
            *args: Examples of the other inputs.
            backend: The name of a backend, as for ``hybridize``.
            clear: Whether to drop an earlier backend when none is named.
            **kwargs: The other arguments of ``hybridize``, and the options of the backend.

        Example:
            >>> net, x = nn.Dense(2, activation="relu"), nd.ones((4, 3))
            >>> net.initialize()
            >>> net.optimize_for(x, backend="onnxruntime")
            >>> net(x).shape
            (4, 2)
        """
        self.hybridize(True, backend, clear, **kwargs)
        assert self._compiler is not None
        arguments = self._note_call(self._as_arguments(x, *args))
        with switched(recording=False, training=False):
            replay = self._compiler.prepare(self, arguments)
        for weight in replay.recording.weights.values():
            weight.fetch()

    def register_op_hook(self, callback: Callable[[bytes, bytes, NDArray], object], monitor_all: bool = False) -> None:
        """Call ``callback(name, operator, array)`` on each output, or also input, of the hybridized block's nodes."""
        vars(self)["_op_hook"] = callback, monitor_all
        super().register_op_hook(callback, monitor_all)

    # Running

    def hybrid_forward(self, F: ModuleType, *args: Any, **kwargs: Any) -> Any:
        """Compute the output with the operators of ``F``."""
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward.")

    def _run_forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self._traces_forward:
            return self.forward(*args, **kwargs)
        if self._compiler is not None and (result := self._compiler.repeat(self, args, kwargs)) is not NOT_COMPILED:
            return result
        arguments = self._note_call(Arguments.of(args, kwargs))
        if state.trace is None and arguments.leaves and all(isinstance(each, Array) for each in arguments.leaves):
            result = self._call_compiled(arguments)
            if result is not NOT_COMPILED:
                return result
            if any(parameter._deferred_init for parameter in self._reg_params.values()):
                self._finish_initialization(args, kwargs)
        elif state.trace is not None:
            self._ask_for_shapes(args)
        with self.name_scope() if state.trace is not None else _NO_SCOPE:
            return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run ``hybrid_forward``: eagerly, compiled, or on Symbols, as the inputs and ``hybridize`` decide."""
        cache = None if self._traces_forward else self._compiler
        if cache is not None and (result := cache.repeat(self, args, kwargs)) is not NOT_COMPILED:
            return result
        arguments = Arguments.of(args, kwargs)
        leaves = arguments.leaves
        if state.trace is not None:
            self._note_call(arguments)
            if all(isinstance(each, Symbolic) for each in leaves):
                return self._forward_symbols(args, kwargs)  # the original containers, as a block may edit them
            return self._forward_in_trace(arguments)
        if not leaves:
            kinds = ", ".join(f"{type(each).__module__}.{type(each).__name__}" for each in (*args, *kwargs.values()))
            raise MXNetValueError(f"{self.name} needs an NDArray or a Symbol, but was given ({kinds}).")
        if not all(map(_is_array, leaves)):
            leaves[:] = [
                each if isinstance(each, Array) or each._escaped() is None else each._escaped() for each in leaves
            ]
            if all(isinstance(each, Symbolic) for each in leaves):
                return self._forward_symbols(args, kwargs)
            if any(isinstance(each, Symbolic) for each in leaves):
                raise MXNetValueError(f"{self.name} was given both NDArrays and Symbols.")
            args, kwargs = arguments.rebuilt(leaves)
        if not self._traces_forward:
            result = self._call_compiled(self._note_call(arguments))
            if result is not NOT_COMPILED:
                return result
        ctx = leaves[0]._ctx
        with _NO_SCOPE if ctx is current_context() else ctx:
            return self._forward_arrays(ctx, args, kwargs)

    def _as_arguments(self, *args: Any) -> Arguments:
        """What ``forward`` gets when the block is called with ``args``."""
        return Arguments.of(args, {})

    def _note_call(self, arguments: Arguments) -> Arguments:
        if not state.dry and arguments.leaves:
            vars(self)["_last_call_made"] = _export.Example.of(arguments)
        return arguments

    def _call_compiled(self, arguments: Arguments) -> Any:
        if self._compiler is None or not (self._active and self._compiles_alone and state.compiling):
            return NOT_COMPILED
        if self._op_hook is None:
            return self._compiler(self, arguments)
        with dispatch.observing(OpHook(*self._op_hook)):
            return self._compiler(self, arguments)

    def _forward_arrays(self, ctx: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            params = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
        except DeferredInitializationError:
            params = None
        if params is None:
            self._finish_initialization(args, kwargs)
            params = {name: parameter.data(ctx) for name, parameter in self._reg_params.items()}
        return self.hybrid_forward(ndarray, *args, **kwargs, **params)

    def _forward_symbols(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if state.trace is not None:
            self._ask_for_shapes(args)
        params = {name: parameter.var() for name, parameter in self._reg_params.items()}
        with self.name_scope():
            return self.hybrid_forward(symbol, *args, **kwargs, **params)

    def _forward_in_trace(self, arguments: Arguments) -> Any:
        trace, leaves = state.trace, arguments.leaves
        symbols = [
            each if isinstance(each, Symbolic) else each._symbol_class._of([trace.lift(each)]) for each in leaves
        ]
        edits = tree.Edits(pair := arguments.rebuilt([symbols[first] for first in arguments.repeats] or symbols))
        result, changes = self._forward_symbols(*pair), edits.found()
        if not any(isinstance(each, Symbolic) for each in leaves):
            outputs: list[Any] = []  # the caller works on arrays, so it gets arrays back
            structure = tree.flatten(ungrouped((result, changes)), Symbolic, outputs, [])
            result, changes = tree.unflatten(structure, (each._array() for each in outputs))
        tree.apply_edits(arguments.given, changes)
        return result

    # Deferred shapes

    def _ask_for_shapes(self, args: tuple[Any, ...]) -> None:
        """In a trace, operators infer the shapes of parameters, unless the block overrides ``infer_shape``."""
        overridden = type(self).infer_shape is not HybridBlock.infer_shape and not vars(self).get("_inferring")
        if overridden and any(parameter._deferred_init for parameter in self._reg_params.values()):
            arguments = Arguments.of(args, {})
            arrays = [each if isinstance(each, Array) else each._array() for each in arguments.leaves]
            with state.trace.suspended():
                self._infer_once(arguments.rebuilt(arrays)[0])

    def _infer_once(self, args: tuple[Any, ...]) -> None:
        vars(self)["_inferring"] = True  # an override may call the inherited method, which traces this block
        try:
            self.infer_shape(*args)
        finally:
            vars(self).pop("_inferring", None)

    def _finish_initialization(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if type(self).infer_shape is HybridBlock.infer_shape:
            self._trace_dry(Arguments.of(args, kwargs))
        else:
            self._infer_once(args)
        for parameter in (*self._reg_params.values(), *self.params.values()):
            if parameter in self._reg_params.values() or parameter._is_sized:
                parameter._finish_deferred_init()

    def _trace_dry(self, arguments: Arguments) -> None:
        with NameManager(), switched(trace=None):
            TracedRun(self, dry=True).run(arguments, compiling_with(None))

    @entry_point
    def infer_shape(self, *args: Any) -> None:
        """Give every parameter the shape that these inputs call for.

        Override it in a block whose operators cannot infer the shapes of its parameters, and set their ``shape`` there.

        Args:
            *args: Examples of the inputs.

        Example:
            >>> net = nn.Dense(2)
            >>> net.infer_shape(nd.ones((4, 3)))
            >>> net.weight.shape
            (2, 3)
        """
        self._trace_dry(self._as_arguments(*args))

    def _deferred_infer_shape(self, *args: Any) -> None:  # blocks that write their own forward call this
        self.infer_shape(*args)

    @entry_point
    def infer_type(self, *args: Any) -> None:
        """Give every parameter the dtype that these inputs call for."""
        arguments = Arguments.of(args, {})
        inputs = [symbol.var(n, dtype=x.dtype) for n, x in zip(input_names(len(arguments.leaves)), arguments.leaves)]
        with NameManager():
            outputs = Arguments.of((self(*arguments.rebuilt(inputs)[0]),), {}).leaves
        graph, parameters = symbol.Group(outputs)._graph, self.collect_params()._params
        free = {v: symbol.var(v.name)._heads for v in graph.variables if v.name in parameters}
        graph = graph.substitute(free)
        specs = infer(graph, {}, shapes=False)
        for variable in graph.variables:
            if variable.name in parameters and (dtype := specs[Entry(variable)].dtype) is not None:
                parameters[variable.name].cast(dtypes.TO_NUMPY[dtype])

    # The graph

    @entry_point
    def export(self, path: Path, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Write the graph of the last call, in predict mode, and its parameters. Return the names of the two files.

        Call the block once first; it need not be hybridized. ``SymbolBlock.imports``, ``reglue convert`` and MXNet read
        the files. One input is named "data", and several are "data0", "data1" and so on.

        Args:
            path: The start of both names: ``<path>-symbol.json`` and ``<path>-<epoch>.params``.
            epoch: The number in the second name.
            remove_amp_cast: Leave out the casts that automatic mixed precision added.

        Example:
            >>> net = nn.Dense(2)
            >>> net.initialize()
            >>> y = net(nd.ones((4, 3)))
            >>> net.export("model", epoch=7)
            ('model-symbol.json', 'model-0007.params')
        """
        graph = _export.exported(self)
        _export.warn_of_limits(self, graph.replay)
        return _export.write(graph.symbol, graph.arrays(), os.fspath(path), epoch, remove_amp_cast)

    @entry_point
    def to_torch(self) -> GraphModule:
        """Return a trainable ``torch.nn.Module`` for the graph of the last call, with copies of the parameters.

        It starts in ``eval()`` mode, as a block predicts outside ``record()``. It needs reglue to run; what
        ``export_torch`` writes does not.

        Example:
            >>> import torch
            >>> net = nn.Dense(1)
            >>> net.initialize(mx.init.One())
            >>> y = net(nd.ones((4, 3)))
            >>> net.to_torch()(torch.ones(1, 3)).tolist()
            [[3.0]]
        """
        names = _export.Names(self)
        predicting, training = (self._as_frozen_graph(None, mode, names) for mode in (False, True))
        weights = {name: array._data for name, array in (predicting.arrays | training.arrays).items()}
        trainable = predicting.trainable | training.trainable
        graphs = [each.symbol._graph for each in (predicting, training)]
        inputs, example = [str(x.name) for x in predicting.inputs], self._last_call_made
        return GraphModule(
            graphs, inputs, weights, trainable, predicting.out_format, example.specs if example else ()
        ).eval()

    @entry_point
    def export_torch(self, path: Path) -> tuple[str, str]:
        """Write the graph of the last call as PyTorch source, with a state dict beside it. Return both names.

        The source needs only torch: its ``load()`` returns a trainable ``nn.Module``.

        Args:
            path: The source file, ending in ".py".

        Example:
            >>> import runpy, torch
            >>> net = nn.Dense(1)
            >>> net.initialize(mx.init.One())
            >>> y = net(nd.ones((4, 3)))
            >>> source, weights = net.export_torch("model.py")
            >>> runpy.run_path(source)["load"]()(torch.ones(1, 3)).tolist()
            [[3.0]]
        """
        require(self._last_call_made is not None, f"{self.name} has no graph yet. Call it once, with arrays.")
        return _export.write_source(self._as_frozen_graph(), self._last_call_made, path)

    @property
    def _cached_graph(self) -> Any:
        """The input variables and the output symbol of the last call, or () if there has been none."""
        if self._last_call_made is None:
            return ()
        graph = _export.exported(self)
        return graph.inputs, graph.symbol

    @_cached_graph.setter
    def _cached_graph(self, value: Any) -> None:
        require(not value, "The graph of a block can be cleared, but not replaced. Make a SymbolBlock of the new one.")
        self._clear_cached_op()

    @property
    def _cached_op(self) -> Any:
        """Programs compare this with None, to learn whether the block has been compiled."""
        return self._compiler if self._compiler and self._compiler.replays else None

    @_cached_op.setter
    def _cached_op(self, value: Any) -> None:
        require(value is None, "The compiled form of a block can be cleared, but not replaced.")
        self._clear_cached_op()

    def _as_frozen_graph(
        self, arguments: Arguments | None = None, training: bool = False, names: _export.Names | None = None
    ) -> _export.Frozen:
        graph = _export.exported(self, arguments, training, names)
        _export.warn_of_limits(self, graph.replay)
        for weight in graph.replay.recording.weights.values():
            weight.fetch()
        arrays = {bare_name(name): array for name, array in graph.arrays().items()}
        out_format = tree.mxnet_format(graph.replay.structure)
        return _export.Frozen(graph.symbol, graph.inputs, arrays, out_format, graph.trainable)

    def _get_graph(self, *args: Any) -> Any:
        graph = _export.exported(self, self._as_arguments(*args))
        return graph.inputs, graph.symbol

    @property
    def _in_format(self) -> Any:
        return self._last_call_made and tree.mxnet_format(self._last_call_made.structure.children[0])

    @property
    def _out_format(self) -> Any:
        return self._last_call_made and tree.mxnet_format(_export.exported(self).replay.structure)
