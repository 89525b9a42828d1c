"""Constrained Policy Optimization (Achiam et al. 2017)."""

from dataclasses import dataclass, field

from flipsafe.algos.common.config import TrustRegionConfig
from flipsafe.algos.common.steps import LocalModel, Proposal, cpo_step


@dataclass
class CPO(TrustRegionConfig):
    name: str = field(init=False, default="cpo")

    def step(self, model: LocalModel) -> Proposal:
        return cpo_step(model)
