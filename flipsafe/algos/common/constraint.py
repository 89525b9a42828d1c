"""The present risk, the aim that training steers it to, and the controller that does the steering."""

import numpy as np

from flipsafe.algos.common.batch import Batch, Metrics, Problem
from flipsafe.state import Stateful

NOISE = 0.12  # the relative error at which the estimate stops averaging over batches
NUDGE, NUDGE_AIM = 0.2, 0.15
LONGEST_STEP = 0.01  # of the integral, as a share of training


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
    """A PID controller on the relative gap between the risk and an aim just under the limit (Stooke et al. 2020).

    The gap stays near 2 at the most, however tight the limit. So the first updates still follow the reward, and a
    robot does not learn to stand still.
    """

    saved = ("estimate", "integral", "last_error", "progress")

    def __init__(self, problem: Problem, margin: float) -> None:
        self.estimate = RiskEstimate(problem)
        self.aim = problem.risk.limit * (1 - margin)
        self.integral = self.last_error = self.progress = self.elapsed = 0.0

    def observe(self, batch: Batch, progress: float) -> None:
        self.estimate.update(batch)
        # Progress falls back when a finished run is given more steps.
        self.elapsed, self.progress = min(max(progress - self.progress, 0), LONGEST_STEP), progress

    @property
    def scale(self) -> float:
        """The risk that counts as a gap of 1. It follows the risk, so a limit of 0 needs no special case."""
        return (self.aim + max(self.estimate.slow, self.aim)) / 2 or 1.0

    def steer(self, gain: float, integral_gain: float, most: float, derivative_gain: float = 0.0) -> float:
        """The control signal, whose integral part stays within [0, most]."""
        error = (self.estimate.value - self.aim) / self.scale
        # Only the integral can take each batch's noise: it averages by itself.
        self.integral += integral_gain * self.elapsed * (self.estimate.latest - self.aim) / self.scale
        self.integral = min(max(self.integral, 0.0), most)
        rise, self.last_error = max(error - self.last_error, 0.0), error
        return gain * error + self.integral + derivative_gain * rise

    def nudge(self) -> float:
        """The signal under a shield, within about [-0.4, 0.4].

        There the threshold keeps the limit. The policy only has to leave the barrier some room, so it aims
        well under the limit, but weakly and without an integral.
        """
        aim = NUDGE_AIM * self.aim
        return 2 * NUDGE * (self.estimate.value - aim) / (self.estimate.value + aim or 1.0)

    def metrics(self) -> Metrics:
        return self.estimate.metrics() | {"risk/aim": self.aim}
