"""The present risk of a policy in training, and how far it is from the aim."""

import math

import numpy as np

from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.risk.measures import Risk
from flipsafe.state import Stateful

NOISE = 0.12  # the relative error at which the estimate stops averaging over batches
LONGEST_STEP = 0.01  # of the integral, as a share of training
# A limit is out of reach if, at full weight, the risk falls by less than STALL of itself in PATIENCE of the training.
STALL, PATIENCE = 0.05, 0.15
LANDING = 0.2  # the last share of training, whose batches decide where the risk ends
ERRORS = 2.5  # standard errors of that estimate, which the margin should cover


def part_tag(name: str, single: Risk) -> str:
    """The metric's name for one of a measure's `constraints()`."""
    return name if single.part is None else f"{name}_{single.part}"


class RiskEstimate(Stateful):
    """Estimates the risk from each batch's charges per step, which are fresh even if no episode finished."""

    saved: tuple[str, ...] = ("length", "finished", "latest", "value", "slow", "variance", "batches", "exposure_rate")

    def __init__(self, risk: Risk, horizon: int | None) -> None:
        self.risk, self.horizon = risk, horizon
        self.length = 0.0  # of recent episodes
        self.finished = 0
        self.latest = self.value = self.slow = self.variance = 0.0
        self.batches = 0
        self.exposure_rate = 0.0  # per decision

    def update(self, batch: Batch) -> None:
        self._follow_length(batch)
        steps = batch.columns["length"][:, : batch.true_starts]
        charges = batch.columns[self.risk.column][:, : batch.true_starts].sum(0)
        if self.risk.exposure_column:
            exposure = max(float(batch.columns[self.risk.exposure_column][:, : batch.true_starts].sum()), 1.0)
        else:
            exposure = int(steps.sum()) / self.length
        self.exposure_rate = exposure / steps.size
        self.latest = float(charges.sum() / exposure)

        self.batches += 1
        slowly = max(1 / self.batches, 0.05)
        self.slow += slowly * (self.latest - self.slow)
        self.variance += slowly * (float(charges.var() * len(charges) / exposure**2) - self.variance)
        # Rare damage needs many batches for a steady figure; frequent damage should not lag.
        tolerated = 2 * (NOISE * max(self.slow, self.risk.limit)) ** 2
        rate = np.clip(tolerated / self.variance, 0.04, 0.5) if self.variance else 0.5
        self.value += max(1 / self.batches, float(rate)) * (self.latest - self.value)

    def _follow_length(self, batch: Batch) -> None:
        lengths = batch.episodes["length"]
        self.finished += len(lengths)
        if len(lengths):
            memory = min(self.finished, batch.ended.shape[1])
            self.length += min(1, len(lengths) / memory) * (float(lengths.mean()) - self.length)
        elif not self.finished:
            self.length = float(self.horizon or batch.age.max())

    def tag(self, metric: str) -> str:
        return part_tag(metric, self.risk)

    def metrics(self) -> Metrics:
        return {self.tag("risk/estimate"): min(self.value, 1) if self.risk.probability else self.value}


class Constraint(RiskEstimate):
    """The estimate beside an aim just under the limit.

    The gap between them has no units, and stays near 2 at the most however tight the limit. So the first updates
    still follow the reward, and a robot does not learn to stand still.
    """

    saved = (*RiskEstimate.saved, "progress", "peak", "floor", "pressed_since", "pressed_from")

    def __init__(self, risk: Risk, problem: Problem, margin: float) -> None:
        super().__init__(risk, problem.horizon)
        self.margin = margin
        self.progress = self.peak = self.tolerance = 0.0
        self.elapsed = 0.0  # the share of training since the batch before
        self.floor = 0.0  # the lowest risk that was reached, once the limit looks out of reach
        self.pressed_since = self.pressed_from = 0.0  # the progress and the risk when full weight last helped

    def observe(self, batch: Batch, progress: float) -> None:
        self.update(batch)
        # Progress falls back when a finished run is given more steps.
        self.elapsed, self.progress = min(max(progress - self.progress, 0), LONGEST_STEP), progress
        self.floor, self.peak = min(self.floor, self.slow), max(self.peak, self.slow)
        self.tolerance = batch.tolerance

    @property
    def noise(self) -> float:
        """The standard error of one batch's estimate, as a share of the limit."""
        return math.sqrt(self.variance) / self.risk.limit if self.risk.limit else math.inf

    @property
    def aim(self) -> float:
        """Where damage is so rare that the end of training cannot measure it to within the margin, that widens."""
        error = min(self.noise, 1e6) * math.sqrt(self.elapsed / LANDING)
        margin = max(self.margin, min(ERRORS * error, 3 * self.margin, 0.5))
        worst = 1.0 if self.risk.binary else self.peak
        return max(self.risk.limit * (1 - margin), self.floor * (1 + STALL), worst * self.tolerance)

    def gives_up(self, pressed: bool) -> bool:
        """Told whether the risk has all the weight that it can get. True once, if that has long been of no use.

        The aim then moves to just above the present risk, so that return is not spent for nothing.
        """
        self.pressed_from = max(self.pressed_from, self.slow)
        helps = self.slow < self.pressed_from * (1 - STALL) or min(self.value, self.slow) <= self.risk.limit
        if helps or self.floor or not pressed:
            self.pressed_since, self.pressed_from = self.progress, self.slow
        elif self.progress - self.pressed_since > PATIENCE:
            self.floor = self.slow
            return True
        return False

    def warning(self) -> str:
        if self.floor <= self.risk.limit:
            return ""
        return (
            f"The limit on {self.risk.label} looks out of reach: at its largest weight it stayed near "
            f"{self.risk.format(self.floor)}. Training went on for the best return at that level."
        )

    @property
    def scale(self) -> float:
        """The risk that counts as a gap of 1. It follows the risk, so a limit of 0 needs no special case."""
        return (self.aim + max(self.slow, self.aim)) / 2 or 1.0

    @property
    def gap(self) -> float:
        """Above 0 while the risk is above the aim."""
        return (self.value - self.aim) / self.scale

    @property
    def latest_gap(self) -> float:
        """That of the last batch alone: noisy, but it does not lag."""
        return (self.latest - self.aim) / self.scale

    def metrics(self) -> Metrics:
        return super().metrics() | {self.tag("risk/aim"): self.aim}


class RiskMonitor(Stateful):
    """Estimates each limited risk, for an algorithm that logs them but does not steer by them."""

    saved = ("estimates",)

    def __init__(self, problem: Problem) -> None:
        self.estimates = [RiskEstimate(risk, problem.horizon) for risk in problem.risk.constraints()]

    def update(self, batch: Batch) -> Metrics:
        metrics: Metrics = {}
        for estimate in self.estimates:
            estimate.update(batch)
            metrics |= estimate.metrics()
        return metrics
