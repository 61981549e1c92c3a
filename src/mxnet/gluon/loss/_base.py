"""What all losses share."""

from numbers import Number
from types import ModuleType
from typing import TYPE_CHECKING, Any, Unpack

from mxnet.gluon._types import BlockOptions, Data, DataT
from mxnet.gluon.block import HybridBlock
from reglue.array.array import Array
from reglue.core.checks import require
from reglue.core.modes import state

_TINY = 1e-12  # keeps logarithms and quotients finite


def _apply_weighting(F: ModuleType, loss: Any, weight: Any = None, sample_weight: Any = None) -> Any:
    """Scale ``loss`` by an array that broadcasts against it, and by a number."""
    require(weight is None or isinstance(weight, Number), "weight must be a number. Pass an array as sample_weight.")
    weighted = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _reshape_like(F: ModuleType, x: Any, y: Any) -> Any:
    """Give ``x`` the shape of ``y``."""
    is_eager = state.trace is None and isinstance(x, Array) and type(x) is type(y) and not x._is_sparse
    return x if is_eager and x._data.shape == y._data.shape else F.reshape_like(x, y)


class Loss(HybridBlock):
    """The base of losses. A subclass writes ``hybrid_forward``.

    Most losses return one value per sample, of shape (batch,): the mean over the other axes. ``backward`` sums these,
    and ``Trainer.step(batch_size)`` divides by their number. If you take the mean yourself, call ``step(1)``.

    Most also take a ``sample_weight`` after the label, which is broadcast against the loss before the mean. To weight
    whole samples of a (batch, n) prediction, give it the shape (batch, 1), not (batch,).

    Args:
        weight: A number that scales the loss, or None. A subclass finds it in ``self._weight``.
        batch_axis: The axis of the samples. A subclass finds it in ``self._batch_axis``.
        **kwargs: ``prefix`` and ``params``, as for ``Block``.

    Example:
        >>> class WorstError(gluon.loss.Loss):
        ...     def hybrid_forward(self, F, pred, label):
        ...         return F.max(F.abs(pred - label), axis=self._batch_axis, exclude=True)
        >>> WorstError(None, 0)(nd.array([[1, 5]]), nd.array([[0, 2]])).asnumpy().tolist()
        [3.0]
    """

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Unpack[BlockOptions]) -> None:
        super().__init__(**kwargs)
        self._weight: Any = weight
        self._batch_axis = batch_axis

    def hybrid_forward(self, F: ModuleType, x: Any, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define hybrid_forward.")

    def _mean_per_sample(self, F: ModuleType, loss: Any, sample_weight: Any) -> Any:
        return F.mean(_apply_weighting(F, loss, self._weight, sample_weight), axis=self._batch_axis, exclude=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"


if TYPE_CHECKING:

    class StockLoss(Loss):
        """A loss that returns one array, where a user's may return several."""

        def __call__(self, pred: DataT, *others: Data | float | None, **named: Data | float | None) -> DataT: ...

else:
    StockLoss = Loss


class _MarginLoss(StockLoss):
    def __init__(
        self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Unpack[BlockOptions]
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def _shortfall(self, F: ModuleType, pred: Any, label: Any) -> Any:
        return F.relu(self._margin - pred * _reshape_like(F, label, pred))
