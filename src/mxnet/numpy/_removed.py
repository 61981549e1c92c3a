"""Functions over NumPy arrays that ``mx.np`` borrowed from NumPy 1, and that NumPy no longer has.

In the financial ones, ``when`` is 'end' or 0 for payments at the end of each period, and 'begin' or 1 for its start.
"""

from typing import Any

import numpy as np

alltrue = np.all
trapz = getattr(np, "trapezoid", None) or vars(np)["trapz"]


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return np.isin(ar1, ar2, assume_unique=assume_unique, invert=invert).ravel()


def msort(a: Any) -> Any:
    return np.sort(a, axis=0)


def _annuity(rate: Any, periods: Any, when: Any) -> tuple[Any, Any]:
    """What 1 grows to over the periods, and what a payment of 1 in each of them does."""
    rate, early = np.asarray(rate, float), np.isin(np.asarray(when).astype(str), ("begin", "1", "1.0"))
    growth = (1 + rate) ** periods
    return growth, np.where(rate == 0, periods, (1 + rate * early) * (growth - 1) / np.where(rate == 0, 1, rate))


def npv(rate: Any, values: Any) -> Any:
    return np.polyval(np.asarray(values)[::-1], 1 / (1 + rate))


def pv(rate: Any, nper: Any, pmt: Any, fv: Any = 0, when: Any = "end") -> Any:
    growth, paid = _annuity(rate, nper, when)
    return -(fv + pmt * paid) / growth


def ppmt(rate: Any, per: Any, nper: Any, pv: Any, fv: Any = 0, when: Any = "end") -> Any:
    growth, paid = _annuity(rate, nper, when)
    payment = -(fv + pv * growth) / paid
    before, paid_before = _annuity(rate, np.asarray(per) - 1, when)
    advance = _annuity(rate, 1, when)[1]  # above 1 where payments come a period early
    interest = -(pv * before + payment * paid_before) * rate / advance
    return payment - np.where((advance != _annuity(rate, 1, "end")[1]) & (np.asarray(per) == 1), 0, interest)


def rate(
    nper: Any, pmt: Any, pv: Any, fv: Any, when: Any = "end", guess: Any = None, tol: Any = None, maxiter: int = 100
) -> Any:
    def balance(at: Any) -> Any:
        growth, paid = _annuity(at, nper, when)
        return fv + pv * growth + pmt * paid

    found = 0.1 if guess is None else guess
    for _ in range(maxiter):
        step = balance(found) * 2e-6 / (balance(found + 1e-6) - balance(found - 1e-6))
        found = found - step
        if np.all(abs(step) < (tol or 1e-6)):
            return found
    return found * np.nan


def mirr(values: Any, finance_rate: float, reinvest_rate: float) -> Any:
    values = np.asarray(values)
    gains, costs = npv(reinvest_rate, values.clip(0)), -npv(finance_rate, values.clip(None, 0))
    return (gains / costs) ** (1 / (len(values) - 1)) * (1 + reinvest_rate) - 1 if gains and costs else np.nan
