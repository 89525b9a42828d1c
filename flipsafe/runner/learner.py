"""Puts a run's learner together: its algorithm, its set of actions, and a shield around them."""

from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces

from flipsafe.algos import AlgoConfig, Algorithm, Fixed, Problem, SACLag
from flipsafe.barrier.config import BarrierConfig, ShieldConfig
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.barrier.training import KeptShield, Shielding, under_shield
from flipsafe.errors import FlipsafeError
from flipsafe.policies.base import Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded, action_grid


def build_algorithm(
    problem: Problem,
    config: AlgoConfig,
    rng: np.random.Generator,
    shield: ShieldConfig | None = None,
    init: Policy | None = None,
) -> Algorithm:
    """`init` is a saved policy to start from. It keeps its kind of action, and its shield unless `shield` is set."""
    _check_device(problem.device)
    bare = init.policy if isinstance(init, Shielded) else init
    if bare is not None and not isinstance(bare, NeuralPolicy):
        raise FlipsafeError("init is a mixture. Name one of its members instead.")
    learns_barrier = isinstance(shield, BarrierConfig)
    grid = shield.grid if isinstance(shield, BarrierConfig) else getattr(config, "grid", 0)
    if bare is not None:
        problem = replace(problem, init=bare, action_set=bare.action_set)
    elif grid or isinstance(problem.action_space, spaces.Discrete):
        problem = replace(problem, action_set=action_grid(problem.action_space, grid))
    own_rng, barrier_rng = rng.spawn(2)
    if not learns_barrier and not isinstance(init, Shielded):
        return config.build(problem, own_rng)

    if isinstance(config, SACLag):
        raise FlipsafeError("algo=sac_lag cannot train under a shield. Fit one afterwards, with algo=fixed.")
    if problem.action_set is None and not isinstance(config, Fixed):
        raise FlipsafeError(
            "Under a shield a policy learns over a finite set of actions, but the init policy's are continuous. "
            "Use algo=fixed to fit a shield to it."
        )
    algorithm = config.build(under_shield(problem), own_rng)
    if not isinstance(shield, BarrierConfig):
        assert isinstance(init, Shielded)
        return KeptShield(algorithm, init)
    action_set = action_grid(problem.action_space, grid) if problem.action_set is None else problem.action_set
    return Shielding(algorithm, BarrierCritic(problem, shield, action_set, barrier_rng))


def _check_device(device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise FlipsafeError(f"device={device} is not available: torch sees {torch.cuda.device_count()} GPUs.")
