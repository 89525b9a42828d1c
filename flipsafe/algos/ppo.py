"""Proximal Policy Optimization (Schulman et al. 2017). It measures the risk, and ignores it."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate
from flipsafe.algos.common.multipliers import Multiplier

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class PPO(ProximalConfig):
    name: str = field(init=False, default="ppo")
    keep_best: bool = field(default=False, kw_only=True)  # that choice would heed the limit

    def multiplier(self) -> Multiplier:
        return Multiplier(0.0)

    def loss(self, batch: Minibatch) -> "Tensor":
        return -clipped_surrogate(batch.ratio, batch.advantage, self.clip)
