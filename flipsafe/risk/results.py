"""What a job found, and the sentences that say it. The console and the pages share them."""

from dataclasses import dataclass, field
from pathlib import Path

from flipsafe.risk.certificate import Certificate
from flipsafe.risk.evaluation import FEWEST_EPISODES, Evaluation
from flipsafe.risk.measures import Risk
from flipsafe.scene import DangerMap, Recording


@dataclass
class PolicyResult:
    """One policy on fresh episodes."""

    checkpoint: str
    task: str
    risk: Risk  # what the policy was made to keep
    evaluation: Evaluation
    out: Path
    recordings: list[Recording] = field(default_factory=list, repr=False)
    danger: DangerMap | None = field(default=None, repr=False)

    @property
    def judged(self) -> bool:
        """False if the evaluation used another budget than the limit speaks of."""
        return self.risk in self.evaluation.measures

    @property
    def met(self) -> bool:
        return self.judged and self.evaluation.verdict(self.risk) == "met"

    @property
    def verdict(self) -> str:
        risk, evaluation = self.risk, self.evaluation
        if not self.judged:
            return f"No verdict: the limit is on {risk.label}, and this evaluation used another budget."
        mean, low, high = (risk.format(x) for x in evaluation.interval(risk))
        facts = (
            f"{risk.label} is {mean} (95% interval {low} to {high}) against a limit of {risk.format(risk.limit)}, "
            f"over {len(evaluation):,} fresh episodes."
        )
        match evaluation.verdict(risk):
            case "met":
                return f"Limit met: {facts}"
            case "broken":
                return f"Limit NOT met: {facts}"
        if risk.limit == 0:
            return f"Limit NOT shown to be met: {facts} No number of episodes can prove a risk of 0."
        if evaluation.interval(risk).high <= risk.limit:
            return f"Limit NOT shown to be met: {facts} It takes at least {FEWEST_EPISODES} episodes."
        return f"Limit NOT shown to be met: {facts}"


@dataclass
class Candidate:
    checkpoint: str
    level: float | None  # the limit that this flip trained it at
    evaluation: Evaluation  # on the episodes that picked the pair


@dataclass
class FlipResult:
    task: str
    risk: Risk
    coin: str
    candidates: list[Candidate]
    out: Path
    certificate: Certificate | None = None  # None if no mixture is feasible
    validation: PolicyResult | None = None
    failures: dict[str, str] = field(default_factory=dict)  # why a level has no policy, by its folder

    @property
    def members(self) -> list[tuple[Candidate, float]]:
        weights = self.certificate.weights if self.certificate else {}
        return [(self.candidates[index], weight) for index, weight in weights.items()]

    @property
    def best_single(self) -> Candidate | None:
        """The candidate with the highest return among those whose own interval is within the limit."""
        feasible = [c for c in self.candidates if c.evaluation.verdict(self.risk) == "met"]
        return max(feasible, key=lambda c: c.evaluation.returns.mean, default=None)

    @property
    def certified(self) -> bool:
        """The bounds held, and the validation episodes were within the limit too."""
        if not (self.certificate and self.certificate.certified and self.validation):
            return False
        return self.validation.evaluation.mean(self.risk) <= self.risk.limit

    @property
    def verdict(self) -> str:
        risk, certificate, limit = self.risk, self.certificate, self.risk.format(self.risk.limit)
        if certificate is None or self.validation is None:
            safest = min(self.candidates, key=lambda c: c.evaluation.mean(risk))
            return (
                f"No mixture is feasible: the lowest {risk.label} reached is "
                f"{risk.format(safest.evaluation.mean(risk))}, by {safest.checkpoint}, against a limit of {limit}. "
                "The policies are kept."
            )
        check = self.validation.evaluation
        measured = (
            f"On {len(check):,} fresh episodes it was {risk.format(check.mean(risk))}, "
            f"at a return of {check.returns.mean:.4g}."
        )
        if self.certified:
            return f"Certified: {risk.label} is at most {limit} with 95% confidence. {measured}"
        if certificate.certified:
            return (
                f"NOT certified: the bounds held, but the validation puts {risk.label} above {limit}. {measured} "
                f"Run again with episodes={2 * len(check)}."
            )
        remedy = (
            f"It would take about {certificate.needed:,} episodes: run again with episodes={certificate.needed}."
            if certificate.needed
            else "No number of episodes is likely to do: it takes a safer policy or a higher limit."
        )
        return (
            f"NOT certified: {certificate.episodes:,} episodes bound {risk.label} only by "
            f"{risk.format(certificate.bound)}, against a limit of {limit}. {measured} {remedy}"
        )

    @property
    def gain(self) -> str:
        """The mixture beside the best single policy."""
        single = self.best_single
        if self.validation is None:
            return ""
        if single is None:
            return "No single policy was shown to be within the limit on the episodes that picked the pair."
        alone, mixed = single.evaluation.returns, self.validation.evaluation.returns
        outcome = f"Flipping gains {mixed.mean - alone.mean:.3g}."
        if len(self.members) == 1:
            outcome = "Flipping gains nothing here: one policy has all the weight."
        elif not mixed.low > alone.high:
            outcome = "Flipping gains nothing measurable here."
        return (
            f"The best single policy within the limit is {single.checkpoint}, with a return of {alone.mean:.4g} "
            f"at {self.risk.format(single.evaluation.mean(self.risk))}. {outcome}"
        )

    @property
    def succeeded(self) -> bool:
        """Whether the command exits with status 0."""
        return self.certified
