"""The symbol type of ``mx.sym``."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from mxnet._frontend.types import DType, GradReqs, Int, MaybeNone
from mxnet.executor import Executor, bind, simple_bind
from mxnet.ndarray.ndarray import _STORAGE_TYPE_STR_TO_ID as STORAGE_CODES
from mxnet.ndarray.ndarray import NDArray
from mxnet.symbol._described import Described
from reglue.backends.regions import inline_regions
from reglue.backends.registry import BackendChoice
from reglue.core import dtypes
from reglue.core.devices import Context, current_context
from reglue.core.errors import MXNetError, MXNetIndexError, MXNetTypeError, MXNetValueError, entry_point, suggestion
from reglue.core.modes import state
from reglue.core.source import user_location
from reglue.formats import files, symbol_json
from reglue.graph.graph import Graph
from reglue.graph.naming import annotations as with_scope_annotations
from reglue.graph.node import Entry
from reglue.graph.node import Variable as VariableNode
from reglue.ops.attributes import is_annotation, spell

if TYPE_CHECKING:
    from mxnet.initializer import Initializer

__all__ = ["Group", "Symbol", "Variable", "load", "load_json", "var"]

Arrays = Sequence[NDArray] | Mapping[str, NDArray]


class Symbol(Described):
    """One or more outputs of a graph. Inside a hybridized block it also has a value, and acts as an NDArray does.

    Start with ``mx.sym.var`` and apply the functions of ``mx.sym``. An input that is left out becomes a variable named
    after its operator. Run the graph with ``mx.mod.Module``, ``gluon.SymbolBlock``, ``bind`` or ``eval``. In a plain
    graph, ``a + b`` needs equal shapes, and ``sym.broadcast_add`` broadcasts.

    Args:
        handle: Must be None. Programs do not call the class itself.

    Example:
        >>> net = sym.relu(sym.FullyConnected(sym.var("x"), num_hidden=4, name="fc"), name="act")
        >>> net.list_arguments(), net.list_outputs()
        (['x', 'fc_weight', 'fc_bias'], ['act_output'])
    """

    def __init__(self, handle: None = None) -> None:
        if handle is not None:
            raise MXNetTypeError("There are no native handles to wrap. Make a symbol with mx.sym.var().")
        self._values = ()

    @property
    def name(self) -> str | MaybeNone:
        """The name of the node, or None for a group."""
        node = self._node
        return None if node is None else node.name

    def __repr__(self) -> str:
        if (array := self._escaped()) is not None:
            return repr(array)
        if self.name is None:
            return f"<{type(self).__name__} group [{', '.join(head.node.name for head in self._heads)}]>"
        return f"<{type(self).__name__} {self.name}>"

    # Outputs, or the rows of a value

    @property
    def _acts_as_array(self) -> bool:
        return self._has_value and not self._is_group

    def __len__(self) -> int:
        return self.shape[0] if self._acts_as_array else len(self._values)

    def __iter__(self) -> Iterator[Self]:
        if self._acts_as_array:
            return (self._select(index, self.context) for index in range(len(self)))
        return (self._of([value]) for value in self._values)

    @entry_point
    def __getitem__(self, index: Any) -> Self:
        """Select outputs by position or name. A single output inside a hybridized block is indexed as an array."""
        if isinstance(index, str):
            return self._of([self._values[self._position_of(index)]])
        if self._acts_as_array or (self._has_value and not isinstance(index, int | slice)):
            if type(index) is int and index == 0 and self._trace is not None:
                _warn_of_first_row()
            return self._select(index, self.context)
        if isinstance(index, slice):
            return self._of(self._values[index], is_group=True)
        if not hasattr(index, "__index__"):
            raise MXNetTypeError(f"A Symbol's outputs are selected by integer, slice or name, not by {index!r}.")
        if not -len(self._values) <= index < len(self._values):
            raise MXNetIndexError(f"There is no output {index}: the symbol has {len(self._values)}.")
        return self._of([self._values[index]])

    def _position_of(self, name: str) -> int:
        names = self.list_outputs()
        if names.count(name) != 1:
            problem = "Several outputs are" if name in names else "No output is"
            raise MXNetValueError(f"{problem} named {name!r}.{'' if name in names else suggestion(name, names)}")
        return names.index(name)

    def _gen_atomic_symbol(self) -> Self:
        """Return this one operator with its attributes, on new variables."""
        node = self._node
        if node is None or node.call is None:
            raise MXNetError("Only a symbol that is made by one operator can be detached from its inputs.")
        variables = [Entry(VariableNode(f"{node.name}_{name}")) for name in node.call.input_names]
        return self._of_entries(node.replace(variables).outputs)

    # New graphs from this one

    def __copy__(self) -> Any:
        if self._trace is not None:
            return self.copy()
        graph = self._graph
        return self._of_entries(graph.applied_to({v: Entry(v.replace()) for v in graph.variables}), self._is_group)

    def __deepcopy__(self, _: Any) -> Any:
        if self._trace is not None:
            return self.detach().copy()
        array = self._escaped()
        return self.__copy__() if array is None else array.__deepcopy__(_)  # type: ignore[attr-defined]

    @entry_point
    def __call__(self, *args: Symbol, **kwargs: Any) -> Self:
        """Return a copy in which variables, given in order or by name, are replaced by other symbols."""
        name, graph = kwargs.pop("name", None), self._graph
        given = dict(zip(graph.variables, args)) | {v: kwargs[v.name] for v in graph.variables if v.name in kwargs}
        if (args and kwargs) or len(args) > len(graph.variables) or set(kwargs) - set(self.list_inputs()):
            raise MXNetError(f"Give some of {self.list_inputs()}, either in order or by name.")
        if not all(isinstance(each, Symbol) and len(each._values) == 1 for each in given.values()):
            raise MXNetTypeError("A variable can only be replaced by a Symbol with one output.")
        result = self._of_entries(graph.applied_to({v: each._heads[0] for v, each in given.items()}), self._is_group)
        if name and (node := result._node) is not None and node.call is not None:
            node.name = name
        return result

    def _compose(self, *args: Symbol, **kwargs: Any) -> None:
        self._values = self(*args, **kwargs)._values

    def gradient(self, wrt: Sequence[str]) -> Self:
        """Raise an error, as MXNet did: a gradient is not a symbol."""
        raise MXNetError("A Symbol has no symbolic gradient. Bind it and call backward(), or use autograd.")

    def _viewed_as(self, cls: Any) -> Any:
        if (array := self._escaped()) is not None:
            return array._viewed_as(cls)  # type: ignore[attr-defined]
        # A traced value gets its class from its array, so a value of another class needs a view of that array.
        values = [v.trace.view_as(v, cls) if v.trace and v.trace is state.trace else v for v in self._values]
        return cls._symbol_class._of(values, self._is_group)

    @entry_point
    def get_backend_symbol(self, backend: str) -> Self:
        """Return a copy in which ``backend`` has fused what it supports."""
        return self.optimize_for(backend)

    @entry_point
    def optimize_for(
        self,
        backend: str,
        args: Mapping[str, NDArray] | None = None,
        aux: Mapping[str, NDArray] | None = None,
        ctx: Context | None = None,
        shape_dict: Mapping[str, Sequence[Int]] | None = None,
        type_dict: Mapping[str, DType] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        skip_infer: bool = False,
        **kwargs: Any,
    ) -> Self:
        """Return a copy in which ``backend`` has fused what it supports. Other keywords are the backend's options.

        A region is built on its first run, for whatever arrays and context it then meets. So the arrays, shapes and
        types given here are only checked against the graph, unless ``skip_infer`` is set.
        """
        if not skip_infer:
            names = set(self.list_inputs())
            arrays = {name: array for name, array in {**(args or {}), **(aux or {})}.items() if name in names}
            self.infer_shape_partial(**{**{name: array.shape for name, array in arrays.items()}, **(shape_dict or {})})
            self.infer_type_partial(**{**{name: array.dtype for name, array in arrays.items()}, **(type_dict or {})})
        return self._of_entries(BackendChoice(backend, kwargs).apply(inline_regions(self._graph)).heads, self._is_group)

    # Text and files

    def tojson(self, remove_amp_cast: bool = True) -> str:
        """Return the graph as JSON, with any fused regions as they are.

        Args:
            remove_amp_cast: Leave out the casts that mixed precision added.

        Example:
            >>> sym.load_json(sym.relu(sym.var("x"), name="act").tojson())
            <Symbol act>
        """
        return symbol_json.dumps(without_amp_casts(self._graph) if remove_amp_cast else self._graph)

    @entry_point
    def save(self, fname: files.Path, remove_amp_cast: bool = True) -> None:
        """Write the graph as JSON. Fused regions are written as their plain operators, so that MXNet reads it too.

        Args:
            fname: The path to write, by custom ``<prefix>-symbol.json``. It holds no parameter values.
            remove_amp_cast: Leave out the casts that mixed precision added.

        Example:
            >>> sym.relu(sym.var("x"), name="act").save("net-symbol.json")
            >>> sym.load("net-symbol.json")
            <Symbol act>
        """
        text = self._of_entries(inline_regions(self._graph).heads).tojson(remove_amp_cast)
        with files.replacing(fname) as file:
            file.write(text.encode())

    def __reduce__(self) -> tuple[Any, ...]:
        array = self._escaped()
        return (type(self), (None,), self.__getstate__()) if array is None else array.__reduce__()  # type: ignore[return-value]

    def __getstate__(self) -> dict[str, str]:
        return {"handle": self.tojson(remove_amp_cast=False)}

    def __setstate__(self, state: Mapping[str, str]) -> None:
        vars(self).update(vars(load_json(state["handle"])))

    def debug_str(self) -> str:
        """Return the graph as text, one operator a line."""
        return str(self._graph)

    # Running

    @entry_point
    def bind(
        self,
        ctx: Context,
        args: Arrays,
        args_grad: Sequence[NDArray | None] | Mapping[str, NDArray | None] | None = None,
        grad_req: GradReqs = "write",
        aux_states: Arrays | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_exec: Executor | None = None,
    ) -> Executor:
        """Return an executor over these arrays. They are not copied, so it sees what is written to them later.

        Args:
            ctx: Where to run.
            args: The arguments, as a dict by name or a list in the order of ``list_arguments``.
            args_grad: Likewise, the arrays that receive gradients. An argument without one gets none.
            grad_req: "write", "add" or "null", for all arguments or as a list or a dict. One that a dict lacks is
                "null".
            aux_states: The auxiliary states, as a dict or a list.
            group2ctx: The context for each value of the annotation ``ctx_group``, to spread the graph over devices.
            shared_exec: An executor that takes turns with this one, so that they need not both keep their activations.

        Example:
            >>> a, b, gradient = sym.var("a"), sym.var("b"), nd.zeros(1)
            >>> executor = (a * b).bind(mx.cpu(), {"a": nd.array([2]), "b": nd.array([5])}, {"a": gradient})
            >>> executor.forward(is_train=True)[0].asnumpy().tolist()
            [10.0]
            >>> executor.backward(nd.ones(1))
            >>> gradient.asnumpy().tolist()
            [5.0]
        """
        return bind(self, ctx, args, args_grad, grad_req, aux_states, group2ctx, shared_exec)

    @entry_point
    def simple_bind(
        self,
        ctx: Context,
        grad_req: GradReqs = "write",
        type_dict: Mapping[str, DType] | None = None,
        stype_dict: Mapping[str, str] | None = None,
        group2ctx: Mapping[str, Context] | None = None,
        shared_arg_names: Sequence[str] | None = None,
        shared_exec: Executor | None = None,
        shared_buffer: dict[str, NDArray] | None = None,
        **kwargs: Sequence[Int],
    ) -> Executor:
        """Return an executor over new arrays of zeros. The other keywords give the shapes of enough inputs to infer
        all.

        Args:
            ctx: Where to run.
            grad_req: "write", "add" or "null", for all arguments or as a list or a dict. One that a dict lacks is
                "null".
            type_dict: The dtypes of some inputs, by name. What nothing decides is float32.
            stype_dict: The storage types of some inputs, by name.
            group2ctx: The context for each value of the annotation ``ctx_group``, to spread the graph over devices.
            shared_arg_names: The arguments to take from ``shared_exec``, with their gradients.
            shared_exec: An executor that takes turns with this one. Its auxiliary states are used too.
            shared_buffer: A dict of arrays whose memory the other arguments use if they fit. New arrays are added to
                it.

        Example:
            >>> executor = sym.FullyConnected(sym.var("x"), num_hidden=4, name="fc").simple_bind(mx.cpu(), x=(8, 3))
            >>> executor.arg_dict["fc_weight"].shape, executor.forward()[0].shape
            ((4, 3), (8, 4))
        """
        return simple_bind(
            self, ctx, grad_req, type_dict, stype_dict, group2ctx, shared_arg_names, shared_exec, shared_buffer, kwargs
        )

    @entry_point
    def eval(self, ctx: Context | None = None, **kwargs: NDArray) -> list[NDArray]:
        """Run once on the arrays given by name, and return the outputs.

        Args:
            ctx: Where to run, by default on the current context.

        Example:
            >>> (sym.var("a") + 1).eval(a=nd.array([1, 2]))[0].asnumpy().tolist()
            [2.0, 3.0]
        """
        return self.bind(ctx or current_context(), kwargs).forward()


Symbol._array_class = NDArray
Symbol._result_class = Symbol._symbol_class = NDArray._symbol_class = Symbol


def _warn_of_first_row() -> None:
    location = user_location(state.trace._frame)
    if location is not None and location not in _warned_of_first_row:
        _warned_of_first_row.add(location)
        message = f"x[0] selects the first row, as in eager code. Hybridized MXNet returned all of x. At {location}"
        warnings.warn_explicit(message, UserWarning, location.filename, location.line)


_warned_of_first_row: set[Any] = set()


def without_amp_casts(graph: Graph) -> Graph:
    return graph.substitute({node: node.inputs for node in graph.operators if node.op in ("amp_cast", "amp_multicast")})


def var(
    name: str,
    attr: Mapping[str, str] | None = None,
    shape: Sequence[int] | None = None,
    lr_mult: float | None = None,
    wd_mult: float | None = None,
    dtype: DType | None = None,
    init: Initializer | str | None = None,
    stype: str | None = None,
    **kwargs: Any,
) -> Symbol:
    """Return a variable: an input of a graph. Other keywords, spelled ``__key__``, become annotations.

    Args:
        name: What shapes, arrays and saved parameters refer to it by.
        attr: Annotations, as a dict of strings.
        shape: Its shape, for inference. A size of 0 is unknown.
        lr_mult: A factor for its learning rate in a Module.
        wd_mult: A factor for its weight decay.
        dtype: The type of its elements, for inference.
        init: The initializer that a Module uses for it, in place of the general one.
        stype: "default", "csr" or "row_sparse".

    Example:
        >>> (sym.var("x", shape=(2, 3)) + sym.var("y")).infer_shape()
        ([(2, 3), (2, 3)], [(2, 3)], [])
    """
    if not isinstance(name, str):
        raise MXNetTypeError(f"The name of a variable must be a string, but it is {name!r}.")
    if bare := [key for key in kwargs if not is_annotation(key)]:
        raise MXNetValueError(f"An annotation is spelled with double underscores, as in __{bare[0]}__.")
    given = {
        "__shape__": shape,
        "__lr_mult__": lr_mult,
        "__wd_mult__": wd_mult,
        "__dtype__": None if dtype is None else dtypes.CODES[dtypes.as_torch(dtype)],
        "__init__": init if init is None or isinstance(init, str) else init.dumps(),
        "__storage_type__": None if stype is None else STORAGE_CODES[stype],
        **kwargs,
    }
    attrs = with_scope_annotations(attr) | {key: spell(value) for key, value in given.items() if value is not None}
    return Symbol._of_entries([Entry(VariableNode(name, attrs=attrs))])


Variable = var


def Group(symbols: Sequence[Symbol], create_fn: type[Symbol] = Symbol) -> Symbol:
    """Return one symbol with the outputs of all of ``symbols``.

    Args:
        symbols: The symbols, in the order that their outputs will have.
        create_fn: The class of the result.

    Example:
        >>> x = sym.var("x")
        >>> sym.Group([sym.exp(x, name="up"), sym.log(x, name="down")]).list_outputs()
        ['up_output', 'down_output']
    """
    symbols = list(symbols)
    if not symbols or not all(isinstance(symbol, Symbol) for symbol in symbols):
        raise MXNetTypeError("Group takes a list of one or more Symbols.")
    return create_fn._of([value for symbol in symbols for value in symbol._values], is_group=True)


@entry_point
def load(fname: files.Path) -> Symbol:
    """Read a symbol from a JSON file.

    Args:
        fname: The path of a file that ``Symbol.save``, a checkpoint or ``HybridBlock.export`` wrote, here or in MXNet.

    Example:
        >>> sym.relu(sym.var("x")).save("net-symbol.json")
        >>> sym.load("net-symbol.json").list_arguments()
        ['x']
    """
    return Symbol._of_entries(symbol_json.loads(files.read_bytes(fname, "JSON"), os.fspath(fname)).heads)


@entry_point
def load_json(json_str: str) -> Symbol:
    """Read a symbol from JSON text."""
    return Symbol._of_entries(symbol_json.loads(json_str).heads)
