"""Confidence bounds over independent episodes. `alpha` is always the error probability of one side.

The betting bounds follow Waudby-Smith and Ramdas (arXiv 2010.09686). To test a value of the mean, stake a fixed share
of your wealth on each episode, at odds that are fair if that value is right. By Ville's inequality a fair game
multiplies the wealth by 1 / alpha with probability at most alpha, however long it is played. So the bounds hold at
every number of episodes at once, and one may stop as soon as they decide.
"""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from scipy import optimize, special

# The wealth is split among these stakes before any episode is seen, so the order of the episodes does not matter, and
# more damage never lowers a bound. Staking all is best when episodes lie far below their cap, which is the usual case.
STAKES = np.array([1, 0.8, 0.6, 0.42, 0.3, 0.2, 0.14, 0.09, 0.06, 0.04, 0.025, 0.015, 0.008, 0.004, 0.002])
SHARES = np.r_[0.35, 0.65 * STAKES[1:] ** 0.6 / (STAKES[1:] ** 0.6).sum()]
EDGE = 1e-12  # how near a search comes to the end of the range, where the odds are infinite


class Interval(NamedTuple):
    """An end that nothing proves is infinite."""

    mean: float
    low: float
    high: float


class Sample(NamedTuple):
    """Episodes, with equal ones counted together."""

    charges: np.ndarray
    exposure: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, charges: np.ndarray, exposure: np.ndarray | float = 1.0) -> Self:
        pairs, counts = np.unique(charges + 1j * exposure, return_counts=True)
        return cls(pairs.real, pairs.imag, counts.astype(float))

    @property
    def mean(self) -> float:
        return float(self.counts @ self.charges / (self.counts @ self.exposure))

    def resized(self, episodes: float) -> Self:
        """As many episodes like these, to foresee what they would prove."""
        return self._replace(counts=self.counts * (episodes / self.counts.sum()))


def clopper_pearson(count: float, total: float, alpha: float) -> Interval:
    """The exact binomial interval. `total` must have been fixed beforehand."""
    low = special.betaincinv(count, total - count + 1, alpha) if count > 0 else 0.0
    high = special.betaincinv(count + 1, total - count, 1 - alpha) if count < total else 1.0
    return Interval(count / total, float(low), float(high))


def student(values: np.ndarray, alpha: float) -> Interval:
    """Student's interval for a mean."""
    n, mean = len(values), float(values.mean())
    half = float(special.stdtrit(n - 1, 1 - alpha) * values.std(ddof=1) / np.sqrt(n)) if n > 1 else math.inf
    return Interval(mean, mean - half, mean + half)


def log_wealth(gains: np.ndarray, counts: np.ndarray) -> float:
    """From a wealth of 1, after `counts` rounds of each gain. A gain is per unit staked, and at least -1."""
    with np.errstate(divide="ignore"):
        by_stake = np.log1p(np.outer(STAKES, np.maximum(gains, -1))) @ counts
    best = by_stake.max()
    return float(best + np.log(SHARES @ np.exp(by_stake - best)))


def upper_mean(sample: Sample, cap: float, alpha: float) -> float:
    """An upper bound on the mean of charges that can never exceed `cap`."""
    if math.isinf(cap):
        return math.inf
    return _refuted(lambda mean: (mean - sample.charges) / (cap - mean), sample, cap, alpha)


def upper_ratio(sample: Sample, cap: float, alpha: float) -> float:
    """An upper bound on E[charges] / E[exposure], where charges exceed neither `cap` nor their exposure."""
    if math.isinf(cap):
        return math.inf
    return _refuted(lambda rate: (rate * sample.exposure - sample.charges) / (cap * (1 - rate)), sample, 1.0, alpha)


def lower_ratio(sample: Sample, most_exposure: float, alpha: float) -> float:
    """A lower bound on E[charges] / E[exposure]. Charges are never negative, so it needs no cap on them."""
    return _refuted(lambda rate: (sample.charges / rate - sample.exposure) / most_exposure, sample, 0.0, alpha)


def _refuted(gains: Callable[[float], np.ndarray], sample: Sample, end: float, alpha: float) -> float:
    """The value between the sample's mean and `end` beyond which a bet against it has won 1 / alpha."""

    def surplus(value: float) -> float:
        return log_wealth(gains(value), sample.counts) + math.log(alpha)

    mean = sample.mean
    far = end + (mean - end) * EDGE
    if far == end or math.isclose(mean, end) or surplus(far) <= 0:
        return float(end)
    return float(optimize.brentq(surplus, mean, far, xtol=1e-15 * abs(end - mean), rtol=1e-9))
