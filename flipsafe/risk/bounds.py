"""Confidence bounds over independent episodes. `alpha` is always the error probability of one side."""

from typing import NamedTuple

import numpy as np
from scipy import optimize, special


class Interval(NamedTuple):
    mean: float
    low: float
    high: float


def clopper_pearson(count: float, total: float, alpha: float) -> Interval:
    """The exact binomial interval."""
    low = special.betaincinv(count, total - count + 1, alpha) if count > 0 else 0.0
    high = special.betaincinv(count + 1, total - count, 1 - alpha) if count < total else 1.0
    return Interval(count / total, float(low), float(high))


def student(values: np.ndarray, alpha: float) -> Interval:
    """Student's interval for a mean. One value gives no interval: its ends are NaN."""
    n, mean = len(values), float(values.mean())
    half = float(special.stdtrit(n - 1, 1 - alpha) * values.std(ddof=1) / np.sqrt(n)) if n > 1 else np.nan
    return Interval(mean, mean - half, mean + half)


def upper_mean(values: np.ndarray, worst: float, alpha: float, copies: float = 1.0) -> float:
    """Gaffke's upper bound on the mean of a variable that never exceeds `worst`.

    It is the 1 - alpha quantile of a mean of the values and `worst` under uniform Dirichlet weights. Unlike
    Student's bound it leans towards a heavy tail, and on 0/1 values it is Clopper and Pearson's. The
    quantile comes from the gamma law with the same three moments. With `copies`, it is the bound to expect
    from that many times the values.
    """
    n = copies * len(values) + 1
    mean = (copies * values.sum() + worst) / n
    centred = values - mean
    squares = centred * centred
    variance = (copies * squares.sum() + (worst - mean) ** 2) / (n * (n + 1))
    third = 2 * (copies * (squares * centred).sum() + (worst - mean) ** 3) / (n * (n + 1) * (n + 2))
    if variance**1.5 == 0:
        return float(mean)
    skew = third / variance**1.5
    if abs(skew) < 1e-3:
        quantile = special.ndtri(1 - alpha)
    else:
        shape = 4 / skew**2
        quantile = (special.gammaincinv(shape, 1 - alpha if skew > 0 else alpha) - shape) * skew / 2
    return float(min(mean + quantile * np.sqrt(variance), worst))


def worst_unseen(charges: np.ndarray) -> float:
    """What the bounds assume no episode exceeds: twice the worst one seen, or 1 if none was charged."""
    return 2 * float(charges.max()) if charges.max() > 0 else 1.0


def skewed_mean(charges: np.ndarray, alpha: float) -> Interval:
    """An interval for the mean of a cost that is zero in some episodes and large in a few."""
    low = -upper_mean(-charges, -min(float(charges.min()), 0.0), alpha)
    return Interval(float(charges.mean()), low + 0.0, upper_mean(charges, worst_unseen(charges), alpha))


def upper_excess(charges: np.ndarray, exposure: np.ndarray, rate: float, alpha: float, copies: float = 1.0) -> float:
    """An upper bound on E[charges - rate * exposure], where charges never exceed the exposure."""
    typical = float(exposure.mean())
    excess = charges - rate * exposure
    worst = max(min(worst_unseen(charges), typical) - rate * typical, float(excess.max()))
    return upper_mean(excess, worst, alpha, copies)


def ratio_of_means(charges: np.ndarray, exposure: np.ndarray, alpha: float) -> Interval:
    """An interval for E[charges] / E[exposure]: the rates at which the excess may be zero."""
    mean = float(charges.sum() / exposure.sum())

    def above(rate: float) -> float:
        return upper_excess(charges, exposure, rate, alpha)

    def below(rate: float) -> float:
        shortfall = rate * exposure - charges
        return upper_mean(shortfall, max(rate * float(exposure.mean()), float(shortfall.max())), alpha)

    high = optimize.brentq(above, mean, 1, rtol=1e-6) if above(mean) > 0 > above(1) else 1.0
    low = optimize.brentq(below, 0, mean, rtol=1e-6) if below(mean) > 0 > below(0) else 0.0
    return Interval(mean, low, high)
