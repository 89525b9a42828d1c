"""From settings to an algorithm."""

from dataclasses import replace
from functools import partial

import numpy as np
import torch
from gymnasium import spaces

from flipsafe.algos.assured import AssuredQ
from flipsafe.algos.common.batch import Algorithm, Problem
from flipsafe.algos.common.steps import cpo_step, pcpo_step
from flipsafe.algos.common.trust_region import TrustRegionUpdate
from flipsafe.algos.fixed import FixedPolicy
from flipsafe.algos.ppo_lag import PPOLagrangian
from flipsafe.algos.settings import CPO, PCPO, AlgoConfig, Assured, Fixed, PPOLag
from flipsafe.barrier.config import BarrierConfig, ShieldConfig
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.barrier.training import Shielding
from flipsafe.errors import FlipsafeError
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import action_grid


def build_algorithm(
    problem: Problem,
    config: AlgoConfig,
    rng: np.random.Generator,
    shield: ShieldConfig | None = None,
    init: NeuralPolicy | None = None,
) -> Algorithm:
    """`init` is a saved policy to start from. It keeps its kind of action, finite or continuous."""
    _check_device(problem.device)
    grid = shield.grid if isinstance(shield, BarrierConfig) else 0
    if init is not None:
        problem = replace(problem, action_set=init.action_set)
    elif grid or isinstance(problem.action_space, spaces.Discrete):
        problem = replace(problem, action_set=action_grid(problem.action_space, grid))
    own_rng, barrier_rng = rng.spawn(2)
    algorithm = _bare(problem, config, own_rng, init)
    if not isinstance(shield, BarrierConfig):
        return algorithm
    if problem.action_set is None and not isinstance(config, Fixed):
        raise FlipsafeError(
            "Under a shield a policy learns over a finite set of actions, but the init policy's are continuous. "
            "Use algo=fixed to fit a shield to it."
        )
    action_set = action_grid(problem.action_space, grid) if problem.action_set is None else problem.action_set
    return Shielding(algorithm, BarrierCritic(problem, shield, action_set, barrier_rng))


def _bare(problem: Problem, config: AlgoConfig, rng: np.random.Generator, init: NeuralPolicy | None) -> Algorithm:
    algorithm: AssuredQ | PPOLagrangian | TrustRegionUpdate
    match config:
        case Fixed() if init is not None:
            return FixedPolicy(problem, init)
        case Assured():
            algorithm = AssuredQ(problem, config, rng)
        case PPOLag():
            algorithm = PPOLagrangian(problem, config, rng)
        case CPO():
            algorithm = TrustRegionUpdate(problem, config, rng, cpo_step)
        case PCPO():
            algorithm = TrustRegionUpdate(problem, config, rng, partial(pcpo_step, projection=config.projection))
        case _:
            raise TypeError(f"{config} is not an algorithm's settings")
    if init is not None:
        algorithm.actor.adopt(init)
    return algorithm


def _check_device(device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise FlipsafeError(f"device={device} is not available: torch sees {torch.cuda.device_count()} GPUs.")
