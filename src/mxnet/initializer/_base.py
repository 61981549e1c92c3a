"""How an initializer is chosen for a parameter, and how it is applied."""

import json
import logging
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from mxnet import ndarray as nd
from mxnet import registry
from mxnet._frontend.types import Path
from mxnet.ndarray import NDArray
from reglue.core.checks import require
from reglue.core.errors import MXNetTypeError, MXNetValueError
from reglue.formats.params import bare_name

K = TypeVar("K", bound=type)
Fill: TypeAlias = Callable[[Any, NDArray], object]  # an initializer, or a function of a name and an array

# The first pattern that matches a parameter's name picks the method. Subclasses override the methods.
_BY_ROLE = {f"{role}$": f"_init_{role}" for role in ("weight", "bias", "gamma", "beta")}
_BY_NAME = {
    **_BY_ROLE,
    "min$": "_init_zero",
    "max$": "_init_one",
    "weight_quantize$": "_init_quantized_weight",
    "bias_quantize$": "_init_quantized_bias",
    "^quantized_.*_scale$": "_init_quantized_scale",
}
_BY_PLAIN_NAME = {
    "^upsampling": "_init_bilinear",
    "^stn_loc.*weight$": "_init_zero",
    "^stn_loc.*bias$": "_init_loc_bias",
    **_BY_ROLE,
    "(moving_mean|moving_inv_var|moving_avg|min)$": "_init_zero",
    "(moving_var|max)$": "_init_one",
}


class InitDesc(str):
    """A parameter's name, as a string that also carries what an initializer may need to know.

    Args:
        name: The name.
        attrs: The attributes of its variable. An initializer under "__init__" takes precedence.
        global_init: The initializer of the whole model.

    Example:
        >>> bias = nd.ones(2)
        >>> mx.init.Xavier()(mx.init.InitDesc("fc_bias"), bias)
        >>> bias.asnumpy().tolist()
        [0.0, 0.0]
    """

    attrs: Mapping[str, Any]
    global_init: Any

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: "Initializer | None" = None
    ) -> Self:
        self = super().__new__(cls, name)
        self.attrs, self.global_init = attrs or {}, global_init
        return self


def _root_mean_square(array: Any) -> str:
    return str(np.sqrt(np.mean(np.square(array.asnumpy()))))


class Initializer:
    """The base of initializers, which give parameters their first values. A subclass writes ``_init_weight``.

    One that is given to a single parameter fills it whatever its name. One that a Module gets for the whole model goes
    by the end of each name: it fills "weight", sets "bias" and "beta" to 0 and "gamma" to 1, and refuses a name that it
    does not know. ``Block.initialize`` uses it for every parameter that has none of its own.

    Where an initializer is expected, the lower-case name of a registered one will do, such as "xavier" or "zeros".

    Args:
        **kwargs: The arguments of the subclass, which ``dumps`` writes down.

    Example:
        >>> class Identity(mx.init.Initializer):
        ...     def _init_weight(self, name, arr):
        ...         arr[:] = nd.eye(*arr.shape)
        >>> layer = nn.Dense(2, in_units=2)
        >>> layer.initialize(Identity())
        >>> layer.weight.data().asnumpy().tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """

    _verbose = False
    _print_func: Callable[[Any], Any] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[Any], Any] | None = None) -> Self:
        """Log ``print_func`` of each filled array, by default its root mean square."""
        self._verbose, self._print_func = verbose, print_func or _root_mean_square
        return self

    def dumps(self) -> str:
        """Return JSON from which ``create`` makes an equal initializer."""
        return json.dumps([type(self).__name__.lower(), self._kwargs], default=lambda value: np.asarray(value).tolist())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Initializer):
            return (type(self), self._kwargs) == (type(other), other._kwargs)
        return NotImplemented

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill ``arr``. An initializer in the ``__init__`` attribute of ``desc`` takes precedence over this one."""
        if not isinstance(desc, InitDesc):
            if not isinstance(desc, str) or not isinstance(arr, NDArray):
                raise MXNetTypeError(f"An initializer takes a name and an NDArray, not {desc!r} and a {type(arr)}.")
            warnings.warn("Wrap the parameter's name in mx.init.InitDesc.", DeprecationWarning, stacklevel=2)
            self._fill_array(_BY_PLAIN_NAME, desc, arr)
            return
        if desc.global_init is None:
            desc.global_init = self
        if way := desc.attrs.get("__init__"):
            create(way)._init_weight(desc, arr)
        elif int(desc.attrs.get("__bits__", 32)) <= 8:
            way = self._fill_array({"": "_init_quantized_weight"}, desc, arr)
        else:
            way = self._fill_array(_BY_NAME, desc, arr)
        if self._verbose and self._print_func:
            logging.info("Initialized %s as %s: %s", desc, way, self._print_func(arr))

    def _fill_array(self, methods: Mapping[str, str], name: str, arr: NDArray) -> str:
        method = next((method for pattern, method in methods.items() if re.search(pattern, name)), "_init_default")
        getattr(self, method)(name, arr)
        return method.removeprefix("_init_")

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight(self, name, arr).")

    def _init_default(self, name: Any, _: Any) -> None:
        raise MXNetValueError(
            f"{type(self).__name__} cannot tell how to fill {name!r}, which does not end in weight, bias, gamma or "
            "beta. Give the parameter an initializer of its own, as in mx.sym.var(name, init=mx.init.Zero())."
        )

    def _init_zero(self, _: Any, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, _: Any, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: Any, arr: NDArray) -> None:
        reach = 2 ** (int(name.attrs.get("__bits__", 8)) - 1) - 1
        arr[...] = nd.random.randint(-reach, reach, arr.shape).asnumpy()

    def _init_quantized_scale(self, _: Any, arr: NDArray) -> None:
        arr[...] = 1 / 127  # the weights then span -1 to 1, as their ranges did in MXNet

    def _init_loc_bias(self, _: Any, arr: NDArray) -> None:
        arr[...] = np.eye(2, 3).ravel()

    def _init_bilinear(self, _: Any, arr: NDArray) -> None:
        require(arr.ndim == 4, f"A bilinear kernel has 4 axes, but the shape is {arr.shape}.")
        reach = (arr.shape[3] + 1) // 2
        centre = reach - (1 + reach % 2) / 2
        rows, columns = (1 - abs(np.arange(size) - centre) / reach for size in arr.shape[2:])
        arr[...] = np.outer(rows, columns)


alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")


def register(klass: K) -> K:
    """Decorate a subclass of ``Initializer``, so that its lower-case name stands for it."""
    registry.get_register_func(Initializer, "initializer")(klass)
    return klass


class Load:
    """Take values by name from saved arrays.

    Args:
        param: A dict of NDArrays, or a ".params" file. "arg:" and "aux:" are dropped from the names.
        default_init: The initializer for the other parameters. With None, they are an error.
        verbose: Log where each parameter came from.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2,))
        >>> weight.initialize(mx.init.Load({"weight": nd.array([4, 5])}))
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [4.0, 5.0]
    """

    def __init__(
        self, param: Mapping[str, NDArray] | Path, default_init: Fill | None = None, verbose: bool = False
    ) -> None:
        arrays = nd.load(param) if isinstance(param, str | os.PathLike) else param
        require(isinstance(arrays, dict), f"param must hold arrays by name, but it is a {type(arrays).__name__}.")
        self.param = {bare_name(name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def set_verbosity(self, verbose: bool = False) -> Self:
        """Log where each parameter came from."""
        self.verbose = verbose
        return self

    def __call__(self, name: str, arr: NDArray) -> None:
        stored = self.param.get(name)
        if stored is None:
            require(self.default_init, f"There is no stored value for {name!r}, and no default_init.")
            assert self.default_init is not None
            self.default_init(name, arr)
        else:
            require(stored.shape == arr.shape, f"{name!r} is {arr.shape}, but the stored value is {stored.shape}.")
            arr[...] = stored
        if self.verbose:
            logging.info("Initialized %s by %s", name, "default" if stored is None else "loading")


class Mixed:
    """Choose an initializer by the parameter's name.

    The chosen one still goes by the end of the name, so it sets a "bias" to 0: see ``Initializer``.

    Args:
        patterns: Regular expressions. The first that matches the start of the name wins, so end with ".*".
        initializers: One for each pattern.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2,))
        >>> weight.initialize(mx.init.Mixed(["embed", ".*"], [mx.init.Normal(), mx.init.One()]))
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [1.0, 1.0]
    """

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Fill]) -> None:
        require(len(patterns) == len(initializers), f"{len(patterns)} patterns have {len(initializers)} initializers.")
        self.map = list(zip(map(re.compile, patterns), initializers))

    def __call__(self, name: str, arr: NDArray) -> None:
        chosen = next((initializer for pattern, initializer in self.map if pattern.match(name)), None)
        if chosen is None:
            raise MXNetValueError(f"No pattern matches {name!r}. End the list with '.*' to catch the rest.")
        chosen(name, arr)

    def set_verbosity(self, verbose: bool = False) -> Self:
        """Make each of the initializers log what it fills."""
        for _, each in self.map:
            if isinstance(each, Initializer | Load | Mixed):
                each.set_verbosity(verbose)
        return self


InitializerLike: TypeAlias = Initializer | Load | Mixed | str  # a string is a name, or JSON from ``dumps``
