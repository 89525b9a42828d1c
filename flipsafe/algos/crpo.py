"""Constraint-Rectified Policy Optimization (Xu et al. 2021): improve the reward, or else a risk that is too high."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from flipsafe.algos.common.config import ProximalConfig
from flipsafe.algos.common.constraint import Constraint
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate
from flipsafe.algos.common.multipliers import Multiplier

if TYPE_CHECKING:
    from torch import Tensor


class Switch(Multiplier):
    """All the weight on a risk while its gap is above the tolerance, and none otherwise."""

    def __init__(self, tolerance: float) -> None:
        super().__init__()
        self.tolerance = tolerance

    def update(self, constraint: Constraint, most: float) -> float:
        return most if constraint.gap > self.tolerance else 0.0


@dataclass
class CRPO(ProximalConfig):
    name: str = field(init=False, default="crpo")
    tolerance: float = 0.0  # by how much a risk may pass its aim, as a share of it

    def multiplier(self) -> Multiplier:
        return Switch(self.tolerance)

    def loss(self, batch: Minibatch) -> "Tensor":
        return -clipped_surrogate(batch.ratio, batch.advantage, self.clip)

    def check(self) -> None:
        super().check()
        self.require("tolerance", 0)
