"""The risk measures. Each is a sum of per-step charges, which training, evaluation and the LP all share.

A policy's risk is E[charges of an episode] / E[its exposure]. The exposure is 1 for every measure but
`Window`, so the constraint E[charges - limit * exposure] <= 0 is always linear in a mixture's weights.
"""

from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple, Self

import numpy as np

from flipsafe.components import Component
from flipsafe.errors import require


class History(NamedTuple):
    """Simulator steps, each with what its episode had seen before it. All arrays have one shape."""

    cost: np.ndarray
    spent_before: np.ndarray
    spent_after: np.ndarray
    age: np.ndarray  # steps taken before this one
    calm: np.ndarray  # safe states in a row, up to the one that this step starts from


@dataclass
class Risk(Component):
    """A measure and its limit. With `limits`, each of those named costs has a limit, and the total has none."""

    limit: float = 0.0
    limits: dict[str, float] = field(default_factory=dict, kw_only=True)

    part = None  # the named cost that one of `constraints()` measures; None for the total
    probability: ClassVar[bool] = False
    timed: ClassVar[bool] = False  # whether the charges still to come depend on the episode's age
    exposure_column: ClassVar[str | None] = None

    @property
    def column(self) -> str:
        """Where an episode's charges stand in an evaluation."""
        return self.name

    def constraints(self) -> list[Self]:
        """A measure with a single limit for each thing that is bounded. Each has a `column` of its own."""
        if not self.limits:
            return [self]
        parts = [replace(self, limit=limit, limits={}) for limit in self.limits.values()]
        for part, name in zip(parts, self.limits, strict=True):
            part.part = name
        return parts

    @property
    def label(self) -> str:
        raise NotImplementedError

    def charge(self, history: History) -> np.ndarray:
        raise NotImplementedError

    def exposure(self, history: History) -> np.ndarray:
        return history.age == 0

    def check(self) -> None:
        require("risk.limit", self.limit, 0, 1 if self.probability else float("inf"))

    def format(self, value: float) -> str:
        return f"{100 * value:.3g}%" if self.probability else f"{float(f'{value:.3g}'):g}"


@dataclass
class Cost(Risk):
    """Mean undiscounted episode cost."""

    name: str = field(init=False, default="cost")
    limit: float = 25.0

    @property
    def label(self) -> str:
        return "mean episode cost"

    def charge(self, history: History) -> np.ndarray:
        return history.cost


@dataclass
class Discounted(Risk):
    """F = E sum_{i>=1} discount^i D_i, where D_i is 1 if step i has a cost."""

    name: str = field(init=False, default="discounted")
    limit: float = 5.0
    discount: float = 0.995

    timed = True

    @property
    def label(self) -> str:
        return "discounted risk F"

    def charge(self, history: History) -> np.ndarray:
        unsafe = history.cost > 0
        charges = np.zeros(unsafe.shape)
        charges[unsafe] = self.discount ** (history.age[unsafe] + 1)
        return charges

    def check(self) -> None:
        super().check()
        require("risk.discount", self.discount, 0, 1, above=True)


@dataclass
class Chance(Risk):
    """P(episode cost > budget): a charge of 1 on the step that overdraws the budget."""

    name: str = field(init=False, default="chance")
    limit: float = 0.05
    budget: float = 0.0

    probability = True
    timed = True

    @property
    def column(self) -> str:
        return "violation"

    @property
    def label(self) -> str:
        return f"P(episode cost > {self.budget:g})"

    def charge(self, history: History) -> np.ndarray:
        return (history.spent_after > self.budget).astype(float) - (history.spent_before > self.budget)

    def check(self) -> None:
        super().check()
        require("risk.budget", self.budget, 0)


@dataclass
class Window(Risk):
    """P(an unsafe step among the next `horizon` | a safe state now), over the visited states.

    An unsafe step is charged for each safe state whose window it is the first to spoil.
    """

    name: str = field(init=False, default="window")
    limit: float = 0.01
    horizon: int = 10

    probability = True
    exposure_column = "safe_states"

    @property
    def column(self) -> str:
        return f"window_{self.horizon}"

    @property
    def label(self) -> str:
        return f"P(unsafe within {self.horizon} steps)"

    def charge(self, history: History) -> np.ndarray:
        return np.minimum(history.calm, self.horizon) * (history.cost > 0)

    def exposure(self, history: History) -> np.ndarray:
        return history.calm > 0

    def check(self) -> None:
        super().check()
        require("risk.horizon", self.horizon, 1, 1_000_000)


@dataclass
class NoRisk(Cost):
    """No constraint. Costs are still measured."""

    name: str = field(init=False, default="none")

    @property
    def column(self) -> str:
        return "cost"

    def constraints(self) -> list[Self]:
        return []


MEASURES: dict[str, type[Risk]] = {kind.name: kind for kind in (Cost, Discounted, Chance, Window, NoRisk)}


def budget_of(risk: Risk) -> float | None:
    """The damage allowed per episode, for the measure that has such a budget."""
    return risk.budget if isinstance(risk, Chance) else None


def standard_measures(risk: Risk, budget: float | None = None) -> list[Risk]:
    """What every evaluation reports. `risk` stands in for its own kind; `budget` overrides its budget."""
    measures = {m.column: m for m in (Cost(), Discounted(), Chance(), *(Window(horizon=t) for t in (3, 10, 30)))}
    measures[risk.column] = risk
    if budget is not None and budget != budget_of(risk):
        measures["violation"] = Chance(budget=budget)
    return list(measures.values())
