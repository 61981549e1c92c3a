"""Learning rates as functions of the number of updates.

Saved optimizer states hold these objects, so the names of their fields are part of a file format.
"""

import logging
import math
from collections.abc import Sequence
from itertools import pairwise

from reglue.core.checks import one_of, require

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


class LRScheduler:
    """The base of schedules, which map the number of updates to a learning rate. A subclass writes ``__call__``.

    Give one to an optimizer as ``lr_scheduler``. It counts updates, not epochs. The stock schedules remember how far
    they have got, so plot a copy and not the one that will train.

    Args:
        base_lr: The rate after the warm-up. The optimizer's ``learning_rate`` replaces it.
        warmup_steps: The number of updates in the warm-up. They count towards the other arguments too.
        warmup_begin_lr: The rate at the start of the warm-up.
        warmup_mode: "linear" to rise to ``base_lr``, or "constant" to stay at ``warmup_begin_lr``.

    Example:
        >>> class Inverse(mx.lr_scheduler.LRScheduler):
        ...     def __call__(self, num_update):
        ...         if num_update < self.warmup_steps:
        ...             return self.get_warmup_lr(num_update)
        ...         return self.base_lr * self.warmup_steps / num_update
        >>> schedule = Inverse(base_lr=1.0, warmup_steps=4)
        >>> [schedule(update) for update in (1, 4, 8)]
        [0.25, 1.0, 0.5]
    """

    warmup_steps = 0  # for schedules saved before MXNet had a warm-up

    def __init__(
        self, base_lr: float = 0.01, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        require(warmup_steps >= 0, f"warmup_steps must be 0 or more, but it is {warmup_steps}.")
        require(warmup_begin_lr <= base_lr, f"warmup_begin_lr is {warmup_begin_lr}, above base_lr, {base_lr}.")
        one_of("warmup_mode", warmup_mode, ("linear", "constant"))
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps, self.warmup_begin_lr, self.warmup_mode = warmup_steps, warmup_begin_lr, warmup_mode

    def get_warmup_lr(self, num_update: int) -> float:
        """Return the rate at an update within the warm-up."""
        require(num_update < self.warmup_steps, f"Update {num_update} is past the {self.warmup_steps} of the warm-up.")
        rise = self.warmup_final_lr - self.warmup_begin_lr if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + rise * num_update / self.warmup_steps

    def __call__(self, num_update: int) -> float:
        """Return the rate for update ``num_update``, which must not go down from call to call."""
        if num_update < self.warmup_steps:
            return self.get_warmup_lr(num_update)
        self._advance_to(num_update)
        return self.base_lr

    def _advance_to(self, num_update: int) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, num_update).")

    def _change_base_lr(self, num_update: int, rate: float) -> None:
        self.base_lr = rate
        logging.info("Update[%d]: Change learning rate to %0.5e", num_update, rate)


def _check_factor(factor: float) -> None:
    require(factor <= 1, f"factor must be at most 1, but it is {factor}.")


class FactorScheduler(LRScheduler):
    """Multiply the rate by a factor at regular intervals: ``base_lr * factor ** ((update - 1) // step)``.

    Args:
        step: The number of updates, not epochs, between changes.
        factor: What to multiply the rate by, at most 1.
        stop_factor_lr: The rate falls no lower than this.
        base_lr: The rate after the warm-up. The optimizer's ``learning_rate`` replaces it.
        warmup_steps: The number of updates in the warm-up. They count towards the other arguments too.
        warmup_begin_lr: The rate at the start of the warm-up.
        warmup_mode: "linear" to rise to ``base_lr``, or "constant" to stay at ``warmup_begin_lr``.

    Example:
        >>> schedule = mx.lr_scheduler.FactorScheduler(step=10, factor=0.5, base_lr=1.0)
        >>> [schedule(update) for update in (10, 11, 21)]
        [1.0, 0.5, 0.25]
    """

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        require(step >= 1, f"step must be at least 1, but it is {step}.")
        _check_factor(factor)
        self.step, self.factor, self.stop_factor_lr, self.count = step, factor, stop_factor_lr, 0

    def _advance_to(self, num_update: int) -> None:
        while num_update - self.count > self.step:
            self.count += self.step
            self._change_base_lr(num_update, max(self.base_lr * self.factor, self.stop_factor_lr))


class MultiFactorScheduler(LRScheduler):
    """Multiply the rate by a factor after each of the listed updates.

    Args:
        step: A rising list of updates, not epochs.
        factor: What to multiply the rate by, at most 1.
        base_lr: The rate after the warm-up. The optimizer's ``learning_rate`` replaces it.
        warmup_steps: The number of updates in the warm-up. They count towards the other arguments too.
        warmup_begin_lr: The rate at the start of the warm-up.
        warmup_mode: "linear" to rise to ``base_lr``, or "constant" to stay at ``warmup_begin_lr``.

    Example:
        >>> schedule = mx.lr_scheduler.MultiFactorScheduler(step=[10, 50], factor=0.5, base_lr=1.0)
        >>> [schedule(update) for update in (10, 11, 51)]
        [1.0, 0.5, 0.25]
    """

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        rising = isinstance(step, Sequence) and step and step[0] >= 1 and all(a < b for a, b in pairwise(step))
        require(rising, f"step must be a list of rising numbers from 1 up, but it is {step!r}.")
        _check_factor(factor)
        self.step, self.factor = step, factor
        self.count = self.cur_step_ind = 0

    def _advance_to(self, num_update: int) -> None:
        for milestone in self.step[self.cur_step_ind :]:
            if milestone < num_update:
                self.count, self.cur_step_ind = milestone, self.cur_step_ind + 1
                self._change_base_lr(num_update, self.base_lr * self.factor)


class _Decay(LRScheduler):
    """Falls along a curve from ``base_lr`` after the warm-up to ``final_lr`` at ``max_update``."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        require(max_update >= 1, f"max_update must be at least 1, but it is {max_update}.")
        self.base_lr_orig, self.final_lr = base_lr, final_lr
        self.max_update, self.max_steps = max_update, max_update - warmup_steps

    def _advance_to(self, num_update: int) -> None:
        if num_update <= self.max_update:
            done = (num_update - self.warmup_steps) / self.max_steps if self.max_steps else 1.0
            self.base_lr = self.final_lr + (self.base_lr_orig - self.final_lr) * self._height(done)

    def _height(self, done: float) -> float:
        raise NotImplementedError


class PolyScheduler(_Decay):
    """Lower the rate along a power curve: ``final_lr + (base_lr - final_lr) * (1 - done) ** pwr``.

    ``done`` runs from 0 at the end of the warm-up to 1 at ``max_update``.

    Args:
        max_update: The update at which the rate reaches ``final_lr``.
        base_lr: The rate after the warm-up. Set it here: the optimizer's ``learning_rate`` does not move the curve.
        pwr: The power. 1 gives a straight line.
        final_lr: The rate at the end, and from then on.
        warmup_steps: The number of updates in the warm-up. They count towards the other arguments too.
        warmup_begin_lr: The rate at the start of the warm-up.
        warmup_mode: "linear" to rise to ``base_lr``, or "constant" to stay at ``warmup_begin_lr``.

    Example:
        >>> schedule = mx.lr_scheduler.PolyScheduler(max_update=100, base_lr=1.0)
        >>> [schedule(update) for update in (0, 50, 100)]
        [1.0, 0.25, 0.0]
    """

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, done: float) -> float:
        return math.pow(1 - done, self.power)


class CosineScheduler(_Decay):
    """Lower the rate along half a cosine wave: ``final_lr + (base_lr - final_lr) * (1 + cos(pi * done)) / 2``.

    ``done`` runs from 0 at the end of the warm-up to 1 at ``max_update``.

    Args:
        max_update: The update at which the rate reaches ``final_lr``.
        base_lr: The rate after the warm-up. Set it here: the optimizer's ``learning_rate`` does not move the curve.
        final_lr: The rate at the end, and from then on.
        warmup_steps: The number of updates in the warm-up. They count towards the other arguments too.
        warmup_begin_lr: The rate at the start of the warm-up.
        warmup_mode: "linear" to rise to ``base_lr``, or "constant" to stay at ``warmup_begin_lr``.

    Example:
        >>> schedule = mx.lr_scheduler.CosineScheduler(max_update=110, base_lr=1.0, warmup_steps=10)
        >>> [schedule(update) for update in (5, 10, 60, 110)]
        [0.5, 1.0, 0.5, 0.0]
    """

    def _height(self, done: float) -> float:
        return (1 + math.cos(math.pi * done)) / 2
