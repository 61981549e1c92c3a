"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from collections.abc import Iterable
from typing import Any

from mxnet import ndarray as nd
from reglue.core.modes import switched

__all__ = ["LossScaler"]

_FIRST_SCALE, _LARGEST_SCALE = 2.0**16, 2.0**24
_STEPS_BEFORE_GROWTH = 2000


class LossScaler:
    """Halves the scale when a gradient overflows, and doubles it after 2,000 steps without."""

    def __init__(self) -> None:
        self._scale, self._good_steps = _FIRST_SCALE, 0

    @property
    def loss_scale(self) -> float:
        """What the next loss is multiplied by."""
        return self._scale

    def has_overflow(self, params: Iterable[Any]) -> bool:
        """Return whether the step must be skipped, and adjust the scale."""
        gradients = [each.list_grad()[0] for each in params if each.grad_req != "null"]
        values = [each if each.stype == "default" else each.data for each in gradients]
        with switched(recording=False):
            overflow = bool(values) and not nd.multi_all_finite(*values, num_arrays=len(values))
        self._good_steps = 0 if overflow else self._good_steps + 1
        if overflow:
            self._scale /= 2
        elif self._good_steps % _STEPS_BEFORE_GROWTH == 0:
            self._scale = min(self._scale * 2, _LARGEST_SCALE)
        return overflow
