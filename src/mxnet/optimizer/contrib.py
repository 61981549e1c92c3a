"""Less common optimizers."""

from typing import Any, Unpack

from mxnet import ndarray as nd
from mxnet.ndarray.ndarray import NDArray
from mxnet.optimizer._base import Options, Stock, register
from mxnet.optimizer._rows import Reach
from reglue.core.checks import require
from reglue.ops import formulas
from reglue.ops.formulas import Hyperparameters

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Stock):
    """``AdaGrad`` with one accumulator for each row of a matrix, such as an embedding.

    Every parameter must have two axes::

        history += mean(grad ** 2, axis=1, keepdims=True)
        weight -= lr * grad / sqrt(history + eps)

    Args:
        eps: Keeps the quotient finite.
        **kwargs: The arguments of ``Optimizer``, such as ``learning_rate`` (0.01). ``wd`` must be 0.

    Example:
        >>> update = mx.optimizer.get_updater(mx.optimizer.GroupAdaGrad(learning_rate=0.1))
        >>> weight = nd.array([[1, 1]])
        >>> update(0, nd.array([[1, -7]]), weight)  # the index of the parameter, and its gradient
        >>> print(weight.asnumpy().round(3))
        [[0.98 1.14]]
    """

    def __init__(self, eps: float = 1e-5, **kwargs: Unpack[Options]) -> None:
        super().__init__(**kwargs)
        self.float_stable_eps = eps

    def _state_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        require(len(shape) == 2, f"GroupAdaGrad updates matrices, but a parameter is {shape}.")
        return shape[0], 1

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return a column of zeros."""
        return nd.zeros(self._state_shape(weight.shape), weight.context, weight.dtype)

    def _reach(self, index: Any, weight: Any) -> Reach:
        return "rows"

    def _apply(self, step: Hyperparameters, t: int, *row: Any) -> None:
        require(not step.wd, f"GroupAdaGrad has no weight decay, but wd is {step.wd}.")
        weight, grad, history = row
        formulas.group_adagrad(weight, grad, history, step, self.float_stable_eps)
