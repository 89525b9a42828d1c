"""Almost-sure constraints on finite MDPs (Castellano et al., arXiv 2105.08748 and 2112.05198)."""

from flipsafe.tabular.bounds import barrier_samples, kernel_samples, smallest_probability
from flipsafe.tabular.envs import TabularEnv, from_gym
from flipsafe.tabular.examples import aisle, chain, grid
from flipsafe.tabular.expectation import expectation_lp
from flipsafe.tabular.learning import (
    assured_q_episodic,
    assured_q_generative,
    barrier_update,
    learn_barrier,
    q_learning,
)
from flipsafe.tabular.mdp import MDP, augment
from flipsafe.tabular.models import Simulator, build_kernel
from flipsafe.tabular.planning import solve
from flipsafe.tabular.policy import TablePolicy, simulate
from flipsafe.tabular.safety import budget_iteration, lag, minimal_budget, steps_to_damage, unsafe_pairs

__all__ = [
    "MDP",
    "Simulator",
    "TablePolicy",
    "TabularEnv",
    "aisle",
    "assured_q_episodic",
    "assured_q_generative",
    "augment",
    "barrier_samples",
    "barrier_update",
    "budget_iteration",
    "build_kernel",
    "chain",
    "expectation_lp",
    "from_gym",
    "grid",
    "kernel_samples",
    "lag",
    "learn_barrier",
    "minimal_budget",
    "q_learning",
    "simulate",
    "smallest_probability",
    "solve",
    "steps_to_damage",
    "unsafe_pairs",
]
