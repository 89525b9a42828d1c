"""Soft Actor-Critic on the Lagrangian (Haarnoja et al. 2018; Ha et al. 2020)."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from flipsafe.algos.common.batch import Algorithm, Problem
from flipsafe.algos.common.config import AUTO, AlgoConfig, Auto
from flipsafe.algos.common.multipliers import GrowingPID, Multiplier
from flipsafe.errors import FlipsafeError
from flipsafe.models.config import check_hidden
from flipsafe.risk.measures import Risk, budget_of

if TYPE_CHECKING:
    from torch import Tensor


def cautious(twins: "Tensor") -> "Tensor":
    """(2, ..., 1 + m) values of twin critics to (..., 1 + m): the lower for reward, and the mean for each risk."""
    values = twins.mean(0)
    values[..., 0] = twins[0, ..., 0].minimum(twins[1, ..., 0])
    return values


def soft_target(signals: "Tensor", carry: "Tensor", values: "Tensor", entropy: "Tensor", alpha: float) -> "Tensor":
    """signals + carry * (the next values, with alpha * entropy added to reward's).

    `entropy` is (B,), and the rest are (B, 1 + m).
    """
    soft = values.clone()
    soft[:, 0] += alpha * entropy
    return signals + carry * soft


def actor_loss(values: "Tensor", entropy: "Tensor", multipliers: "Tensor", alpha: float) -> "Tensor":
    """The mean of -(Q_reward - sum_i multiplier_i Q_i) / (1 + sum_i multiplier_i) - alpha * entropy."""
    lagrangian = (values[:, 0] - (values[:, 1:] * multipliers).sum(1)) / (1 + multipliers.sum())
    return -(lagrangian + alpha * entropy).mean()


@dataclass
class SACLag(AlgoConfig):
    name: str = field(init=False, default="sac_lag")
    hidden: list[int] = field(default_factory=lambda: [96, 96])
    discount: float = 0.99  # per simulator step
    cost_discount: float = 0.985
    lr: float = 1e-3
    minibatch: int = 256
    updates: float = 0.0625  # gradient steps for each decision collected
    lookahead: int = 3  # decisions whose rewards a target sums
    memory: int = 200_000  # transitions
    target_rate: float = 0.02
    grid: Auto[int] = AUTO  # choose among this many values of each continuous action; 0: a squashed Gaussian
    wariness: float = 0.05
    margin: Auto[float] = AUTO
    gain: float = 0.5
    integral_gain: float = 5.0

    def multiplier(self) -> Multiplier:
        return GrowingPID(self.gain, self.integral_gain)

    def build(self, problem: Problem, rng: np.random.Generator) -> Algorithm:
        from flipsafe.algos.common.off_policy import SoftActorCritic

        return SoftActorCritic(problem, self, rng)

    def check_risk(self, risk: Risk) -> None:
        if risk.ratio or (risk.timed and budget_of(risk) is None):
            raise FlipsafeError(
                f"algo=sac_lag replays single steps, and {risk.title} depends on their history. "
                "Use risk=cost or risk=chance, or an on-policy algorithm."
            )

    def check(self) -> None:
        check_hidden("algo.hidden", self.hidden)
        self.require("discount cost_discount margin", 0, 1)
        self.require("target_rate", 0, 1, above=True)
        self.require("lr minibatch lookahead memory", 0, above=True)
        self.require("updates", 0, 100, above=True)
        self.require("gain integral_gain wariness", 0)
        if self.grid:
            self.require("grid", 2, 256)
