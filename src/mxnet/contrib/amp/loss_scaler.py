"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from collections.abc import Iterable
from typing import Any

from mxnet import ndarray as nd
from reglue.core.modes import switched

__all__ = ["LossScaler"]


class LossScaler:
    """Halves the scale when a gradient overflows, and doubles it after 2,000 steps without."""

    def __init__(self) -> None:
        # Programs set these, and keep them in their checkpoints.
        self._loss_scale = self._next_loss_scale = 2.0**16
        self._max_loss_scale, self._scale_seq_len, self._unskipped = 2.0**24, 2000, 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_scale" in state:  # from release 0.1.0
            scale, steps = state["_scale"], state["_good_steps"]
            state = {**vars(LossScaler()), "_loss_scale": scale, "_next_loss_scale": scale, "_unskipped": steps % 2000}
        vars(self).update(state)

    @property
    def loss_scale(self) -> float:
        """What the next loss is multiplied by."""
        return self._loss_scale

    def has_overflow(self, params: Iterable[Any]) -> bool:
        """Return whether the step must be skipped, and adjust the scale."""
        gradients = [each.list_grad()[0] for each in params if each.grad_req != "null"]
        values = [each if each.stype == "default" else each.data for each in gradients]
        with switched(recording=False):
            overflow = bool(values) and not nd.multi_all_finite(*values, num_arrays=len(values))
        scale, self._unskipped = self._next_loss_scale, self._unskipped + 1
        if overflow or self._unskipped >= self._scale_seq_len:
            scale, self._unskipped = scale / 2 if overflow else min(scale * 2, self._max_loss_scale), 0
        self._loss_scale = self._next_loss_scale = scale
        return overflow
