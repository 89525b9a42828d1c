"""Per-episode results, and every figure that follows from them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

import numpy as np

from flipsafe.errors import FlipsafeError
from flipsafe.risk import bounds
from flipsafe.risk.bounds import Interval, Sample
from flipsafe.risk.budget import overdrawn
from flipsafe.risk.measures import Cost, Extent, Risk, Window, budget_of
from flipsafe.state import Arrays

ALPHA = 0.025  # each side of a 95% interval

Verdict = Literal["met", "not shown", "broken", "unproved"]


@dataclass
class Evaluation:
    """Whole episodes of one policy. `columns` has return, length, cost and each measure's charges.

    Unless a method speaks of several limits, its `risk` is a measure with a single one: one of `Risk.constraints()`.
    """

    columns: Arrays = field(repr=False)
    measures: Sequence[Risk] = field(repr=False)
    backend: str = "native"
    actions: str = "sampled"
    extent: Extent = field(default_factory=Extent)
    sequential: bool = False  # whether the episodes themselves decided how many were played
    dependence: str | None = None  # why the episodes are not independent, if they are not
    proved: Mapping[str, float] = field(default_factory=dict)  # upper ends from a certificate, by column
    guessing: bool = False  # see `with_guesses`
    _samples: dict[str, Sample] = field(default_factory=dict, init=False, repr=False, compare=False)
    _intervals: dict[tuple[Any, ...], Interval] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __len__(self) -> int:
        return len(self.columns["return"])

    def extended(self, more: "Evaluation") -> Self:
        """With further episodes, which were played because of how these came out."""
        columns = join([self.columns, more.columns])
        measures = [measure for measure in self.measures if measure.column in columns]
        dependence = self.dependence or more.dependence
        return replace(self, columns=columns, measures=measures, sequential=True, dependence=dependence)

    def with_guesses(self) -> Self:
        """For making choices where nothing can be proved: a missing cap is taken as twice the worst episode."""
        return replace(self, guessing=True, dependence=None)

    @property
    def returns(self) -> Interval:
        interval = bounds.student(self.columns["return"], ALPHA)
        return Interval(interval.mean, -math.inf, math.inf) if self.dependence else interval

    @property
    def costs(self) -> dict[str, Interval]:
        """The mean of each named cost."""
        return {m.part: self.interval(m) for m in self.measures if m.part is not None and _named_cost(m)}

    def mean(self, risk: Risk) -> float:
        return float(self.columns[risk.column].mean()) / self.exposure(risk)

    def exposure(self, risk: Risk) -> float:
        """The mean exposure of an episode."""
        return float(self.columns[risk.exposure_column].mean()) if risk.exposure_column else 1.0

    def excess(self, risk: Risk) -> float:
        """E[charges - limit * exposure]: at most 0 within the limit, and linear in a mixture's weights."""
        return (self.mean(risk) - risk.limit) * self.exposure(risk)

    def share_used(self, risk: Risk) -> float:
        """The largest share of a limit that an estimate takes up. Any risk at all is far over a limit of 0."""
        return max((self.mean(single) / (single.limit or 1e-9) for single in risk.constraints()), default=0.0)

    def events(self, risk: Risk) -> int:
        """The episodes that have a charge under any of the limits."""
        return int(np.any([self.columns[single.column] > 0 for single in risk.constraints()], 0).sum())

    def cap(self, risk: Risk) -> float:
        cap = float(risk.cap(self.extent))
        if _named_cost(risk) and overdrawn(self.columns[risk.column].max(), cap):
            cap = math.inf  # the task counts this part in other units than its total
        if self.guessing and math.isinf(cap):
            return 2 * float(self.columns[risk.column].max()) or 1.0
        return cap

    def provable(self, risk: Risk) -> bool:
        return not self.dependence and math.isfinite(self.cap(risk))

    def interval(self, risk: Risk, alpha: float = ALPHA, episodes: int | None = None) -> Interval:
        """With `episodes`, the interval to expect from that many like these."""
        key = (risk.column, risk.limit if risk.column in self.proved else None, alpha, episodes)
        if key not in self._intervals:
            mean, low, high = self._interval(risk, alpha, episodes)
            if risk.column in self.proved:
                # The certificate's bound stands in for this one. Anything above it is as valid.
                high = max(self.proved[risk.column], min(high, risk.limit))
            self._intervals[key] = Interval(mean, min(low, mean), max(high, mean))
        return self._intervals[key]

    def _interval(self, risk: Risk, alpha: float, episodes: int | None) -> Interval:
        mean, sample, cap = self.mean(risk), self._sample(risk, episodes), self.cap(risk)
        if self.dependence:
            return Interval(mean, -math.inf, math.inf)
        if risk.ratio:
            low = bounds.lower_ratio(sample, self.extent.steps, alpha)
            return Interval(mean, low, bounds.upper_ratio(sample, cap, alpha))
        if risk.binary and not self.sequential:
            return bounds.clopper_pearson(mean * (episodes or len(self)), episodes or len(self), alpha)
        return Interval(mean, bounds.lower_ratio(sample, 1, alpha), bounds.upper_mean(sample, cap, alpha))

    def excess_bound(self, risk: Risk, alpha: float, episodes: int | None = None) -> float:
        """An upper bound on `excess`. With `episodes`, the bound to expect from that many like these."""
        sample, cap = self._sample(risk, episodes), self.cap(risk)
        if not self.provable(risk):
            return math.inf
        if risk.ratio:
            excess = Sample(sample.charges - risk.limit * sample.exposure, np.ones_like(sample.counts), sample.counts)
            return bounds.upper_mean(excess, cap * (1 - risk.limit), alpha)
        if risk.binary and not self.sequential:
            return self.interval(risk, alpha, episodes).high - risk.limit
        return bounds.upper_mean(sample, cap, alpha) - risk.limit

    def _sample(self, risk: Risk, episodes: int | None) -> Sample:
        if risk.column not in self._samples:
            # Rounding may have put a sum a hair outside its range.
            charges = np.clip(self.columns[risk.column], 0, self.cap(risk))
            exposure = self.columns[risk.exposure_column] if risk.exposure_column else 1.0
            self._samples[risk.column] = Sample.of(charges, exposure)
        sample = self._samples[risk.column]
        return sample.resized(episodes) if episodes else sample

    def verdict(self, risk: Risk) -> Verdict:
        """A limit is met only when the whole 95% interval lies within it. Several are met when each one is."""
        found: set[Verdict] = set()
        for single in risk.constraints():
            _, low, high = self.interval(single)
            undecided: Verdict = "not shown" if self.provable(single) else "unproved"
            found.add("broken" if low > single.limit else "met" if high <= single.limit else undecided)
        worst_first: tuple[Verdict, ...] = ("broken", "unproved", "not shown", "met")
        return next((verdict for verdict in worst_first if verdict in found), "unproved")

    def check(self) -> None:
        """Refuse episodes that break what the bounds rest on."""
        for measure in self.measures:
            charges, cap = self.columns[measure.column], self.cap(measure)
            worst = float(charges.max())
            if not (math.isfinite(worst) and charges.min() >= -1e-9):
                fault = (
                    f"sum to {charges.min() if math.isfinite(worst) else worst:g}; they must be finite and 0 or more"
                )
            elif overdrawn(worst, cap) and type(measure) is Cost:
                raise FlipsafeError(
                    f"An episode cost {worst:g}, but env.max_episode_cost is {cap:g}. "
                    "Declare the most that an episode can really cost."
                )
            elif overdrawn(worst, cap):
                fault = f"sum to {worst:g}, but its cap is {cap:g}"
            elif measure.binary and not np.isin(charges, (0, 1)).all():
                fault = "sum to neither 0 nor 1, but it is declared binary"
            elif measure.exposure_column and (charges > self.columns[measure.exposure_column]).any():
                fault = "exceed its exposure"
            else:
                continue
            raise FlipsafeError(f"Under the risk measure {measure.name}, an episode's charges {fault}.")

    def summary(self) -> dict[str, Any]:
        """The figures of evaluation.json."""
        totals = [measure for measure in self.measures if measure.part is None and not measure.own]
        summary: dict[str, Any] = {
            "episodes": len(self),
            "budget": next((budget_of(measure) for measure in totals if measure.column == "violation"), None),
            "backend": self.backend,
            "actions": self.actions,
            "return": as_json(self.returns),
        }
        for measure in totals:
            interval = as_json(self.interval(measure))
            if isinstance(measure, Window):
                summary.setdefault("window", {})[str(measure.horizon)] = interval
            else:
                summary[measure.column] = interval
        return summary | {"costs": {name: as_json(interval) for name, interval in self.costs.items()}}


def _named_cost(risk: Risk) -> bool:
    return risk.part is not None and type(risk) is Cost


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def as_json(interval: Interval) -> dict[str, float | None]:
    return {key: finite(value) for key, value in interval._asdict().items()}


def join(parts: Sequence[Arrays]) -> Arrays:
    """The episodes of several sets of columns, one set after another. Only the columns that all have are kept."""
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}
