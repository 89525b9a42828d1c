"""TRPO on the Lagrangian (Schulman et al. 2015; Ray et al. 2019)."""

from dataclasses import dataclass, field

from flipsafe.algos.common.config import TrustRegionConfig
from flipsafe.algos.common.multipliers import GrowingPID, Multiplier
from flipsafe.algos.common.steps import LocalModel, Proposal, cpo_step


@dataclass
class TRPOLag(TrustRegionConfig):
    name: str = field(init=False, default="trpo_lag")
    gain: float = 3.0
    integral_gain: float = 5.0

    def multiplier(self) -> Multiplier:
        return GrowingPID(self.gain, self.integral_gain)

    def step(self, model: LocalModel) -> Proposal:
        """With the risks priced in, no constraint is left, and CPO's step is TRPO's: sqrt(2d / q) H^-1 g."""
        return cpo_step(model)
