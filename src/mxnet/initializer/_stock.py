"""The initializers that come with MXNet."""

import math

import numpy as np

from mxnet import ndarray as nd
from mxnet._frontend.types import ArrayLike
from mxnet.initializer._base import (
    InitDesc,
    Initializer,
    alias,
    create,
    register,
)
from mxnet.ndarray import NDArray
from mxnet.ndarray._fused_rnn import GATES, GateLayout
from reglue.core.checks import one_of, require


def _draw(distribution: str, scale: float, arr: NDArray) -> None:
    if distribution == "uniform":
        nd.random.uniform(-scale, scale, arr.shape, out=arr)
    else:
        nd.random.normal(0, scale, arr.shape, out=arr)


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

    def __init__(self, value: ArrayLike) -> None:
        super().__init__(value=value)
        self.value = value

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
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

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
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

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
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

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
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

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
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

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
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
        init: Initializer | str | None,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        one_of("mode", mode, GATES)
        self._init = create(init) if init else None
        self._layout, self._forget_bias = GateLayout(mode, num_hidden, num_layers, bidirectional), forget_bias
        sizes = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        super().__init__(init=self._init and self._init.dumps(), **sizes, forget_bias=forget_bias)

    def _init_weight(self, name: InitDesc, arr: NDArray) -> None:
        for key, piece in self._layout.views(arr).items():
            if key.endswith("_f_bias"):
                piece[...] = self._forget_bias
            else:
                (self._init or name.global_init)(InitDesc(key, global_init=name.global_init), piece)
