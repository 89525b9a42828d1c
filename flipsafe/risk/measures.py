"""The risk measures. Each is a sum of per-step charges, which training, evaluation and the LP all share.

A policy's risk is E[charges of an episode] / E[its exposure]. The exposure is 1 for every measure but
`Window`, so the constraint E[charges - limit * exposure] <= 0 is always linear in a mixture's weights.
"""

import json
import math
import shlex
from collections.abc import Sequence
from copy import copy
from dataclasses import asdict, dataclass, field
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from flipsafe.components import Component
from flipsafe.errors import FlipsafeError, require
from flipsafe.risk.budget import overdrawn


class History(NamedTuple):
    """Simulator steps, each with what its episode had seen before it. All arrays have one shape."""

    cost: np.ndarray  # never negative
    spent_before: np.ndarray  # the episode's cost so far, without this step's
    spent_after: np.ndarray  # and with it
    age: np.ndarray  # steps taken before this one
    calm: np.ndarray  # safe states in a row, up to the one that this step starts from


class Extent(NamedTuple):
    """What is known of a task's episodes before any is played. Infinite where nothing is."""

    steps: float = math.inf  # the most that an episode lasts
    cost: float = math.inf  # the most that it costs, in total and in each named part


@dataclass
class Risk(Component):
    """A measure and its limit. With `limits`, each of those named costs has a limit, and the total has none.

    A measure of your own is a dataclass that defines `charge`, and `cap` if its limit is to be proved. Its fields
    become keys of `risk`. If one is called `budget`, the policy sees how much of that cost its episode has left.
    """

    limit: float = 0.0
    limits: dict[str, float] = field(default_factory=dict, kw_only=True)

    # The named cost that one of `constraints()` measures, or None for the total. Not annotated, so that it is no key.
    part = cast(str | None, None)
    probability: ClassVar[bool] = False  # whether the risk lies in [0, 1], and is shown as a percentage
    binary: ClassVar[bool] = False  # whether an episode's charges sum to 0 or 1, which allows exact bounds
    timed: ClassVar[bool] = False  # whether the charges still to come depend on the episode's age
    ratio: ClassVar[bool] = False  # whether the charges are divided by `exposure`, which they then never exceed

    def __init_subclass__(cls) -> None:
        """What a parent knows about its own charges does not hold for other ones."""
        super().__init_subclass__()
        if "charge" in vars(cls):
            for name in {"cap", "binary"} - set(vars(cls)):
                setattr(cls, name, vars(Risk)[name])

    def charge(self, history: History) -> np.ndarray:
        """What each step adds to its episode's risk. An episode's charges must not sum to less than 0."""
        raise FlipsafeError(f"The risk measure {self.name} must define charge(self, history).")

    def cap(self, extent: Extent) -> float:
        """The most that one episode's charges can sum to. While that is infinite, no limit can be proved."""
        return math.inf

    def exposure(self, history: History) -> np.ndarray:
        """What each step adds to the denominator of a `ratio`: 0 or 1."""
        return history.age == 0

    @property
    def title(self) -> str:
        """The measure as a sentence names it."""
        return type(self).__name__

    @property
    def key(self) -> str:
        return self.name

    @property
    def own(self) -> bool:
        """Whether this is a user's measure."""
        return ":" in self.name

    @property
    def label(self) -> str:
        return self.title if self.part is None else f"{self.title} for {self.part}"

    @property
    def column(self) -> str:
        """Where the charges stand in a batch and in an evaluation."""
        return self._of_part(self.name if self.own else self.key)

    @property
    def exposure_column(self) -> str | None:
        return self._of_part(f"{self.name}_exposure" if self.own else "safe_states") if self.ratio else None

    def _of_part(self, column: str) -> str:
        return column if self.part is None else f"{column}_{self.part}"

    def on(self, part: str, limit: float | None = None) -> Self:
        """The same measure of one named cost."""
        single = copy(self)
        single.part, single.limit, single.limits = part, self.limit if limit is None else limit, {}
        return single

    def constraints(self) -> list[Self]:
        """A measure with a single limit for each thing that is bounded. Each has a `column` of its own."""
        return [self.on(part, limit) for part, limit in self.limits.items()] or [self]

    def check(self) -> None:
        for single in self.constraints():
            key = "risk.limit" if single.part is None else f"risk.limits.{single.part}"
            require(key, single.limit, 0, 1 if self.probability else math.inf)

    def format(self, value: float, digits: int = 3) -> str:
        if not math.isfinite(value):
            return "unknown"
        rounded = float(f"{100 * value if self.probability else value:.{digits}g}")
        return f"{rounded:.15g}{'%' if self.probability else ''}"


@dataclass
class Cost(Risk):
    """Mean undiscounted episode cost."""

    name: str = field(init=False, default="cost")
    limit: float = 25.0

    @property
    def title(self) -> str:
        return "mean episode cost"

    def charge(self, history: History) -> np.ndarray:
        return history.cost

    def cap(self, extent: Extent) -> float:
        return extent.cost


@dataclass
class Discounted(Risk):
    """F = E sum_{i>=1} discount^i D_i, where D_i is 1 if step i has a cost."""

    name: str = field(init=False, default="discounted")
    limit: float = 5.0
    discount: float = 0.995

    timed = True

    @property
    def title(self) -> str:
        return "discounted risk F"

    def charge(self, history: History) -> np.ndarray:
        unsafe = history.cost > 0
        charges = np.zeros(unsafe.shape)
        charges[unsafe] = self.discount ** (history.age[unsafe] + 1)
        return charges

    def cap(self, extent: Extent) -> float:
        if self.discount == 1:
            return extent.steps
        return self.discount * (1 - self.discount**extent.steps) / (1 - self.discount)

    def check(self) -> None:
        super().check()
        require("risk.discount", self.discount, 0, 1, above=True)


@dataclass
class Chance(Risk):
    """P(episode cost > budget): a charge of 1 on the step that overdraws the budget."""

    name: str = field(init=False, default="chance")
    limit: float = 0.05
    budget: float = 0.0

    probability = binary = timed = True

    @property
    def key(self) -> str:
        return "violation"

    @property
    def title(self) -> str:
        return f"P(episode cost > {self.budget:g})"

    def charge(self, history: History) -> np.ndarray:
        after, before = (overdrawn(spent, self.budget) for spent in (history.spent_after, history.spent_before))
        return (after & ~before).astype(float)

    def cap(self, extent: Extent) -> float:
        return 1.0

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

    probability = ratio = True

    @property
    def key(self) -> str:
        return f"window_{self.horizon}"

    @property
    def title(self) -> str:
        return f"P(unsafe within {self.horizon} steps)"

    def charge(self, history: History) -> np.ndarray:
        return np.minimum(history.calm, self.horizon) * (history.cost > 0)

    def exposure(self, history: History) -> np.ndarray:
        return history.calm > 0

    def cap(self, extent: Extent) -> float:
        # At worst, `horizon` safe states and an unsafe one take turns.
        return min((extent.steps + 1) * self.horizon / (self.horizon + 1), extent.steps)

    def check(self) -> None:
        super().check()
        require("risk.horizon", self.horizon, 1, 1_000_000)


@dataclass
class NoRisk(Cost):
    """No constraint. Costs are still measured."""

    name: str = field(init=False, default="none")

    @property
    def key(self) -> str:
        return "cost"

    def constraints(self) -> list[Self]:
        return []

    def check(self) -> None:
        if self.limits:
            raise FlipsafeError("risk=none has no limits. For risk.limits choose a measure, such as risk=cost.")


@dataclass
class NotImported(NoRisk):
    """Stands for a user's measure that a stored file names, since a file never chooses code to import."""

    settings: dict[str, Any] = field(default_factory=dict)  # as they were stored, with the measure's `name`

    def arguments(self, **changes: Any) -> str:
        """What names this measure on a command line. Its name alone would judge by its class's defaults."""
        keys = {f"risk.{key}": x for key, x in (self.settings | changes).items() if key != "name" and x != {}}
        if limits := keys.pop("risk.limits", None):
            keys["risk.limits"] = "{" + ",".join(f"{name}:{limit}" for name, limit in limits.items()) + "}"
        words = {key: x if key == "risk.limits" else json.dumps(x, separators=(",", ":")) for key, x in keys.items()}
        return shlex.join(f"{key}={x}" for key, x in ({"risk": self.settings["name"]} | words).items())


MEASURES: dict[str, type[Risk]] = {kind.name: kind for kind in (Cost, Discounted, Chance, Window, NoRisk)}


def describe_risk(risk: Risk) -> dict[str, Any]:
    """A measure as plain values, for a file."""
    return dict(risk.settings) if isinstance(risk, NotImported) else asdict(risk) | {"name": risk.name}


def rebuild_risk(settings: dict[str, Any]) -> Risk:
    """The reverse of `describe_risk`. It imports nothing."""
    if ":" in settings["name"]:
        return NotImported(settings=dict(settings))
    risk = MEASURES[settings["name"]](**{key: value for key, value in settings.items() if key != "name"})
    risk.check()
    return risk


def budget_of(risk: Risk) -> float | None:
    """The damage allowed per episode, for a measure that has such a budget."""
    return getattr(risk, "budget", None)


def standard_measures(risk: Risk, budget: float | None = None) -> list[Risk]:
    """What every evaluation reports. `risk` stands in for its own kind; `budget` overrides its budget."""
    measures = {m.column: m for m in (Cost(), Discounted(), Chance(), *(Window(horizon=t) for t in (3, 10, 30)))}
    measures |= {single.column: single for single in risk.constraints()}
    if budget is not None and budget != budget_of(measures["violation"]):
        measures["violation"] = Chance(budget=budget)
    return list(measures.values())


def measured(risk: Risk, measures: Sequence[Risk]) -> bool:
    """Whether `measures` has each of the constraints of `risk`, with the same settings."""
    by_column = {measure.column: measure for measure in measures}
    return all(by_column.get(single.column) == single for single in risk.constraints())
