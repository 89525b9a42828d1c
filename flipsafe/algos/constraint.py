"""The present risk, the aim that training steers it to, and the controller that does the steering."""

import numpy as np

from flipsafe.algos.batch import Batch, Metrics, Problem
from flipsafe.state import Stateful

NOISE = 0.12  # the relative error at which the estimate stops averaging over batches
OPENING = 0.05  # the share of training whose highest risk the aim starts from


class RiskEstimate(Stateful):
    """Estimates the risk from each batch's charges per step, which are fresh even if no episode finished."""

    saved = ("length", "finished", "latest", "value", "slow", "variance", "batches", "exposure_rate")

    def __init__(self, problem: Problem) -> None:
        self.risk, self.horizon = problem.risk, problem.horizon
        self.length = 0.0  # of recent episodes
        self.finished = 0
        self.latest = self.value = self.slow = self.variance = 0.0
        self.batches = 0
        self.exposure_rate = 0.0  # per decision

    def update(self, batch: Batch) -> None:
        self._follow_length(batch)
        charges = batch.columns[self.risk.column].sum(0)
        if self.risk.exposure_column:
            exposure = max(float(batch.columns[self.risk.exposure_column].sum()), 1.0)
        else:
            exposure = batch.steps / self.length
        self.exposure_rate = exposure / batch.ended.size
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

    def metrics(self) -> Metrics:
        return {"risk/estimate": min(self.value, 1) if self.risk.probability else self.value}


class Controller(Stateful):
    """A PID controller on the relative gap between the risk and an aim (Stooke et al. 2020).

    The aim falls from the first risks to just under the limit, since a tight limit from the first step
    teaches a robot to stand still.
    """

    saved = ("estimate", "start", "aim", "integral", "last_error")

    def __init__(self, problem: Problem, margin: float, anneal: float) -> None:
        self.estimate = RiskEstimate(problem)
        self.goal, self.anneal = problem.risk.limit * (1 - margin), anneal
        self.start = self.aim = self.goal
        self.integral = self.last_error = 0.0

    def observe(self, batch: Batch, progress: float) -> None:
        self.estimate.update(batch)
        if progress < OPENING * (self.anneal > 0) and self.estimate.finished < 10_000:
            self.start = self.aim = max(self.start, self.estimate.value)
        if progress >= self.anneal or self.start == self.goal:
            self.aim = self.goal
        else:
            end = max(self.goal, self.start / 1000)
            self.aim = min(self.aim, self.start * (end / self.start) ** (progress / self.anneal))

    @property
    def scale(self) -> float:
        """The risk that counts as an error of 1. It follows the risk, so a limit of 0 needs no special case."""
        return (self.aim + max(self.estimate.slow, self.aim)) / 2 or 1.0

    def steer(self, gain: float, integral_gain: float, most: float, derivative_gain: float = 0.0) -> float:
        """The control signal, whose integral part stays within [0, most]."""
        error = (self.estimate.value - self.aim) / self.scale
        # Only the integral can take each batch's noise: it averages by itself.
        self.integral += integral_gain * (self.estimate.latest - self.aim) / self.scale
        self.integral = min(max(self.integral, 0.0), most)
        rise, self.last_error = max(error - self.last_error, 0.0), error
        return gain * error + self.integral + derivative_gain * rise

    def metrics(self) -> Metrics:
        return self.estimate.metrics() | {"risk/aim": self.aim}
