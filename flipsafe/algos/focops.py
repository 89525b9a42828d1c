"""First Order Constrained Optimization in Policy Space (Zhang et al. 2020)."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.losses import Minibatch

if TYPE_CHECKING:
    from torch import Tensor


def focops_loss(ratio: "Tensor", advantage: "Tensor", kl: "Tensor", temperature: float, radius: float) -> "Tensor":
    """The mean of (temperature * KL - r A) over the states whose KL(new || old) is within the radius. All are (B,).

    It is least at the policy proportional to old * exp(A / temperature).
    """
    return ((temperature * kl - ratio * advantage) * (kl.detach() <= radius)).mean()


@dataclass
class FOCOPS(ProximalConfig):
    name: str = field(init=False, default="focops")
    temperature: float = 1.5
    radius: float = 0.02  # of the KL, for each dimension of the action

    def loss(self, batch: Minibatch) -> "Tensor":
        radius = self.radius * batch.distribution.dimensions
        return focops_loss(batch.ratio, batch.advantage, batch.kl(), self.temperature, radius)

    def check(self) -> None:
        super().check()
        self.require("temperature radius", 0, above=True)
