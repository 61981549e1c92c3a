"""Parameters by their full names."""

import os
from collections import OrderedDict
from collections.abc import ItemsView, Iterator, KeysView, Mapping, ValuesView
from typing import Any, TypedDict, Unpack

import numpy as np

from mxnet import initializer
from mxnet._frontend.types import ArrayLike, Contexts, DType
from mxnet._frontend.types import Shape as ShapeLike
from mxnet.gluon import _loading
from mxnet.gluon._constant import Constant
from mxnet.gluon._parameter import Parameter
from mxnet.initializer._base import InitializerLike
from mxnet.ndarray import utils
from mxnet.ndarray.ndarray import NDArray
from reglue.core import dtypes
from reglue.core.devices import Context
from reglue.core.errors import entry_point
from reglue.formats.files import Path


class ParameterOptions(TypedDict, total=False):
    """The arguments of ``Parameter`` after its name."""

    grad_req: str
    shape: ShapeLike | None
    dtype: DType
    lr_mult: float
    wd_mult: float
    init: InitializerLike | None
    allow_deferred_init: bool
    differentiable: bool
    stype: str
    grad_stype: str


class ParameterDict:
    """Parameters by their full names, as in ``Block.params`` and from ``Block.collect_params``.

    Index it with a full name. Unlike a dict's, its ``get`` adds the prefix, and makes a parameter that is missing.

    Args:
        prefix: What ``get`` puts before a name.
        shared: Another ``ParameterDict``, in which ``get`` looks before it makes a parameter.

    Example:
        >>> params = gluon.ParameterDict("net_")
        >>> params.get("weight", shape=(2, 3)) is params["net_weight"]
        True
    """

    def __init__(self, prefix: str = "", shared: "ParameterDict | None" = None) -> None:
        self._prefix, self._shared = prefix, shared
        self._params: OrderedDict[str, Parameter] = OrderedDict()

    def __repr__(self) -> str:
        title = f"{self._prefix} " if self._prefix else ""
        return "\n".join([f"{title}(", *(f"  {parameter}" for parameter in self.values()), ")"])

    def __getitem__(self, key: str) -> Parameter:
        return self._params[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._params)

    def items(self) -> ItemsView[str, Parameter]:
        """Return the (name, parameter) pairs."""
        return self._params.items()

    def keys(self) -> KeysView[str]:
        """Return the names."""
        return self._params.keys()

    def values(self) -> ValuesView[Parameter]:
        """Return the parameters."""
        return self._params.values()

    @property
    def prefix(self) -> str:
        """What ``get`` puts before a name."""
        return self._prefix

    def _get_impl(self, name: str) -> Parameter | None:
        if name not in self._params and self._shared is not None and name in self._shared._params:
            self._params[name] = self._shared._params[name]
        return self._params.get(name)

    def get(self, name: str, **kwargs: Unpack[ParameterOptions]) -> Parameter:
        """Return the parameter named ``prefix + name``, and make it if there is none.

        Args:
            name: The name without the prefix.
            **kwargs: The arguments of ``Parameter``. For one that exists, they must agree with it.

        Example:
            >>> weight = gluon.ParameterDict("net_").get("weight", shape=(2, 3))
            >>> weight.name, weight.shape
            ('net_weight', (2, 3))
        """
        name = self._prefix + name
        parameter = self._get_impl(name)
        if parameter is None:
            return self._params.setdefault(name, Parameter(name, **kwargs))
        value: Any
        for key, value in kwargs.items():
            existing = getattr(parameter, key, None)
            if value is None:
                continue
            if key == "shape":
                parameter.shape = (value,) if isinstance(value, int) else value
            elif existing is None:
                setattr(parameter, key, value)
            elif not _same_setting(key, existing, value):
                raise AssertionError(f"Parameter {name} exists with {key}={existing!r}, but {value!r} is asked for.")
        return parameter

    def get_constant(self, name: str, value: ArrayLike | None = None) -> Parameter:
        """Return the ``Constant`` named ``prefix + name``, and make it if there is none.

        Args:
            name: The name without the prefix.
            value: An NDArray, or anything that ``nd.array`` takes. For one that exists, it must be equal or None.

        Example:
            >>> gluon.ParameterDict("net_").get_constant("mask", [1, 0]).shape
            (2,)
        """
        name = self._prefix + name
        parameter = self._get_impl(name)
        if parameter is None:
            if value is None:
                raise KeyError(f"There is no constant {name}. Give a value to make it.")
            return self._params.setdefault(name, Constant(name, value))
        if value is not None and not (isinstance(parameter, Constant) and np.array_equal(parameter.value, value)):
            raise AssertionError(f"Parameter {name} exists, and is not a constant with this value.")
        return parameter

    def update(self, other: "ParameterDict | Mapping[str, Parameter]") -> None:
        """Add all of ``other``."""
        for name, parameter in other.items():
            if self._params.get(name, parameter) is not parameter:
                raise AssertionError(f"Two different parameters are named {name}. Give their blocks other prefixes.")
        self._params.update(other.items())

    @entry_point
    def initialize(
        self,
        init: InitializerLike = initializer.Uniform(),
        ctx: Contexts | None = None,
        verbose: bool = False,
        force_reinit: bool = False,
    ) -> None:
        """Give first values to every parameter, as ``Block.initialize`` does.

        Args:
            init: An initializer or its name, for the parameters that have none of their own.
            ctx: A context, or a list for a copy on each. None means the current context.
            verbose: Log each parameter as it is filled, at the level INFO.
            force_reinit: Also initialize parameters that have values. Otherwise they keep them, with a warning.

        Example:
            >>> layer = nn.Dense(1, in_units=2)
            >>> layer.collect_params(".*weight").initialize("ones")
            >>> layer.weight.data().asnumpy().tolist()
            [[1.0, 1.0]]
        """
        if verbose:
            init = initializer.create(init) if isinstance(init, str) else init
            init.set_verbosity(verbose=True)
        for parameter in self.values():
            parameter.initialize(None, ctx, init, force_reinit=force_reinit)

    def zero_grad(self) -> None:
        """Set every gradient to zero."""
        for parameter in self.values():
            parameter.zero_grad()

    def reset_ctx(self, ctx: Contexts) -> None:
        """Move every parameter to one context or several."""
        for parameter in self.values():
            parameter.reset_ctx(ctx)

    def list_ctx(self) -> list[Context]:
        """Return the contexts that any parameter is on."""
        return list(dict.fromkeys(ctx for parameter in self.values() for ctx in parameter.list_ctx()))

    def setattr(self, name: str, value: object) -> None:
        """Set an attribute on every parameter.

        Args:
            name: The attribute, such as "grad_req", "lr_mult" or "wd_mult".
            value: Its new value.

        Example:
            >>> layer = nn.Dense(2)
            >>> layer.collect_params(".*bias").setattr("wd_mult", 0.0)
            >>> layer.weight.wd_mult, layer.bias.wd_mult
            (1.0, 0.0)
        """
        for parameter in self.values():
            setattr(parameter, name, value)

    @entry_point
    def save(self, filename: Path, strip_prefix: str = "") -> None:
        """Write the values to a file, under their full names.

        Those hold counts such as "dense0_", which differ from one model to the next. ``Block.save_parameters`` avoids
        that.

        Args:
            filename: The file.
            strip_prefix: What to remove from the start of every name.

        Example:
            >>> layer = nn.Dense(2, in_units=3, prefix="head_")
            >>> layer.initialize()
            >>> layer.collect_params().save("head.params")
            >>> list(nd.load("head.params"))
            ['head_weight', 'head_bias']
        """
        if others := [name for name in self if not name.startswith(strip_prefix)]:
            raise ValueError(f"The prefix {strip_prefix!r} cannot be stripped from {others[0]}. Use save_parameters.")
        utils.save(filename, {name.removeprefix(strip_prefix): each._reduce() for name, each in self.items()})

    @entry_point
    def load(
        self,
        filename: Path,
        ctx: Contexts | None = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Read the values from a file, by their full names. If it does not fit, nothing changes.

        Args:
            filename: The file.
            ctx: Where to put parameters that are not initialized: a context or a list. None means the CPU.
            allow_missing: Leave alone the parameters that have no saved value. Otherwise they are an error.
            ignore_extra: Skip saved values that have no parameter. Otherwise they are an error.
            restore_prefix: What to put before every name in the file.
            cast_dtype: Accept saved values of another type. Otherwise they are an error.
            dtype_source: With ``cast_dtype``, which type wins: "current" or "saved".

        Example:
            >>> nd.save("head.params", {"weight": nd.ones((2, 3))})
            >>> layer = nn.Dense(2, prefix="head_")
            >>> layer.collect_params().load("head.params", restore_prefix="head_", allow_missing=True)
            >>> layer.weight.shape
            (2, 3)
        """
        saved, source = _loading.read(filename), os.fspath(filename)
        self.load_dict(saved, ctx, allow_missing, ignore_extra, restore_prefix, source, cast_dtype, dtype_source)

    @entry_point
    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: Contexts | None = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: str | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Take values from a dict of arrays, whose names lack ``restore_prefix``. ``filename`` is for errors."""
        saved = {restore_prefix + name: array for name, array in _loading.without_kinds(param_dict).items()}
        options = _loading.Options(ctx, allow_missing, ignore_extra, cast_dtype, dtype_source)
        _loading.assign(self._params, saved, filename or "the dict", options)


def _same_setting(key: str, existing: Any, value: Any) -> bool:
    return bool(dtypes.as_torch(existing) is dtypes.as_torch(value) if key == "dtype" else existing == value)
