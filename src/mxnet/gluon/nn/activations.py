"""Activation layers."""

from types import ModuleType
from typing import Any, Unpack

from mxnet import initializer
from mxnet.gluon._types import BlockOptions
from mxnet.gluon.nn._layer import Layer
from mxnet.initializer._base import InitializerLike
from reglue.core.checks import require

__all__ = ["ELU", "GELU", "SELU", "Activation", "LeakyReLU", "PReLU", "Swish"]


class Activation(Layer):
    """Apply a function to each element.

    Args:
        activation: "relu" for ``max(x, 0)``, "sigmoid" for ``1 / (1 + exp(-x))``, "tanh", "softrelu" for
            ``log(1 + exp(x))``, or "softsign" for ``x / (1 + abs(x))``.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.Activation("relu")(nd.array([-2, 3])).asnumpy().tolist()
        [0.0, 3.0]
    """

    def __init__(self, activation: str, **kwargs: Unpack[BlockOptions]) -> None:
        self._act_type = activation
        super().__init__(**kwargs)

    def _alias(self) -> str:
        return self._act_type

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.Activation(x, act_type=self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"


class LeakyReLU(Layer):
    """Compute ``x if x > 0 else alpha * x`` for each element.

    Args:
        alpha: The slope for negative values, 0 or more.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> nn.LeakyReLU(0.25)(nd.array([-2, 3])).asnumpy().tolist()
        [-0.5, 3.0]
    """

    def __init__(self, alpha: float, **kwargs: Unpack[BlockOptions]) -> None:
        require(alpha >= 0, f"alpha must be at least 0, but it is {alpha}.")
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"


class PReLU(Layer):
    """Compute ``x if x > 0 else alpha * x`` for each element, where ``alpha`` is learned.

    Args:
        alpha_initializer: For the slopes, of shape (in_channels,).
        in_channels: The size of axis 1, for a slope per channel, or 1 for a single slope. It is not inferred.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> layer = nn.PReLU()
        >>> layer.initialize()
        >>> layer(nd.array([[-2, 3]])).asnumpy().tolist()
        [[-0.5, 3.0]]
    """

    def __init__(
        self,
        alpha_initializer: InitializerLike = initializer.Constant(0.25),
        in_channels: int = 1,
        **kwargs: Unpack[BlockOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.alpha = self.params.get("alpha", shape=(in_channels,), init=alpha_initializer)

    def hybrid_forward(self, F: ModuleType, x: Any, alpha: Any) -> Any:
        return F.LeakyReLU(x, gamma=alpha, act_type="prelu", name="fwd")


class ELU(Layer):
    """Compute ``x if x > 0 else alpha * (exp(x) - 1)`` for each element.

    Args:
        alpha: How far below zero the output can go.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> print(nn.ELU()(nd.array([-1, 3])).asnumpy().round(3))
        [-0.632  3.   ]
    """

    def __init__(self, alpha: float = 1.0, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="elu", slope=self._alpha)


class SELU(Layer):
    """Compute ``1.0507 * (x if x > 0 else 1.6733 * (exp(x) - 1))`` for each element.

    The constants are such that standard normal inputs give outputs of mean 0 and variance 1.

    Args:
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> print(nn.SELU()(nd.array([-1, 1])).asnumpy().round(3))
        [-1.111  1.051]
    """

    def __init__(self, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="selu", name="fwd")


class GELU(Layer):
    """Compute ``x * (1 + erf(x / sqrt(2))) / 2`` for each element: the exact form, not the one with tanh.

    Args:
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> print(nn.GELU()(nd.array([-1, 1])).asnumpy().round(4))
        [-0.1587  0.8413]
    """

    def __init__(self, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="gelu", name="fwd")


class Swish(Layer):
    """Compute ``x * sigmoid(beta * x)`` for each element.

    Args:
        beta: The steepness of the sigmoid. It is not learned. With 1, this is also known as SiLU.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> print(nn.Swish()(nd.array([-1, 1])).asnumpy().round(3))
        [-0.269  0.731]
    """

    def __init__(self, beta: float = 1.0, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)
        self._beta = beta

    def hybrid_forward(self, F: ModuleType, x: Any) -> Any:
        gate = F.sigmoid(x * self._beta, name="fwd")
        return x * gate


def optional_activation(name: str | None) -> Activation | None:
    """The ``act`` child of a layer that has an ``activation`` argument. Call it in the layer's name scope."""
    return None if name is None else Activation(name, prefix=f"{name}_")
