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

    def __new__(cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Any = None) -> Self:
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
    """Fill with zeros. Its name is "zeros".

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2,))
        >>> weight.initialize(mx.init.Zero())
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [0.0, 0.0]
    """

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero  # type: ignore[assignment]


@register
@alias("ones")
class One(Initializer):
    """Fill with ones. Its name is "ones".

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2,))
        >>> weight.initialize(mx.init.One())
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [1.0, 1.0]
    """

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one  # type: ignore[assignment]


@register
class Constant(Initializer):
    """Fill with given values.

    Args:
        value: A number, or an array that broadcasts to the parameter's shape.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2,))
        >>> weight.initialize(mx.init.Constant(0.5))
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [0.5, 0.5]
    """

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
    """Draw uniformly between ``-scale`` and ``scale``.

    This is the default of ``initialize``. It takes no account of a layer's size, so deep networks do better with
    ``Xavier``.

    Args:
        scale: The largest size of a value.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(200, 100))
        >>> weight.initialize(mx.init.Uniform(0.5))
        >>> values = weight.data().asnumpy()
        >>> round(float(values.min()), 2), round(float(values.max()), 2)
        (-0.5, 0.5)
    """

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: Any, arr: Any) -> None:
        _draw("uniform", self.scale, arr)


@register
class Normal(Initializer):
    """Draw from a normal distribution with mean 0.

    Args:
        sigma: The standard deviation.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(200, 100))
        >>> weight.initialize(mx.init.Normal(0.2))
        >>> values = weight.data().asnumpy()
        >>> round(float(values.std()), 2)
        0.2
    """

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: Any, arr: Any) -> None:
        _draw("normal", self.sigma, arr)


@register
class Orthogonal(Initializer):
    """Draw a matrix with orthonormal rows or columns, whichever are fewer. Axes after the first count as columns.

    Args:
        scale: A factor on the matrix.
        rand_type: The noise that it is made from: "uniform" or "normal".

    Example:
        >>> weight = gluon.Parameter("weight", shape=(2, 5))
        >>> weight.initialize(mx.init.Orthogonal(scale=1))
        >>> values = weight.data().asnumpy()
        >>> np.allclose(values @ values.T, np.eye(2), atol=1e-5)
        True
    """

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
    """Draw values whose scale suits the size of the layer: ``sqrt(magnitude / fan)``. The default is Glorot's.

    For a weight of shape (outputs, inputs, *kernel), the fans are ``inputs`` and ``outputs``, each times the size of
    the kernel. A parameter with one axis is an error.

    Args:
        rnd_type: "uniform" between minus and plus the scale, or "gaussian" with the scale as its standard deviation.
        factor_type: Which fan: "in", "out", or "avg" for their mean.
        magnitude: The numerator. "gaussian", "in" and 2 give He's initialization.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(200, 100))
        >>> weight.initialize(mx.init.Xavier("gaussian", "in", magnitude=4))
        >>> values = weight.data().asnumpy()
        >>> round(float(values.std()), 2)
        0.2
    """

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
    """He's initialization for rectifiers: normal, with the variance ``2 / ((1 + slope ** 2) * fan)``.

    Args:
        factor_type: Which fan, as for ``Xavier``: "in", "out" or "avg".
        slope: The rectifier's slope for negative values. For a ReLU, pass 0.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(200, 100))
        >>> weight.initialize(mx.init.MSRAPrelu("out", slope=0))
        >>> values = weight.data().asnumpy()
        >>> round(float(values.std()), 2)
        0.1
    """

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope * slope))
        Initializer.__init__(self, factor_type=factor_type, slope=slope)


@register
class Bilinear(Initializer):
    """Fill the four-axis weight of a transposed convolution with the kernel of bilinear upsampling.

    Every pair of channels gets the kernel, so give the layer one group per channel to keep them apart.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(1, 1, 4, 4))
        >>> weight.initialize(mx.init.Bilinear())
        >>> values = weight.data().asnumpy()
        >>> values[0, 0, 1].tolist()
        [0.1875, 0.5625, 0.5625, 0.1875]
    """

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_bilinear  # type: ignore[assignment]


@register
class LSTMBias(Initializer):
    """Fill the bias of an LSTM with zeros, except for the forget gate. Pass it as ``i2h_bias_initializer``.

    Args:
        forget_bias: The value for the forget gate, which is the second quarter.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(4,))
        >>> weight.initialize(mx.init.LSTMBias(2))
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [0.0, 2.0, 0.0, 0.0]
    """

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: Any, arr: Any) -> None:
        gate = np.arange(len(arr)) // max(len(arr) // 4, 1)
        arr[...] = np.where(gate == 1, self.forget_bias, 0)


@register
class FusedRNN(Initializer):
    """Fill the one parameter vector of the ``RNN`` operator, piece by piece.

    Args:
        init: The initializer for the pieces. None means that of the whole model.
        num_hidden: The size of the state.
        num_layers: The number of layers.
        mode: "rnn_relu", "rnn_tanh", "lstm" or "gru".
        bidirectional: Whether each layer has two directions.
        forget_bias: The value for both biases of an LSTM's forget gate.

    Example:
        >>> weight = gluon.Parameter("weight", shape=(4,))
        >>> weight.initialize(mx.init.FusedRNN(mx.init.Constant(3), 1, 1, "rnn_tanh"))
        >>> values = weight.data().asnumpy()
        >>> values.tolist()
        [3.0, 3.0, 0.0, 0.0]
    """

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
