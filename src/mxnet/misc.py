"""The first learning rate schedules, which ``mx.lr_scheduler`` replaced."""

from reglue.core.checks import require

__all__ = ["FactorScheduler", "LearningRateScheduler"]


class LearningRateScheduler:
    """A subclass is called with the number of updates, and returns a rate. The optimizer sets ``base_lr``."""

    base_lr = 0.01

    def __call__(self, iteration: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(self, iteration).")


class FactorScheduler(LearningRateScheduler):
    """Multiplies the rate by ``factor`` after each ``step`` updates."""

    def __init__(self, step: int, factor: float = 0.1) -> None:
        require(step >= 1 and factor < 1, f"step must be at least 1 and factor below 1, not {step} and {factor}.")
        self.step, self.factor = step, factor

    def __call__(self, iteration: int) -> float:
        return self.base_lr * self.factor ** (iteration // self.step)
