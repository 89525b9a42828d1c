"""PPO-Lagrangian (Ray et al. 2019), with a PID-controlled multiplier (Stooke et al. 2020)."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate

if TYPE_CHECKING:
    from torch import Tensor


@dataclass
class PPOLag(ProximalConfig):
    name: str = field(init=False, default="ppo_lag")

    def loss(self, batch: Minibatch) -> "Tensor":
        return -clipped_surrogate(batch.ratio, batch.advantage, self.clip)
