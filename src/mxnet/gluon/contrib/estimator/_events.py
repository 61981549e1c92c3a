"""The moments of training. A handler inherits from those that it wants to hear of."""

from typing import Any


class EventHandler:
    """The base of all handlers. They are called in the order of their ``priority``, which is 0 if they have none."""


class TrainBegin(EventHandler):
    """Hears of the start of ``fit``."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before the first epoch."""


class TrainEnd(EventHandler):
    """Hears of the end of ``fit``."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after the last epoch."""


class EpochBegin(EventHandler):
    """Hears of the start of each pass over the data."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before the first batch."""


class EpochEnd(EventHandler):
    """Hears of the end of each pass over the data."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after the last batch. Return True to end the training."""
        return False


class BatchBegin(EventHandler):
    """Hears of each batch before it is run."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keyword ``batch``."""


class BatchEnd(EventHandler):
    """Hears of each batch after it is run."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keywords ``batch``, ``pred``, ``label`` and ``loss``. Return True to end the epoch."""
        return False


class Counting(TrainBegin, BatchEnd, EpochEnd):
    """Counts the batches and epochs that this ``fit`` has finished."""

    current_batch = current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch = self.current_epoch = 0


def is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)
