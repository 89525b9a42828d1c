"""What an evaluation says about each limit, and what that rests on, in plain words."""

import math
from typing import Any, NamedTuple

from flipsafe.risk.bounds import Interval
from flipsafe.risk.evaluation import Evaluation, Verdict, as_json
from flipsafe.risk.measures import Cost, Risk


class Finding(NamedTuple):
    risk: Risk  # with a single limit
    interval: Interval
    outcome: Verdict

    def show(self, value: float) -> str:
        """With enough digits that a figure beside the limit does not look equal to it."""
        risk = self.risk
        digits = next((n for n in range(3, 9) if risk.format(value, n) != risk.format(risk.limit, n)), 3)
        return risk.format(value, digits)

    @property
    def limit(self) -> str:
        return self.risk.format(self.risk.limit, 8)

    @property
    def facts(self) -> str:
        mean, low, high = self.interval
        if math.isfinite(high):
            span = f" (95% interval {self.show(low)} to {self.show(high)})"
        else:
            span = f" (at least {self.show(low)} with 95% confidence)" if self.outcome == "broken" else ""
        side = "within" if mean <= self.risk.limit else "above"
        against = f", {side} the" if self.outcome == "unproved" else " against a"
        return f"{self.risk.label} is {self.show(mean)}{span}{against} limit of {self.limit}"

    def summary(self) -> dict[str, Any]:
        risk = self.risk
        names = {"name": risk.part, "label": risk.label, "probability": risk.probability, "limit": risk.limit}
        return names | as_json(self.interval) | {"verdict": self.outcome}


def findings(evaluation: Evaluation, risk: Risk) -> list[Finding]:
    return [Finding(single, evaluation.interval(single), evaluation.verdict(single)) for single in risk.constraints()]


def why_unproved(evaluation: Evaluation, risk: Risk) -> str:
    """What keeps any number of episodes from being a proof, and the remedy."""
    if evaluation.dependence:
        return f"This is no proof, since the episodes are not independent. {evaluation.dependence}"
    cause = "This is no proof, since one rare, huge episode could outweigh all those seen."
    if math.isinf(risk.cap(evaluation.extent._replace(cost=1.0))):
        return f"{cause} To make it one, give {risk.name} a method cap(extent)."
    return f"{cause} To make it one, set env.max_episode_cost to the most that one episode can cost."


def hint(evaluation: Evaluation, risk: Risk) -> str:
    """What would help an undecided verdict more than episodes do. It begins with a space, or is empty."""
    if risk.ratio and evaluation.backend == "gym" and evaluation.extent.steps > 10 * evaluation.columns["length"].max():
        return (
            f" The bound allows for episodes of {evaluation.extent.steps:,.0f} steps:"
            " a lower time limit (env.horizon) makes it tighter, and quicker to prove."
        )
    return ""


def basis(evaluation: Evaluation, risk: Risk) -> str:
    """The assumptions behind the bounds."""
    scope = "It holds for this simulator, its starts and this way of choosing actions."
    if not risk.constraints():
        return f"The figures assume that episodes are independent. {scope.replace('It holds', 'They hold')}"
    single = risk.constraints()[0]
    if not evaluation.provable(single):
        return f"The figures are estimates. {why_unproved(evaluation, single)}"
    cap, steps = evaluation.cap(single), evaluation.extent.steps
    if single.own:
        premise = f", and that none adds more than {cap:,.6g} to the measure, as its cap declares"
    elif single.ratio:
        premise = f", and that none lasts more than {steps:,.0f} steps"
    elif isinstance(single, Cost):
        source = "env.max_episode_cost declares" if evaluation.backend == "gym" else "the task's rules ensure"
        premise = f", and that none costs more than {cap:,.6g}, as {source}"
    else:
        premise = " and nothing else"
    return f"The bound assumes that episodes are independent{premise}. {scope}"


def objective(evaluation: Evaluation, risk: Risk) -> float:
    """The mean return. Over a limit it drops by 1 + |return|, and as much again for each multiple of the limit."""
    returns = evaluation.returns.mean
    over = sum(max(evaluation.mean(single) - single.limit, 0) / (single.limit or 1) for single in risk.constraints())
    return returns - (1 + abs(returns)) * (1 + over) if over else returns
