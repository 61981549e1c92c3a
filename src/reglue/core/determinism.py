"""What ``MXNET_ENFORCE_DETERMINISM`` asks of torch."""

import torch

from reglue.core import settings


def enforce_if_asked() -> None:
    if settings.ENFORCE_DETERMINISM.get():
        settings.CUBLAS_WORKSPACE_CONFIG.set(settings.CUBLAS_WORKSPACE_CONFIG.get() or ":4096:8")
        torch.backends.cudnn.benchmark = False
        torch.set_deterministic_debug_mode("error")  # use_deterministic_algorithms also imports Inductor, slowly
