"""The base class of layers and models."""

import os
import re
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any, Self

from mxnet import initializer
from mxnet._frontend.methods import Methods
from mxnet.gluon import _loading, _model_files, _summary
from mxnet.gluon._hooks import HookHandle
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.gluon._scope import _BlockScope
from mxnet.ndarray import utils
from reglue.core.errors import MXNetTypeError, entry_point, hide_frames
from reglue.core.modes import state
from reglue.core.source import Location, user_location
from reglue.formats.files import Path
from reglue.trace import tree
from reglue.trace.values import MISSING, REVISION, Watched


class Block(Watched):
    """A layer or a model. Assign its children and parameters as attributes, and define ``forward``.

    ``prefix`` starts the names of its parameters. With ``params``, it shares those of another block.
    """

    _created_at: Location | None = None
    # A change to these tables goes through ``_revise``.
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
        """End the use of every trace that went through this block."""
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
        """Return a scope in which new blocks are named after this one."""
        return self._scope

    def register_child(self, block: "Block", name: str | None = None) -> None:
        """Add a child. Assigning it as an attribute does the same."""
        name = str(len(self._children)) if name is None else name
        if self._children.get(name) is not block:
            self._children[name] = block
            self._revise()

    def apply(self, fn: Callable[["Block"], Any]) -> Self:
        """Call ``fn`` on every block below this one, and then on this one."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    # Parameters

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Return the parameters of this block and all below it, or those whose names match the regex ``select``."""
        self._check_container_with_block()
        found = ParameterDict(self._params.prefix)
        found.update({name: each for name, each in self.params.items() if not select or re.match(select, name)})
        for child in self._children.values():
            found.update(child.collect_params(select=select))
        return found

    def _check_container_with_block(self) -> None:
        for name, value in vars(self).items():
            listed = isinstance(value, list | tuple | dict) and not name.startswith("__") and name != "_children"
            if listed and self._holds_stranger(value):
                advice = "Its parameters are not collected: use register_child() or a Sequential."
                warnings.warn(f"{type(self).__name__}.{name} holds a block that is not a child. {advice}", stacklevel=3)

    def _holds_stranger(self, item: Any) -> bool:
        if isinstance(item, Block):
            return not any(item is child for child in self._children.values())
        items = item.values() if isinstance(item, dict) else item if isinstance(item, list | tuple) else ()
        return any(map(self._holds_stranger, items))

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Return the parameters by attribute path, as in ``features.0.weight``."""
        start = f"{prefix}." if prefix else ""
        found = {start + name: parameter for name, parameter in self._reg_params.items()}
        for name, child in self._children.items():
            found.update(child._collect_params_with_prefix(start + name))
        return found

    def initialize(
        self, init: Any = initializer.Uniform(), ctx: Any = None, verbose: bool = False, force_reinit: bool = False
    ) -> None:
        """Initialize all parameters on ``ctx``, with ``init`` where they have no initializer of their own."""
        self.collect_params().initialize(init, ctx, verbose, force_reinit)

    def cast(self, dtype: Any) -> None:
        """Convert all parameters to ``dtype``."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self.params.values():
            parameter.cast(dtype)
        self._revise()

    def reset_ctx(self, ctx: Any) -> None:
        """Move all parameters to one context or several."""
        self.collect_params().reset_ctx(ctx)

    @entry_point
    def save_parameters(self, filename: Path, deduplicate: bool = False) -> None:
        """Write the parameters under their attribute paths. With ``deduplicate``, a shared one is written once."""
        by_path = self._collect_params_with_prefix()
        if deduplicate:
            by_path = dict({id(parameter): (path, parameter) for path, parameter in by_path.items()}.values())
        utils.save(filename, {path: parameter._reduce() for path, parameter in by_path.items()})

    @entry_point
    def load_parameters(
        self,
        filename: Path,
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read a file from ``save_parameters``, ``export`` or an older method. If it does not fit, nothing changes.

        With ``cast_dtype``, differing types become that of the ``dtype_source``: 'current' or 'saved'.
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
        self, filename: Path, ctx: Any = None, allow_missing: bool = False, ignore_extra: bool = False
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
        """Hybridize every HybridBlock below this one."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call ``hook(block, inputs)`` before each forward. The hybridized blocks above this one run eagerly."""
        return self._add_hook(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Call ``hook(block, inputs, output)`` after each forward. The hybridized blocks above this one run eagerly."""
        return self._add_hook(self._forward_hooks, hook)

    def _add_hook(self, hooks: OrderedDict[int, Callable[..., Any]], hook: Callable[..., Any]) -> HookHandle:
        handle = HookHandle()
        handle.attach(hooks, hook)
        self._revise()
        return handle

    def register_op_hook(self, callback: Callable[..., Any], monitor_all: bool = False) -> None:
        """Call ``callback(name, operator, array)`` on each output, or also input, of the hybridized blocks' nodes."""
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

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
        """Run once on ``inputs``, and print each layer's output shape and number of parameters."""
        print(_summary.summarize(self, inputs))
