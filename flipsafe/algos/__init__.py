"""The algorithms, a file for each, and the parts from which to write another. Importing them needs no torch."""

from flipsafe.algos.assured import Assured
from flipsafe.algos.common.batch import Algorithm, Batch, Problem
from flipsafe.algos.common.config import AlgoConfig, ProximalConfig, TrustRegionConfig
from flipsafe.algos.common.constraint import Constraint
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate
from flipsafe.algos.common.multipliers import PID, Multiplier
from flipsafe.algos.common.steps import LocalModel, Proposal
from flipsafe.algos.cpo import CPO
from flipsafe.algos.fixed import Fixed
from flipsafe.algos.pcpo import PCPO
from flipsafe.algos.ppo_lag import PPOLag

__all__ = [
    "ALGORITHMS", "CPO", "PCPO", "PID", "AlgoConfig", "Algorithm", "Assured", "Batch", "Constraint", "Fixed",
    "LocalModel", "Minibatch", "Multiplier", "PPOLag", "Problem", "Proposal", "ProximalConfig", "TrustRegionConfig",
    "clipped_surrogate",
]  # fmt: skip

ALGORITHMS: dict[str, type[AlgoConfig]] = {kind.name: kind for kind in (PPOLag, CPO, PCPO, Assured, Fixed)}
