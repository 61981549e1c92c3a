"""The objects that watch a float model's outputs during calibration. ``collect`` is an executor's monitor callback."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import torch

from mxnet.module._types import Log
from reglue.compile import calibration
from reglue.compile.calibration import Histogram, Range
from reglue.core.checks import require


class _Collector:
    def __init__(self, include_layer: Container[str] | None, logger: Log | None) -> None:
        self.include_layer, self.logger = include_layer, logger
        self.min_max_dict: dict[str, Range] = {}

    def collect(self, name: str | bytes, arr: Any) -> None:
        """Take note of one output, if it is among ``include_layer``."""
        name = name.decode() if isinstance(name, bytes) else name
        if (self.include_layer is None or name in self.include_layer) and arr.size:
            low, high = calibration.extremes(name, arr._data)
            self._count(name, arr._data, low, high)
            old_low, old_high = self.min_max_dict.get(name, (low, high))
            self.min_max_dict[name] = min(low, old_low), max(high, old_high)
            if self.logger is not None:
                self.logger.debug("%s is from %g to %g", name, low, high)

    def _count(self, name: str, values: torch.Tensor, low: float, high: float) -> None:
        pass


class _LayerOutputMinMaxCollector(_Collector):
    """Keeps the least and the greatest value of each output in ``min_max_dict``."""

    def __init__(
        self, quantized_dtype: str, include_layer: Container[str] | None = None, logger: Log | None = None
    ) -> None:
        super().__init__(include_layer, logger)
        self.quantized_dtype = quantized_dtype


class _LayerHistogramCollector(_Collector):
    """Keeps a histogram of each output in ``hist_dict``."""

    def __init__(
        self, num_bins: int = 8001, include_layer: Container[str] | None = None, logger: Log | None = None
    ) -> None:
        super().__init__(include_layer, logger)
        self.num_bins = num_bins
        self.hist_dict: dict[str, Histogram] = {}

    def _count(self, name: str, values: torch.Tensor, low: float, high: float) -> None:
        self.hist_dict[name] = calibration.counted(self.hist_dict.get(name), values, low, high, self.num_bins)


def combine_histogram(old_hist: Histogram, arr: Any, new_min: float, new_max: float, new_th: float) -> Histogram:
    """Add the values of a NumPy array to (counts, edges, minimum, maximum, reach), which grows to reach ``new_th``."""
    counts, edges, _, _, reach = calibration.counted(old_hist, torch.tensor(arr), -new_th, new_th, len(old_hist[0]))
    return counts, edges, min(old_hist[2], new_min), max(old_hist[3], new_max), reach


def _smooth_distribution(p: Any, eps: float = 0.0001) -> Any:
    """Give each empty bin ``eps``, which the other bins pay for in equal parts."""
    empty = np.asarray(p) == 0
    require(not empty.all(), "A distribution needs a bin that is not empty.")
    return (p + np.where(empty, eps, -eps * empty.sum() / (~empty).sum())).astype(np.float32)


def _get_optimal_threshold(
    hist_data: Histogram, quantized_dtype: str, num_quantized_bins: int = 255
) -> tuple[float, float, float, float]:
    """Return the minimum, the maximum, the best threshold and its divergence."""
    low, high = hist_data[2:4]
    unsigned = low >= 0 and quantized_dtype != "int8"
    return low, high, *calibration.best_threshold(hist_data, unsigned, num_quantized_bins)


def _get_optimal_thresholds(
    hist_dict: Mapping[str, Histogram], quantized_dtype: str, num_quantized_bins: int = 255, logger: Any = None
) -> dict[str, Range]:
    """Return the best range for each histogram."""
    ranges = {}
    for name, histogram in hist_dict.items():
        *_, threshold, divergence = _get_optimal_threshold(histogram, quantized_dtype, num_quantized_bins)
        ranges[name] = calibration.clipped_range(histogram, threshold)
        if logger is not None:
            logger.debug("%s is clipped at %g, with divergence %g", name, threshold, divergence)
    return ranges
