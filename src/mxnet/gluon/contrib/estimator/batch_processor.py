"""What the estimator does with one batch."""

from typing import Any

from mxnet import autograd
from mxnet.gluon.utils import split_and_load

__all__ = ["BatchProcessor"]


class BatchProcessor:
    """Runs a batch of ``(data, label)``. Subclass it for other batches or other losses.

    Both methods return the data, the labels, the predictions and the losses, each as a list with one entry per context.
    """

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> Any:
        return tuple(split_and_load(part, ctx, batch_axis) for part in batch[:2])

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> Any:
        """Run the validation network and loss."""
        inputs, labels = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        predictions = list(map(estimator.val_net, inputs))
        return inputs, labels, predictions, list(map(estimator.val_loss, predictions, labels))

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> Any:
        """Run the network and the loss, and compute the gradients. A handler takes the step."""
        inputs, labels = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            predictions = list(map(estimator.net, inputs))
            losses = list(map(estimator.loss, predictions, labels))
        autograd.backward(losses)
        return inputs, labels, predictions, losses
