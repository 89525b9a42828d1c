"""Constrained Update Projection (Yang et al. 2022): a PPO step on the reward, then a projection towards safety."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate

if TYPE_CHECKING:
    from torch import Tensor


def projection_loss(ratio: "Tensor", risk_advantages: "Tensor", multipliers: "Tensor", kl: "Tensor") -> "Tensor":
    """The mean of KL(improved || new) + r sum_i multiplier_i A_i. The advantages are (B, m), the multipliers (m,)."""
    return (kl + ratio * (risk_advantages * multipliers).sum(1)).mean()


@dataclass
class CUP(ProximalConfig):
    name: str = field(init=False, default="cup")

    def phases(self) -> list[Callable[[Minibatch], "Tensor"]]:
        return [self.loss, self.project]

    def loss(self, batch: Minibatch) -> "Tensor":
        return -clipped_surrogate(batch.ratio, batch.reward_advantage, self.clip) / _size(batch)

    def project(self, batch: Minibatch) -> "Tensor":
        kl = batch.distribution.kl(batch.anchor, batch.parameters)
        return projection_loss(batch.ratio, batch.risk_advantages, batch.multipliers, kl) / _size(batch)


def _size(batch: Minibatch) -> "Tensor":
    """Divides both losses. Else a large multiplier would only make the projection's gradient hit the clipping."""
    return 1 + batch.multipliers.sum()
