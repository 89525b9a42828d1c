"""Penalized Proximal Policy Optimization (Zhang et al. 2022): an exact penalty in place of a multiplier."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate
from flipsafe.algos.common.multipliers import Multiplier

if TYPE_CHECKING:
    from torch import Tensor


def overshoot(ratio: "Tensor", risk_advantage: "Tensor", gap: "Tensor", clip: float) -> "Tensor":
    """max(0, gap + the mean of max(r A, clip(r) A) - the mean of A): the cautious forecast of a risk over its aim.

    A minibatch's mean of A is noise that is many times the gap, so it is taken out.
    """
    return (gap - clipped_surrogate(ratio, -risk_advantage, clip) - risk_advantage.mean()).relu()


@dataclass
class P3O(ProximalConfig):
    name: str = field(init=False, default="p3o")
    kappa: float = 20.0  # the penalty's weight. It is exact only above the optimal multiplier

    def multiplier(self) -> Multiplier:
        return Multiplier(self.kappa)

    def loss(self, batch: Minibatch) -> "Tensor":
        loss = -clipped_surrogate(batch.ratio, batch.reward_advantage, self.clip)
        for kappa, advantage, gap in zip(batch.multipliers, batch.risk_advantages.T, batch.gaps, strict=True):
            loss = loss + kappa * overshoot(batch.ratio, advantage, gap, self.clip)
        return loss

    def check(self) -> None:
        super().check()
        self.require("kappa", 0, 50)
