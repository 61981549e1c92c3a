"""The first values of parameters: ``mx.init``."""

import json
import logging
import math
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypeVar

import numpy as np

from mxnet import ndarray as nd
from mxnet import registry
from mxnet.ndarray import NDArray
from mxnet.ndarray._fused_rnn import GATES, GateLayout
from reglue.core.checks import one_of, require
from reglue.core.errors import MXNetTypeError, MXNetValueError
from reglue.formats.params import bare_name

__all__ = [
    "Bilinear", "Constant", "FusedRNN", "InitDesc", "Initializer", "LSTMBias", "Load", "MSRAPrelu", "Mixed", "Normal",
    "One", "Orthogonal", "Uniform", "Xavier", "Zero", "alias", "create", "register",
]  # fmt: skip

K = TypeVar("K", bound=type)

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
    """A parameter's name, with its symbol's attributes and the initializer that was chosen for the whole model."""

    attrs: Mapping[str, Any]
    global_init: Any

    def __new__(cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Any = None) -> Self:
        self = super().__new__(cls, name)
        self.attrs, self.global_init = attrs or {}, global_init
        return self


def _root_mean_square(array: Any) -> str:
    return str(np.sqrt(np.mean(np.square(array.asnumpy()))))


class Initializer:
    """Fills a parameter according to the end of its name. A subclass writes ``_init_weight``."""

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

    def __call__(self, desc: str, arr: Any) -> None:
        """Fill ``arr``. An initializer in the ``__init__`` attribute of ``desc`` goes before this one."""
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

    def _fill_array(self, methods: Mapping[str, str], name: str, arr: Any) -> str:
        method = next((method for pattern, method in methods.items() if re.search(pattern, name)), "_init_default")
        getattr(self, method)(name, arr)
        return method.removeprefix("_init_")

    def _init_weight(self, name: Any, arr: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight(self, name, arr).")

    def _init_default(self, name: Any, _: Any) -> None:
        raise MXNetValueError(
            f"{type(self).__name__} cannot tell how to fill {name!r}, which does not end in weight, bias, gamma or "
            "beta. Give the parameter an initializer of its own, as in mx.sym.var(name, init=mx.init.Zero())."
        )

    def _init_zero(self, _: Any, arr: Any) -> None:
        arr[...] = 0

    def _init_one(self, _: Any, arr: Any) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_quantized_bias = _init_zero
    _init_gamma = _init_one

    def _init_quantized_weight(self, name: Any, arr: Any) -> None:
        reach = 2 ** (int(name.attrs.get("__bits__", 8)) - 1) - 1
        arr[...] = nd.random.randint(-reach, reach, arr.shape).asnumpy()

    def _init_quantized_scale(self, _: Any, arr: Any) -> None:
        arr[...] = 1 / 127  # the weights then span -1 to 1, as their ranges did in MXNet

    def _init_loc_bias(self, _: Any, arr: Any) -> None:
        arr[...] = np.eye(2, 3).ravel()

    def _init_bilinear(self, _: Any, arr: Any) -> None:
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


def _draw(distribution: str, scale: float, arr: Any) -> None:
    if distribution == "uniform":
        nd.random.uniform(-scale, scale, arr.shape, out=arr)
    else:
        nd.random.normal(0, scale, arr.shape, out=arr)


class Load:
    """Takes values from a dict or a ``.params`` file, and leaves the rest to ``default_init``."""

    def __init__(self, param: Any, default_init: Any = None, verbose: bool = False) -> None:
        arrays = nd.load(param) if isinstance(param, str | os.PathLike) else param
        require(isinstance(arrays, dict), f"param must hold arrays by name, but it is a {type(arrays).__name__}.")
        self.param = {bare_name(name): array for name, array in arrays.items()}
        self.default_init, self.verbose = default_init, verbose

    def __call__(self, name: str, arr: Any) -> None:
        stored = self.param.get(name)
        if stored is None:
            require(self.default_init, f"There is no stored value for {name!r}, and no default_init.")
            self.default_init(name, arr)
        else:
            require(stored.shape == arr.shape, f"{name!r} is {arr.shape}, but the stored value is {stored.shape}.")
            arr[...] = stored
        if self.verbose:
            logging.info("Initialized %s by %s", name, "default" if stored is None else "loading")


class Mixed:
    """Uses the initializer of the first regular expression that matches the start of a parameter's name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Any]) -> None:
        require(len(patterns) == len(initializers), f"{len(patterns)} patterns have {len(initializers)} initializers.")
        self.map = list(zip(map(re.compile, patterns), initializers))

    def __call__(self, name: str, arr: Any) -> None:
        chosen = next((initializer for pattern, initializer in self.map if pattern.match(name)), None)
        if chosen is None:
            raise MXNetValueError(f"No pattern matches {name!r}. End the list with '.*' to catch the rest.")
        chosen(name, arr)


@register
@alias("zeros")
class Zero(Initializer):
    """Zeros."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero  # type: ignore[assignment]


@register
@alias("ones")
class One(Initializer):
    """Ones."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one  # type: ignore[assignment]


@register
class Constant(Initializer):
    """A number, or an array that is broadcast to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: Any, arr: Any) -> None:
        arr[...] = self.value

    def dumps(self) -> str:
        """Return JSON from which ``create`` makes an equal initializer."""
        self._kwargs["value"] = np.asarray(self.value).tolist()
        return super().dumps()


@register
class Uniform(Initializer):
    """Uniform between ``-scale`` and ``scale``."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: Any, arr: Any) -> None:
        _draw("uniform", self.scale, arr)


@register
class Normal(Initializer):
    """Normal, with mean 0 and standard deviation ``sigma``."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: Any, arr: Any) -> None:
        _draw("normal", self.sigma, arr)


@register
class Orthogonal(Initializer):
    """A random matrix with orthonormal rows or columns, times ``scale``. Later axes count as columns."""

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        one_of("rand_type", rand_type, ("uniform", "normal"))
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale, self.rand_type = scale, rand_type

    def _init_weight(self, name: Any, arr: Any) -> None:
        noise = nd.empty((arr.shape[0], math.prod(arr.shape[1:])))
        _draw(self.rand_type, 1.0, noise)
        left, _, right = np.linalg.svd(noise.asnumpy(), full_matrices=False)
        arr[...] = self.scale * (left if left.shape == noise.shape else right).reshape(arr.shape)


@register
class Xavier(Initializer):
    """Uniform or Gaussian with scale ``sqrt(magnitude / fan)``, where the fan is ``in``, ``out`` or their ``avg``."""

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        one_of("rnd_type", rnd_type, ("uniform", "gaussian"))
        one_of("factor_type", factor_type, ("avg", "in", "out"))
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type, self.factor_type, self.magnitude = rnd_type, factor_type, float(magnitude)

    def _init_weight(self, name: Any, arr: Any) -> None:
        require(
            arr.ndim > 1, f"Xavier needs at least 2 axes, but {name!r} is {arr.shape}. Give it its own initializer."
        )
        outputs, inputs, *window = arr.shape
        fan = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type] * math.prod(window)
        _draw(self.rnd_type, math.sqrt(self.magnitude / (fan or 1)), arr)


@register
class MSRAPrelu(Xavier):
    """He initialization, for a rectifier whose negative side has this ``slope``."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope * slope))
        Initializer.__init__(self, factor_type=factor_type, slope=slope)


@register
class Bilinear(Initializer):
    """The kernel with which a transposed convolution interpolates."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear  # type: ignore[assignment]


@register
class LSTMBias(Initializer):
    """``forget_bias`` for an LSTM's forget gate, and zero for the other three."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: Any, arr: Any) -> None:
        gate = np.arange(len(arr)) // max(len(arr) // 4, 1)
        arr[...] = np.where(gate == 1, self.forget_bias, 0)


@register
class FusedRNN(Initializer):
    """Fills the parameter vector of a fused RNN piece by piece with ``init``, or else the model's initializer."""

    def __init__(
        self,
        init: Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        one_of("mode", mode, GATES)
        self._init = init and create(init)
        self._layout, self._forget_bias = GateLayout(mode, num_hidden, num_layers, bidirectional), forget_bias
        sizes = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        super().__init__(init=init and self._init.dumps(), **sizes, forget_bias=forget_bias)

    def _init_weight(self, name: Any, arr: Any) -> None:
        for key, piece in self._layout.views(arr).items():
            if key.endswith("_f_bias"):
                piece[...] = self._forget_bias
            else:
                (self._init or name.global_init)(InitDesc(key, global_init=name.global_init), piece)
