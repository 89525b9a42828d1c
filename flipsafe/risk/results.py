"""What a job found, and the sentences that say it. The console and the pages share them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from flipsafe.risk.certificate import ERROR, Certificate
from flipsafe.risk.evaluation import Evaluation, as_json, finite
from flipsafe.risk.findings import Finding, basis, findings, hint, objective, why_unproved
from flipsafe.risk.measures import NotImported, Risk, describe_risk, measured
from flipsafe.risk.stopping import MOST_EPISODES, episodes_needed
from flipsafe.scene import DangerMap, Recording

ZERO = "No number of episodes can prove a risk of 0."


@dataclass
class PolicyResult:
    """One policy on fresh episodes."""

    checkpoint: str
    task: str
    risk: Risk  # what the policy is judged by
    evaluation: Evaluation
    out: Path
    recordings: list[Recording] = field(default_factory=list, repr=False)
    danger: DangerMap | None = field(default=None, repr=False)
    shielded: bool = False
    cost_meaning: str = ""
    threshold: float | str | None = None  # of its shield, or "off". None for a mixture, or where there is no shield

    @property
    def shield(self) -> str:
        """In words. Empty if the policy has none."""
        if self.threshold == "off":
            return "shield off"
        return "shielded" * self.shielded + (f", threshold {self.threshold:.3g}" if self.threshold else "")

    @property
    def judged(self) -> bool:
        """False without a limit, or if the evaluation used another budget than the limit speaks of."""
        return bool(self.risk.constraints()) and measured(self.risk, self.evaluation.measures)

    @property
    def findings(self) -> list[Finding]:
        return findings(self.evaluation, self.risk) if self.judged else []

    @property
    def outcome(self) -> str:
        """met, not shown, broken or unproved; without a verdict, no limit or other budget."""
        if not self.judged:
            return "other budget" if self.risk.constraints() else "no limit"
        return self.evaluation.verdict(self.risk)

    @property
    def met(self) -> bool:
        return self.outcome == "met"

    @property
    def objective(self) -> float:
        """For a sweeper to maximise: the return, penalised when over a limit."""
        return objective(self.evaluation, self.risk) if self.judged else self.evaluation.returns.mean

    @cached_property
    def episodes_needed(self) -> int | None:
        return episodes_needed(self.evaluation, self.risk) if self.outcome == "not shown" else None

    @property
    def basis(self) -> str:
        stopping = " It stays valid although play stopped when the verdict was clear."
        played_on = self.evaluation.sequential and self.outcome in ("met", "broken") and not self.evaluation.proved
        return basis(self.evaluation, self.risk) + (stopping if played_on else "")

    @property
    def verdict(self) -> str:
        risk, evaluation = self.risk, self.evaluation
        count = f"{len(evaluation):,} fresh episode{'s' * (len(evaluation) != 1)}"
        facts = f"{'; '.join(finding.facts for finding in self.findings)}, over {count}."
        match self.outcome:
            case "no limit" if isinstance(risk, NotImported):
                return (
                    "No verdict: the limit is on your own measure, and a stored file may not choose code to run. "
                    f"If you trust it, add: {risk.arguments()}"
                )
            case "no limit":
                return f"No verdict: there is no limit. The return is {evaluation.returns.mean:.4g}, over {count}."
            case "other budget":
                return f"No verdict: the limit is on {risk.label}, and this evaluation used another budget."
            case "met":
                return f"Limit met: {facts}"
            case "broken":
                return f"Limit NOT met: {facts}"
            case "unproved":
                return f"No proof: {facts} {why_unproved(evaluation, risk)}"
        if needed := self.episodes_needed:
            advice = f"About {needed:,} episodes should settle it: episodes={needed}."
        elif any(finding.risk.limit == 0 for finding in self.findings):
            advice = ZERO
        else:
            advice = f"It would take more than {MOST_EPISODES:,} episodes to settle it."
        return f"Limit NOT shown to be met: {facts} {advice}{hint(evaluation, risk)}"

    def summary(self) -> dict[str, Any]:
        """The content of evaluation.json."""
        said = {"task": self.task, "verdict": self.verdict, "outcome": self.outcome, "basis": self.basis}
        limits = [finding.summary() for finding in self.findings]
        more = {"limits": limits, "episodes_needed": self.episodes_needed, "threshold": self.threshold}
        return said | more | self.evaluation.summary()


@dataclass
class Candidate:
    checkpoint: str
    level: float | None  # the limit that this flip trained it at; the first of several
    evaluation: Evaluation  # on the episodes that picked the members
    shielded: bool = False
    threshold: float | None = None  # of its shield; one checkpoint is a candidate at each of several

    @property
    def name(self) -> str:
        return self.checkpoint + (f" at a threshold of {self.threshold:.3g}" if self.threshold else "")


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
    cost_meaning: str = ""

    @property
    def members(self) -> list[tuple[Candidate, float]]:
        weights = self.certificate.weights if self.certificate else {}
        return [(self.candidates[index], weight) for index, weight in weights.items()]

    @property
    def best_single(self) -> Candidate | None:
        """The candidate with the highest return among those whose own intervals are within the limits.

        Where nothing can be proved, its estimates must be. A certified mixture's only member counts too.
        """
        proved = self.members[0][0] if self.certified and len(self.members) == 1 else None

        def within(seen: Evaluation) -> bool:
            singles = self.risk.constraints()
            return all((seen.interval(s).high if seen.provable(s) else seen.mean(s)) <= s.limit for s in singles)

        by_return = sorted(self.candidates, key=lambda candidate: -candidate.evaluation.returns.mean)
        return next((c for c in by_return if c is proved or within(c.evaluation)), None)

    @property
    def safest(self) -> Candidate:
        return min(self.candidates, key=lambda candidate: candidate.evaluation.share_used(self.risk))

    @property
    def findings(self) -> list[Finding]:
        """The mixture's, or the safest candidate's if there is none."""
        return self.validation.findings if self.validation else findings(self.safest.evaluation, self.risk)

    @property
    def outcome(self) -> str:
        """certified, not shown, unproved or infeasible."""
        if self.certificate is None or self.validation is None:
            return "infeasible"
        if not all(self.validation.evaluation.provable(single) for single in self.risk.constraints()):
            return "unproved"
        within = all(finding.interval.mean <= finding.risk.limit for finding in self.findings)
        return "certified" if self.certificate.certified and within else "not shown"

    @property
    def certified(self) -> bool:
        """The bounds held, and the validation episodes were within the limits too."""
        return self.outcome == "certified"

    @property
    def succeeded(self) -> bool:
        """Whether the command exits with status 0. Where no proof is possible, the lack of one is no failure."""
        return self.outcome in ("certified", "unproved")

    @property
    def objective(self) -> float:
        """For a sweeper to maximise: the return, penalised when over a limit."""
        return objective((self.validation or self.safest).evaluation, self.risk)

    @property
    def basis(self) -> str:
        proof = ""
        if self.certificate and self.certified:
            proof = f" The proof is from {self.certificate.episodes:,} episodes that neither picked nor validated it."
        return basis((self.validation or self.safest).evaluation, self.risk) + proof

    @property
    def verdict(self) -> str:
        risk, certificate, found = self.risk, self.certificate, self.findings
        means = " and ".join(finding.show(finding.interval.mean) for finding in found)
        limits = " and ".join(finding.limit for finding in found)
        labels = " and ".join(finding.risk.label for finding in found)
        if certificate is None or self.validation is None:
            return (
                f"No mixture is feasible: the lowest {labels} reached is {means}, by {self.safest.name}, "
                f"against a limit of {limits}. The policies are kept."
            )
        check = self.validation.evaluation
        seen = f"On {len(check):,} fresh episodes it was {means}, at a return of {check.returns.mean:.4g}."
        if self.outcome == "unproved":
            facts = "; ".join(finding._replace(outcome="unproved").facts for finding in found)
            return (
                f"No proof: {facts}, over {len(check):,} fresh episodes, at a return of {check.returns.mean:.4g}. "
                f"{why_unproved(check, risk)} The mixture is saved."
            )
        if self.certified:
            promise = " and ".join(f"{finding.risk.label} is at most {finding.limit}" for finding in found)
            return f"Certified: {promise}{', all at once,' * (len(found) > 1)} with 95% confidence. {seen}"
        if certificate.certified:
            return (
                f"NOT certified: the bounds held, but the validation puts {labels} above {limits}. {seen} "
                f"New episodes should settle it: episodes={len(check) // 2}."
            )
        if certificate.needed:
            remedy = f"About {certificate.needed:,} episodes should settle it: max_episodes={certificate.needed}."
        elif any(finding.risk.limit == 0 for finding in found):
            remedy = ZERO
        else:
            remedy = "No number of episodes is likely to do: it takes a safer policy or a higher limit."
        ends = " and ".join(finding.show(end) for finding, end in zip(found, certificate.bounds, strict=True))
        return (
            f"NOT certified: {certificate.episodes:,} episodes bound {labels} only by {ends}, "
            f"against a limit of {limits}. {seen} {remedy}{hint(check, risk)}"
        )

    @property
    def gain(self) -> str:
        """The mixture beside the best single policy."""
        single = self.best_single
        if self.validation is None:
            return ""
        if len(self.members) == 1:
            return f"Flipping gains nothing here: {self.members[0][0].name} has all the weight."
        if single is None:
            return "No single policy was shown to be within the limit on the episodes that picked the members."
        alone, mixed = single.evaluation.returns, self.validation.evaluation.returns
        outcome = f"Flipping gains {mixed.mean - alone.mean:.3g}."
        if not mixed.low > alone.high:
            outcome = "Flipping gains nothing measurable here."
        risks = " and ".join(limit.format(single.evaluation.mean(limit)) for limit in self.risk.constraints())
        return (
            f"The best single policy within the limit is {single.name}, with a return of {alone.mean:.4g} "
            f"at {risks}. {outcome}"
        )

    def summary(self) -> dict[str, Any]:
        """The content of flip.json. Of several limits, `risk` and `bound` speak of the first."""

        def entry(candidate: Candidate) -> dict[str, Any]:
            evaluation, found = candidate.evaluation, findings(candidate.evaluation, self.risk)
            return {
                "checkpoint": candidate.checkpoint,
                "level": candidate.level,
                "threshold": candidate.threshold,
                "episodes": len(evaluation),
                "return": as_json(evaluation.returns),
                "risk": as_json(found[0].interval),
                "limits": [finding.summary() for finding in found],
            }

        certificate, single = self.certificate, self.best_single
        return {
            "task": self.task,
            "risk": describe_risk(self.risk),
            "coin": self.coin,
            "verdict": self.verdict,
            "outcome": self.outcome,
            "basis": self.basis,
            "certified": self.certified,
            "certificate": certificate
            and {
                "confidence": 1 - 2 * ERROR,
                "bound": finite(certificate.bound),
                "bounds": [finite(bound) for bound in certificate.bounds],
                "episodes": certificate.episodes,
                "episodes_needed": certificate.needed,
            },
            "members": [
                {"checkpoint": member.checkpoint, "threshold": member.threshold, "weight": weight}
                for member, weight in self.members
            ],
            "validation": self.validation and self.validation.summary(),
            "best_single": single and entry(single),
            "candidates": [entry(candidate) for candidate in self.candidates],
            "failed": self.failures,
        }
