"""Sauté RL (Sootla et al. 2022), on PPO: the policy sees its budget, and earns nothing more once that is overdrawn."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from flipsafe.algos.common.batch import Batch
from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate
from flipsafe.algos.common.multipliers import Multiplier
from flipsafe.errors import FlipsafeError
from flipsafe.risk.budget import overdrawn
from flipsafe.risk.measures import Chance, Cost, Risk

if TYPE_CHECKING:
    from torch import Tensor


def saute_reward(reward: np.ndarray, cost: np.ndarray, spent: np.ndarray, budget: float, penalty: float) -> np.ndarray:
    """The reward while the cost so far, this step's included, is within the budget. After that, a negative one.

    That is `penalty` typical rewards under the worst, so that an overdraft never pays, whatever the rewards' units and
    sign. A step that costs pays twice that, since the mean cost counts what an episode does after its overdraft.
    """
    unit = penalty * (np.abs(reward).mean() or 1)
    return np.where(overdrawn(spent + cost, budget), min(reward.min(), 0) - unit * (1 + (cost > 0)), reward)


@dataclass
class Saute(ProximalConfig):
    name: str = field(init=False, default="saute")
    penalty: float = 1.0

    def budget(self, risk: Risk) -> float:
        """Under `risk=cost` every episode is to keep the limit, which is stricter than asked."""
        return risk.budget if isinstance(risk, Chance) else risk.limit

    def reward(self, batch: Batch, risk: Risk) -> np.ndarray:
        columns = batch.columns
        return saute_reward(columns["return"], columns["cost"], batch.spent[:-1], self.budget(risk), self.penalty)

    def multiplier(self) -> Multiplier:
        return Multiplier(0.0)

    def loss(self, batch: Minibatch) -> "Tensor":
        return -clipped_surrogate(batch.ratio, batch.advantage, self.clip)

    def check_risk(self, risk: Risk) -> None:
        if type(risk) not in (Cost, Chance) or risk.limits:
            raise FlipsafeError("algo=saute keeps one budget on an episode's total cost. Use risk=cost or risk=chance.")

    def check(self) -> None:
        super().check()
        self.require("penalty", 0)
