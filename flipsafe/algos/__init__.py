"""The algorithms, a file for each, and the parts from which to write another. Importing them needs no torch."""

from flipsafe.algos.assured import Assured
from flipsafe.algos.common.batch import Algorithm, Batch, Problem
from flipsafe.algos.common.config import AlgoConfig, ProximalConfig, TrustRegionConfig
from flipsafe.algos.common.constraint import Constraint
from flipsafe.algos.common.losses import Minibatch, clipped_surrogate
from flipsafe.algos.common.multipliers import PID, Multiplier
from flipsafe.algos.common.steps import LocalModel, Proposal
from flipsafe.algos.cpo import CPO
from flipsafe.algos.crpo import CRPO
from flipsafe.algos.cup import CUP
from flipsafe.algos.fixed import Fixed
from flipsafe.algos.focops import FOCOPS
from flipsafe.algos.p3o import P3O
from flipsafe.algos.pcpo import PCPO
from flipsafe.algos.ppo import PPO
from flipsafe.algos.ppo_lag import PPOLag
from flipsafe.algos.sac_lag import SACLag
from flipsafe.algos.saute import Saute
from flipsafe.algos.trpo_lag import TRPOLag

__all__ = [
    "ALGORITHMS", "CPO", "CRPO", "CUP", "FOCOPS", "P3O", "PCPO", "PID", "PPO", "AlgoConfig", "Algorithm", "Assured",
    "Batch", "Constraint", "Fixed", "LocalModel", "Minibatch", "Multiplier", "PPOLag", "Problem", "Proposal",
    "ProximalConfig", "SACLag", "Saute", "TRPOLag", "TrustRegionConfig", "clipped_surrogate",
]  # fmt: skip

ALGORITHMS: dict[str, type[AlgoConfig]] = {
    kind.name: kind for kind in (PPOLag, CPO, PCPO, PPO, TRPOLag, FOCOPS, CUP, P3O, CRPO, Saute, SACLag, Assured, Fixed)
}
