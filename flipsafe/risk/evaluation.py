"""Per-episode results, and every figure that follows from them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from flipsafe.risk import bounds
from flipsafe.risk.bounds import Interval
from flipsafe.risk.measures import Chance, Risk, Window
from flipsafe.state import Arrays

ALPHA = 0.025  # each side of a 95% interval
FEWEST_EPISODES = 30  # below this, the worst episode seen says too little about the tail

Verdict = Literal["met", "not shown", "broken"]


@dataclass
class Evaluation:
    """Whole episodes of one policy. `columns` has return, length, cost and each measure's charges."""

    columns: Arrays = field(repr=False)
    measures: Sequence[Risk] = field(repr=False)
    backend: str = "native"
    actions: str = "sampled"

    def __len__(self) -> int:
        return len(self.columns["return"])

    @property
    def returns(self) -> Interval:
        return bounds.student(self.columns["return"], ALPHA)

    def mean(self, risk: Risk) -> float:
        exposure = self.columns[risk.exposure_column].sum() if risk.exposure_column else len(self)
        return float(self.columns[risk.column].sum() / exposure)

    def interval(self, risk: Risk) -> Interval:
        charges = self.columns[risk.column]
        if risk.exposure_column:
            return bounds.ratio_of_means(charges, self.columns[risk.exposure_column], ALPHA)
        if risk.probability:
            return bounds.clopper_pearson(float(charges.sum()), len(self), ALPHA)
        return bounds.skewed_mean(charges, ALPHA)

    def exposure(self, risk: Risk) -> float:
        """The mean exposure of an episode."""
        return float(self.columns[risk.exposure_column].mean()) if risk.exposure_column else 1.0

    def excess(self, risk: Risk) -> float:
        """E[charges - limit * exposure]: at most 0 within the limit, and linear in a mixture's weights."""
        return (self.mean(risk) - risk.limit) * self.exposure(risk)

    def excess_bound(self, risk: Risk, alpha: float, episodes: int | None = None) -> float:
        """An upper bound on `excess`. With `episodes`, the bound to expect from that many like these."""
        charges = self.columns[risk.column]
        total = episodes or len(self)
        copies = total / len(self)
        if risk.exposure_column:
            return bounds.upper_excess(charges, self.columns[risk.exposure_column], risk.limit, alpha, copies)
        if risk.probability:
            return bounds.clopper_pearson(copies * float(charges.sum()), total, alpha).high - risk.limit
        return bounds.upper_mean(charges, bounds.worst_unseen(charges), alpha, copies) - risk.limit

    def verdict(self, risk: Risk) -> Verdict:
        """A limit is met only when the whole 95% interval lies within it."""
        interval = self.interval(risk)
        if interval.low > risk.limit:
            return "broken"
        enough = isinstance(risk, Chance) or len(self) >= FEWEST_EPISODES
        return "met" if enough and interval.high <= risk.limit else "not shown"

    def summary(self) -> dict[str, Any]:
        """The content of evaluation.json."""
        (budget,) = (measure.budget for measure in self.measures if isinstance(measure, Chance))
        summary: dict[str, Any] = {
            "episodes": len(self),
            "budget": budget,
            "backend": self.backend,
            "actions": self.actions,
            "return": as_json(self.returns),
        }
        for measure in self.measures:
            interval = as_json(self.interval(measure))
            if isinstance(measure, Window):
                summary.setdefault("window", {})[str(measure.horizon)] = interval
            else:
                summary[measure.column] = interval
        return summary


def as_json(interval: Interval) -> dict[str, float | None]:
    return {key: value if math.isfinite(value) else None for key, value in interval._asdict().items()}


def join(parts: Sequence[Arrays]) -> Arrays:
    """The episodes of several sets of columns, one set after another."""
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
