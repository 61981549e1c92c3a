"""Statistical tests of a ``generator``: a function that returns as many samples as it is asked for."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

__all__ = ["chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator"]

Generator = Callable[[int], Any]


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list[Any], list[float]]:
    """Return equally likely intervals of the distribution with the quantile function ``ppf``, and their chances."""
    return list(pairwise(ppf(edge / nbuckets) for edge in range(nbuckets + 1))), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Return whether the mean of the samples is within three standard errors of ``mu``."""
    return bool(abs(np.mean(generator(nsamples), dtype=float) - mu) < 3 * sigma / nsamples**0.5)


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Return whether the variance of normal samples is within three standard errors of ``sigma**2``."""
    ratio = np.var(generator(nsamples), ddof=1, dtype=float) / sigma**2
    return bool(abs(ratio - 1) < 3 * (2 / (nsamples - 1)) ** 0.5)


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, Any, Any]:
    """Return the p-value of a chi-square test, and the observed and expected counts.

    A bucket is a value, or an interval (low, high) that includes its low end.
    """
    from scipy.special import chdtrc

    if len(buckets) != len(probs):
        raise ValueError(f"There are {len(buckets)} buckets, but {len(probs)} probabilities.")
    samples, bounds = np.asarray(generator(nsamples), float), np.asarray(buckets, float)
    hits = (samples == each if bounds.ndim == 1 else (each[0] <= samples) & (samples < each[1]) for each in bounds)
    observed, expected = np.array(list(map(np.count_nonzero, hits))), nsamples * np.asarray(probs, float)
    return float(chdtrc(len(buckets) - 1, ((observed - expected) ** 2 / expected).sum())), observed, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Assert that a fraction ``success_rate`` of repeated chi-square tests have p above ``alpha``. Return each p."""
    tests = [chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)]
    p_values = [p for p, _, _ in tests]
    if sum(p > alpha for p in p_values) < success_rate * nrepeat:
        _, observed, expected = tests[-1]
        raise AssertionError(f"The p-values are {p_values}. The last counts were {observed}, against {expected}.")
    return p_values
