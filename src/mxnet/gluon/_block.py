"""The base class of layers and models."""

import os
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, Self, TypeVar

from mxnet import initializer
from mxnet._frontend.methods import Methods
from mxnet._frontend.types import Contexts, DType
from mxnet.gluon import _loading, _model_files, _summary
from mxnet.gluon._hooks import HookHandle
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._scope import _BlockScope
from mxnet.initializer._base import InitializerLike
from mxnet.ndarray import utils
from mxnet.ndarray.ndarray import NDArray
from reglue.core.errors import MXNetTypeError, entry_point, hide_frames
from reglue.core.modes import state
from reglue.core.source import Location, user_location
from reglue.formats.files import Path
from reglue.trace import tree
from reglue.trace.values import MISSING, REVISION, Watched

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class _HasForward(Protocol[P, R]):
    def forward(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class Block(Watched):
    """A layer or a model. A subclass assigns its children as attributes, and defines ``forward``.

    Call ``super().__init__()`` first. Make the block's own parameters with ``self.params.get``, and read them with
    ``data()``. Blocks in a plain list or dict are not children, so they are neither initialized nor trained: use a
    ``Sequential`` or ``register_child``. Run a block by calling it, not its ``forward``, or hooks are skipped.

    A ``Block`` always runs eagerly. To compile or export a model, derive it from ``HybridBlock``.

    Args:
        prefix: What the names of its parameters start with. None makes one from the class and a count, as in "dense0_".
        params: A ``ParameterDict`` whose parameters this block uses in place of new ones, as in
            ``params=other.params``. Pass it to tie the weights of two blocks.

    Example:
        >>> class Model(gluon.Block):
        ...     def __init__(self):
        ...         super().__init__()
        ...         self.hidden, self.output = nn.Dense(8), nn.Dense(2)
        ...     def forward(self, x):
        ...         return self.output(nd.relu(self.hidden(x)))
        >>> net = Model()
        >>> net.initialize()
        >>> net(nd.ones((4, 3))).shape
        (4, 2)
    """

    _created_at: Location | None = None
    # Traces need not watch these attributes: whatever changes one of the tables calls ``_revise``.
    _unwatched = Watched._unwatched | {"_children", "_reg_params", "_forward_hooks", "_forward_pre_hooks"}
    _unwatched |= {"_params", "_scope", "_created_at"}

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _BlockScope.create(prefix, params, self._alias())
        self._name = self._prefix.removesuffix("_")
        self._scope = _BlockScope(self)
        self._children: OrderedDict[str, Block] = OrderedDict()
        self._reg_params: dict[str, Parameter] = {}
        self._forward_hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()
        self._forward_pre_hooks: OrderedDict[int, Callable[..., Any]] = OrderedDict()
        self._created_at = user_location(made=self)

    def __repr__(self) -> str:
        children = {name: child for name, child in vars(self).items() if isinstance(child, Block)}
        lines = [f"  ({name}): {child!r}".replace("\n", "\n  ") for name, child in children.items()]
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(lines))

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name, MISSING)
        if isinstance(old, Block | Parameter) and not isinstance(value, Block if isinstance(old, Block) else Parameter):
            raise TypeError(f"{name} of {self.name} is a {type(old).__name__}, and cannot become {value!r:.100}.")
        if state.trace is not None:
            state.trace.client.assigning(self, name)
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter) and self._reg_params.get(name) is not value:
            self._reg_params[name] = value
            self._revise()
        object.__setattr__(self, name, value)
        if old is not value and name not in self._unwatched:
            self._note_edit()

    def __delattr__(self, name: str) -> None:
        object.__delattr__(self, name)
        parts = self._children.pop(name, None), self._reg_params.pop(name, None)
        self._note_edit() if parts == (None, None) else self._revise()

    def _revise(self) -> None:
        """Invalidate every trace that includes this block."""
        self._put(REVISION, object())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in (REVISION, "_latest_edit")}

    def _alias(self) -> str:
        return type(self).__name__.lower()

    def _name_of_child(self, child: Any) -> str:
        for name, each in self._children.items():
            if each is child:
                return name
        below = (
            f"{name}.{path}"
            for name, each in self._children.items()
            for path, b in each._blocks_by_path()
            if b is child
        )
        return next(below, child.name)

    def _blocks_by_path(self, path: str = "") -> Iterator[tuple[str, "Block"]]:
        """Yield this block and all below it, each with its attribute path."""
        yield path, self
        for name, child in self._children.items():
            yield from child._blocks_by_path(f"{path}.{name}" if path else name)

    @property
    def prefix(self) -> str:
        """What the names of the block's parameters and nodes start with."""
        return self._prefix

    @property
    def name(self) -> str:
        """The prefix without its last underscore."""
        return self._name

    @property
    def params(self) -> ParameterDict:
        """The block's own parameters, without those of its children."""
        return self._params

    def name_scope(self) -> _BlockScope:
        """Return a ``with`` scope in which the names of new blocks start with this block's prefix.

        The names matter to ``collect_params``, to ``export`` and to sharing through ``params``. ``save_parameters``
        does not use them.

        Example:
            >>> net = nn.Sequential(prefix="model_")
            >>> with net.name_scope():
            ...     net.add(nn.Dense(2))
            >>> list(net.collect_params())
            ['model_dense0_weight', 'model_dense0_bias']
        """
        return self._scope

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Add a child, so that its parameters are collected, initialized and saved. Assigning an attribute does this.

        Args:
            block: The child.
            name: Its name in saved files. None numbers it.

        Example:
            >>> net = gluon.Block()
            >>> net.register_child(nn.Dense(2, prefix="head_"))
            >>> list(net.collect_params())
            ['head_weight', 'head_bias']
        """
        name = str(len(self._children)) if name is None else name
        if self._children.get(name) is not block:
            self._children[name] = block
            self._revise()

    def apply(self, fn: Callable[[Any], object]) -> Self:
        """Call a function on every block below this one, children first, and then on this one. Return this block.

        Args:
            fn: It takes a block. Its result is not used.

        Example:
            >>> net = nn.Sequential()
            >>> net.add(nn.Dense(2), nn.Flatten())
            >>> _ = net.apply(lambda block: print(type(block).__name__))
            Dense
            Flatten
            Sequential
        """
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    # Parameters

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Return the parameters of this block and all below it, by their full names.

        The dict is new, but the parameters are the block's own. It includes those that are not trained, such as the
        running averages of ``BatchNorm``.

        Args:
            select: A regular expression that must match the start of the name. So write ".*weight", not "weight".

        Example:
            >>> net = nn.Dense(2, prefix="head_")
            >>> list(net.collect_params(".*bias"))
            ['head_bias']
            >>> net.collect_params().setattr("grad_req", "null")  # freeze it
        """
        self._check_container_with_block()
        found = ParameterDict(self._params.prefix)
        found.update({name: each for name, each in self.params.items() if not select or re.match(select, name)})
        for child in self._children.values():
            found.update(child.collect_params(select=select))
        return found

    def _check_container_with_block(self) -> None:
        for name, value in vars(self).items():
            listed = isinstance(value, list | tuple | dict) and not name.startswith("__") and name != "_children"
            if listed and self._holds_unregistered_block(value):
                advice = "Its parameters are not collected: use register_child() or a Sequential."
                warnings.warn(f"{type(self).__name__}.{name} holds a block that is not a child. {advice}", stacklevel=3)

    def _holds_unregistered_block(self, item: Any) -> bool:
        if isinstance(item, Block):
            return not any(item is child for child in self._children.values())
        items = item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
        return any(map(self._holds_unregistered_block, items))

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Return the parameters by attribute path, as in ``features.0.weight``."""
        start = f"{prefix}." if prefix else ""
        found = {start + name: parameter for name, parameter in self._reg_params.items()}
        for name, child in self._children.items():
            found.update(child._collect_params_with_prefix(start + name))
        return found

    def initialize(
        self,
        init: InitializerLike = initializer.Uniform(),
        ctx: Contexts | None = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Give first values to the parameters of this block and all below it.

        A parameter whose shape depends on the input gets them at the first call, and ``data()`` raises until then.

        Args:
            init: An initializer or its name, for the parameters that have none of their own. Most biases have "zeros".
                It goes by the end of each name: see ``mx.init.Initializer``.
            ctx: A context, or a list for a copy on each. None means the current context.
            verbose: Log each parameter as it is filled, at the level INFO.
            force_reinit: Also initialize parameters that have values. Otherwise they keep them, with a warning.

        Example:
            >>> net = nn.Dense(1, in_units=2)
            >>> net.initialize(mx.init.Constant(3))
            >>> net.weight.data().asnumpy().tolist(), net.bias.data().asnumpy().tolist()
            ([[3.0, 3.0]], [0.0])
        """
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def cast(self, dtype: DType) -> None:
        """Convert the parameters of this block and all below it. Inputs are not converted: do that with ``astype``.

        ``BatchNorm`` keeps float32 parameters when it is cast to half precision.

        Args:
            dtype: The new type, such as "float16".

        Example:
            >>> net = nn.Dense(2)
            >>> net.initialize()
            >>> net.cast("float64")
            >>> net(nd.ones((1, 3), dtype="float64")).dtype
            <class 'numpy.float64'>
        """
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self.params.values():
            parameter.cast(dtype)
        self._revise()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move the parameters of this block and all below it. Make the ``Trainer`` after this.

        Args:
            ctx: A context, or a list for a copy on each.

        Example:
            >>> net = nn.Dense(2, in_units=3)
            >>> net.initialize()
            >>> net.reset_ctx([mx.cpu(0), mx.cpu(1)])
            >>> net.weight.list_ctx()
            [cpu(0), cpu(1)]
        """
        self.collect_params().reset_ctx(ctx)

    @entry_point
    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Write the parameters to a file, under their attribute paths, such as "features.0.weight".

        The file has no code and no graph: ``load_parameters`` needs a model of the same structure. For a file that
        stands alone, use ``HybridBlock.export``. Every parameter must have values, so call the model once first.

        Args:
            filename: The file, usually ending in ".params".
            deduplicate: Write a shared parameter only once.

        Example:
            >>> net = nn.Dense(2, in_units=3)
            >>> net.initialize()
            >>> net.save_parameters("net.params")
            >>> list(nd.load("net.params"))
            ['weight', 'bias']
        """
        by_path = self._collect_params_with_prefix()
        if deduplicate:
            by_path = dict({id(parameter): (path, parameter) for path, parameter in by_path.items()}.values())
        utils.save(filename, {path: parameter._reduce() for path, parameter in by_path.items()})

    @entry_point
    def load_parameters(
        self,
        filename: Path,
        ctx: Contexts | None = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read the parameters from a file. If it does not fit, the error lists what is wrong, and nothing changes.

        The block need not be initialized first.

        Args:
            filename: A file from ``save_parameters``, ``export`` or ``ParameterDict.save``.
            ctx: Where to put parameters that are not initialized: a context or a list. None means the CPU.
            allow_missing: Leave alone the parameters that have no saved value. Otherwise they are an error.
            ignore_extra: Skip saved values that have no parameter. Otherwise they are an error.
            cast_dtype: Accept saved values of another type. Otherwise they are an error.
            dtype_source: With ``cast_dtype``, which type wins: "current" or "saved".

        Example:
            >>> nd.save("net.params", {"weight": nd.ones((1, 3)), "bias": nd.ones(1)})
            >>> net = nn.Dense(1)
            >>> net.load_parameters("net.params")
            >>> net(nd.array([[1, 2, 3]])).asnumpy().tolist()
            [[7.0]]
        """
        saved = _loading.without_kinds(_loading.read(filename))
        self._load_saved(
            saved, os.fspath(filename), _loading.Options(ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
        )

    def _load_saved(self, saved: dict[str, Any], source: str, options: _loading.Options) -> None:
        by_name = self.collect_params()._params
        saved = _loading.without_captured(saved, by_name)
        for path, block in self._blocks_by_path():
            block._upgrade_saved(path and f"{path}.", saved)
        naming = _loading.best_naming(self._collect_params_with_prefix(), by_name, self.prefix, saved)
        _loading.assign(naming, saved, source, options)

    def _upgrade_saved(self, path: str, saved: dict[str, Any]) -> None:
        """Rename what other releases of MXNet saved for this block, whose entries start with ``path``."""

    def save_params(self, filename: Path) -> None:
        """Write the parameters under their names, less the block's prefix. ``save_parameters`` replaces this."""
        warnings.warn("save_params is deprecated. Use save_parameters, or export.", stacklevel=2)
        self.collect_params().save(filename, strip_prefix=self.prefix)

    def load_params(
        self, filename: Path, ctx: Contexts | None = None, allow_missing: bool = False, ignore_extra: bool = False
    ) -> None:
        """The former name of ``load_parameters``."""
        warnings.warn("load_params is deprecated. Use load_parameters.", stacklevel=2)
        self.load_parameters(filename, ctx, allow_missing, ignore_extra)

    @entry_point
    def save(self, prefix: Path) -> None:
        """Write the tree of blocks to ``<prefix>-model.json`` and the parameters to ``<prefix>-model.params``."""
        _model_files.save(self, os.fspath(prefix))

    @entry_point
    def load(self, prefix: Path) -> None:
        """Read what ``save`` wrote into a model that was built by the same code."""
        _model_files.load(self, os.fspath(prefix))

    # Running

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Hybridize every ``HybridBlock`` below this one. This block's own ``forward`` stays eager.

        Args:
            active: False makes them eager again.
            **kwargs: The options of ``HybridBlock.hybridize``.

        Example:
            >>> net = nn.Sequential()
            >>> net.add(nn.Dense(2), nn.Lambda("relu"))
            >>> net.initialize()
            >>> net.hybridize()
            >>> net(nd.ones((4, 3))).shape
            (4, 2)
        """
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def register_forward_pre_hook(self, hook: Callable[[Any, Any], object]) -> HookHandle:
        """Call a function before each call of this block. Return a handle, whose ``detach`` removes the hook.

        While it is attached, the hybridized blocks above this one run eagerly.

        Args:
            hook: It takes the block and the tuple of its inputs. Its result is not used.

        Example:
            >>> net = nn.Flatten()
            >>> with net.register_forward_pre_hook(lambda block, inputs: print(inputs[0].shape)):
            ...     y = net(nd.ones((2, 3, 4)))
            (2, 3, 4)
        """
        return self._add_hook(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[[Any, Any, Any], object]) -> HookHandle:
        """Call a function after each call of this block. Return a handle, whose ``detach`` removes the hook.

        While it is attached, the hybridized blocks above this one run eagerly.

        Args:
            hook: It takes the block, the tuple of its inputs, and its output. Its result is not used.

        Example:
            >>> net = nn.Flatten()
            >>> handle = net.register_forward_hook(lambda block, inputs, output: print(output.shape))
            >>> y = net(nd.ones((2, 3, 4)))
            (2, 12)
            >>> handle.detach()
        """
        return self._add_hook(self._forward_hooks, hook)

    def _add_hook(self, hooks: OrderedDict[int, Callable[..., Any]], hook: Callable[..., Any]) -> HookHandle:
        handle = HookHandle()
        handle.attach(hooks, hook)
        self._revise()
        return handle

    def register_op_hook(self, callback: Callable[[bytes, bytes, NDArray], object], monitor_all: bool = False) -> None:
        """Call a function on the output of each operator in the hybridized blocks at or below this one.

        Args:
            callback: It takes the name of the output and that of the operator, both as bytes, and the array.
            monitor_all: Call it on each input too.

        Example:
            >>> net = nn.Activation("relu", prefix="act_")
            >>> net.hybridize()
            >>> net.register_op_hook(lambda name, operator, array: print(name.decode(), array.shape))
            >>> y = net(nd.ones((2, 3)))
            act_fwd_output (2, 3)
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    if TYPE_CHECKING:  # a call has the signature of the subclass's own forward

        def __call__(self: _HasForward[P, R], *args: P.args, **kwargs: P.kwargs) -> R: ...

    else:

        def __call__(self, *args: Any, **kwargs: Any) -> Any:
            """Run the hooks and ``forward``."""
            running = state.blocks
            running.append(self)
            try:
                if state.trace is not None:
                    state.trace.client.visit(self)
                if self._forward_pre_hooks:
                    for hook in list(self._forward_pre_hooks.values()):
                        hook(self, args)
                output = self._run_forward(args, kwargs)
                if state.np_array and isinstance(output, list | tuple):
                    self._check_kinds(output)
                if self._forward_hooks:
                    for hook in list(self._forward_hooks.values()):
                        hook(self, args, output)
                return output
            except Exception as error:
                hide_frames(error)
                raise
            finally:
                running.pop()

    def _check_kinds(self, output: Any) -> None:
        leaves: list[Any] = []
        tree.flatten(output, Methods, leaves, [])
        if len({each._is_numpy for each in leaves}) > 1:
            raise MXNetTypeError(f"{self.name} returns both mx.np and mx.nd arrays. Convert with as_np_ndarray().")

    def _run_forward(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. Every subclass defines this."""
        raise NotImplementedError(f"{type(self).__name__} must define forward.")

    def summary(self, *inputs: Any) -> None:
        """Run the block once, and print each layer's output shape and number of parameters.

        Args:
            *inputs: What to call it with. The block must be initialized.

        Example:
            >>> net = nn.Dense(2)
            >>> net.initialize()
            >>> net.summary(nd.ones((4, 3)))
            ---...Dense-1 (4, 2) 8...Total params: 8...
        """
        print(_summary.summarize(self, inputs))
