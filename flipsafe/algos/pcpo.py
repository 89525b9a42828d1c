"""Projection-based Constrained Policy Optimization (Yang et al. 2020)."""

from dataclasses import dataclass, field

from flipsafe.algos.common.config import TrustRegionConfig
from flipsafe.algos.common.steps import LocalModel, Proposal, pcpo_step
from flipsafe.errors import unknown

PROJECTIONS = ("kl", "l2")


@dataclass
class PCPO(TrustRegionConfig):
    name: str = field(init=False, default="pcpo")
    projection: str = "kl"

    full_gap = 6.0  # the reward's step is always taken, so only a far longer projection outweighs it

    def step(self, model: LocalModel) -> Proposal:
        return pcpo_step(model, self.projection)

    def check(self) -> None:
        super().check()
        if self.projection not in PROJECTIONS:
            raise unknown("algo.projection", self.projection, PROJECTIONS)
