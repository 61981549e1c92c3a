"""A block made from a graph."""

import os
from collections.abc import Sequence
from types import ModuleType
from typing import Any

import numpy as np

from mxnet import symbol
from mxnet._frontend.dispatch import Symbolic
from mxnet._frontend.types import Contexts, DType
from mxnet.base import _as_list
from mxnet.gluon import _export, _loading
from mxnet.gluon._hybrid_block import HybridBlock
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.symbol.symbol import Symbol
from reglue.compile.fastest import default_for
from reglue.compile.program import compiling_with
from reglue.core import dtypes
from reglue.core.errors import MXNetError, MXNetValueError, entry_point, suggestion
from reglue.core.modes import state
from reglue.formats.files import Path
from reglue.graph.inference import infer
from reglue.graph.interpreter import evaluate
from reglue.graph.node import Entry, declared_spec
from reglue.trace import tree
from reglue.trace.arguments import Arguments
from reglue.trace.run import TracedRun
from reglue.trace.values import CAPTURED_PREFIX


def _flatten(args: Any, inout_str: str = "input") -> tuple[list[Any], Any]:
    """Return the arrays or symbols in nested lists, None among them, and their format for ``_regroup``."""
    if args is None:
        return [None], -1
    if isinstance(args, list | tuple):
        parts = [_flatten(each, inout_str) for each in args]
        return [leaf for leaves, _ in parts for leaf in leaves], [form for _, form in parts]
    if not hasattr(args, "_array_class"):
        raise MXNetValueError(f"An {inout_str} must be an NDArray, a Symbol or a list, not {type(args).__name__}.")
    count = len(args._values) if isinstance(args, Symbolic) else 1
    return [args], count if count > 1 else 0


def _regroup(args: Sequence[Any], fmt: Any) -> Any:
    return tree.regroup((each for each in args if each is not None), fmt)


class SymbolBlock(HybridBlock):
    """A block that computes a Symbol. Every variable that is not an input becomes a parameter.

    Use it to run or fine-tune a saved model, or to cut one off at an inner layer. It is always hybridized.

    Args:
        outputs: The Symbol to compute, or a list of them.
        inputs: The variable that stands for the input, or a list of them in calling order.
        params: Parameters to use for the variables of the same names, as from ``collect_params()``.

    Example:
        >>> net = nn.HybridSequential()
        >>> net.add(nn.Dense(8, prefix="hidden_"), nn.Dense(2))
        >>> net.initialize()
        >>> data = sym.var("data")
        >>> hidden = net(data).get_internals()["hidden_fwd_output"]
        >>> gluon.SymbolBlock(hidden, data, net.collect_params())(nd.ones((4, 3))).shape
        (4, 8)
    """

    # Set per instance here, where a HybridBlock derives them from its last call.
    _in_format: Any = None
    _out_format: Any = None
    _cached_graph: Any = ()

    def __init__(
        self, outputs: Symbol | Sequence[Any], inputs: Symbol | Sequence[Any], params: ParameterDict | None = None
    ) -> None:
        super().__init__()
        self._prefix, self._params = "", ParameterDict("", params)
        if isinstance(outputs, list | tuple) and len(outputs) == 1:
            outputs = outputs[0]
        variables, self._in_format = _flatten(_as_list(inputs), "input")
        heads, self._out_format = _flatten(outputs, "output")
        variables = [each for group in variables if group is not None for each in group]
        if not all(each._heads[0].node.call is None for each in variables):
            raise AssertionError("The inputs of a SymbolBlock must be variables, not the outputs of operators.")
        self._cached_graph = variables, symbol.Group([each for each in heads if each is not None])
        self._make_parameters()
        HybridBlock.hybridize(self)

    def _make_parameters(self) -> None:
        inputs, outputs = self._cached_graph
        graph = outputs._graph
        given = {each.name: declared_spec(each._heads[0].node, state.np_shape) for each in inputs}
        try:
            specs: Any = infer(graph, {v: given[v.name] for v in graph.variables if v.name in given}, shapes=False)
        except MXNetError:  # the first call reports it, when the shapes are known
            specs = None
        arguments, auxiliary = graph.split_variables()
        for node in (*arguments, *auxiliary):
            if node.attrs.get("__storage_type__") == "1" and node.name not in given:
                raise AssertionError(f"A SymbolBlock cannot hold {node.name}, whose storage is row_sparse.")
            if node.name not in given and self.params._get_impl(node.name) is None:
                dtype = specs and specs[Entry(node)].dtype
                fixed = node in auxiliary or node.name.startswith(CAPTURED_PREFIX)
                self.params.get(
                    node.name,
                    grad_req="null" if fixed else "write",
                    allow_deferred_init=True,
                    dtype=dtypes.TO_NUMPY[dtype] if dtype else np.float32,
                )
        shared = len(_loading.common_prefix(self.params))
        self._reg_params = {name[shared:]: parameter for name, parameter in self.params.items()}

    @staticmethod
    @entry_point
    def imports(
        symbol_file: Path,
        input_names: str | Sequence[str],
        param_file: Path | None = None,
        ctx: Contexts | None = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
    ) -> "SymbolBlock":
        """Load a model that ``export`` or a checkpoint of a Module wrote, without the code that defined it.

        Args:
            symbol_file: The graph, ``<prefix>-symbol.json``.
            input_names: The name of the input, usually "data", or a list of them in calling order. The label of a loss
                layer such as ``SoftmaxOutput`` is an input too.
            param_file: The parameters, ``<prefix>-<epoch>.params``. With None, call ``initialize`` afterwards.
            ctx: Where to put the parameters: a context or a list. None means the CPU.
            allow_missing: Leave alone the parameters that have no saved value. Otherwise they are an error.
            ignore_extra: Skip saved values that have no parameter. Otherwise they are an error.

        Example:
            >>> net = nn.Dense(1)
            >>> net.initialize(mx.init.One())
            >>> y = net(nd.ones((4, 3)))
            >>> graph, weights = net.export("model")
            >>> gluon.SymbolBlock.imports(graph, "data", weights)(nd.ones((1, 3))).asnumpy().tolist()
            [[3.0]]
        """
        outputs = symbol.load(symbol_file)
        names = [input_names] if isinstance(input_names, str) else list(input_names)
        known = outputs.list_inputs()
        # A file omits unused inputs, so an unknown name is only an error if it looks like a misspelling.
        if names and not set(names) & set(known) and suggestion(names[0], known):
            raise MXNetValueError(f"{os.fspath(symbol_file)} has no input {names[0]!r}.{suggestion(names[0], known)}")
        block = SymbolBlock(outputs, [symbol.var(name) for name in names])
        if param_file is not None:
            block.params.load(param_file, ctx, allow_missing, ignore_extra, cast_dtype=True, dtype_source="saved")
        return block

    def __repr__(self) -> str:
        inputs, outputs = self._cached_graph
        return f"{type(self).__name__}(\n{outputs} : {len(inputs)} -> {len(outputs)}\n)"

    def hybridize(self, active: bool = True, *args: Any, **kwargs: Any) -> None:
        """Choose a backend. A SymbolBlock has no eager form, so it is compiled whatever ``active`` says."""
        super().hybridize(True, *args, **kwargs)

    def _call_compiled(self, arguments: Arguments) -> Any:
        compiler = self._compiler
        # Tracing computes in torch, which rounds int8 differently from the backend. Trace first, so all calls agree.
        if compiler is not None and not compiler.replays and default_for(self._cached_graph[1]._graph):
            compiler.prepare(self, arguments)
        return super()._call_compiled(arguments)

    def hybrid_forward(self, F: ModuleType, *args: Any, **kwargs: Any) -> Any:
        """Apply the graph, whose variables are found by name, to the inputs."""
        if F is not symbol:
            return self._forward_arrays(None, args, {})
        return self._forward_symbols(args, {})

    def _forward_arrays(self, ctx: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return TracedRun(self, dry=False).run(Arguments.of(args, kwargs), compiling_with(None))[0]

    def _forward_symbols(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inputs, outputs = self._cached_graph
        names = [each.name for each in inputs]
        leaves = Arguments.of(args, {}).leaves
        given = dict(zip(names, leaves)) | kwargs
        if len(leaves) + len(kwargs) != len(names) or given.keys() != set(names):
            raise MXNetValueError(f"{self.name} takes the inputs {names}, but was given {len(leaves) + len(kwargs)}.")
        graph, trace = outputs._graph, state.trace
        cls = type(next(iter(given.values())))
        if trace is None:
            heads = graph.applied_to({v: given[v.name]._heads[0] for v in graph.variables if v.name in given})
            results = [cls._of_entries([head]) for head in heads]
        else:
            values = [given[v.name]._values[0] if v.name in given else self._weight(v) for v in graph.variables]
            found = evaluate(graph, values, lambda node, operands: trace.replay(node, operands, cls._array_class))
            results = [cls._of([value]) for value in found]
        return tree.regroup(iter(results), self._out_format)

    def _weight(self, variable: Any) -> Any:
        parameter = self.params[variable.name]
        if not parameter._is_sized and (shape := declared_spec(variable, state.np_shape).shape) is not None:
            parameter.shape = shape
        return parameter._trace_binding().value()

    @entry_point
    def export(self, path: Path, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[str, str]:
        """Write the graph and the parameters, and return the names of the two files."""
        outputs = self._cached_graph[1]
        kinds = dict.fromkeys(outputs.list_arguments(), "arg") | dict.fromkeys(outputs.list_auxiliary_states(), "aux")
        arrays = {f"{kinds[name]}:{name}": each._reduce() for name, each in self.params.items() if name in kinds}
        return _export.write(outputs, arrays, os.fspath(path), epoch, remove_amp_cast)

    def _as_frozen_graph(
        self, arguments: Arguments | None = None, training: bool = False, names: _export.Names | None = None
    ) -> _export.Frozen:
        inputs, outputs = self._cached_graph
        arrays = {name: each._reduce() for name, each in self.params.items() if each._data is not None}
        trainable = frozenset(name for name, each in self.params.items() if each.grad_req != "null")
        return _export.Frozen(outputs, inputs, arrays, self._out_format, trainable)

    def cast(self, dtype: DType) -> None:
        """Convert the parameters to ``dtype``, except those that the graph needs in another, as BatchNorm does."""
        inputs, outputs = self._cached_graph
        graph = outputs._graph
        given = {each.name for each in inputs}
        graph = graph.substitute(
            {v: symbol.var(v.name, dtype=dtype if v.name in given else None)._heads for v in graph.variables}
        )
        try:
            specs = infer(graph, {}, shapes=False)
            wanted = {v.name: specs[Entry(v)].dtype for v in graph.variables}
        except MXNetError:  # the graph fixes some type itself, and the first call will say where
            wanted = {}
        for name, parameter in self.params.items():
            found = wanted.get(name)
            parameter.cast(dtype if found is None or found is dtypes.as_torch(dtype) else dtypes.TO_NUMPY[found])
        self._revise()
