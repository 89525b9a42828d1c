"""Puts a run's learner together: its algorithm, its set of actions, a shield around them, and its rollout."""

from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces

from flipsafe.algos import AlgoConfig, Algorithm, Assured, Fixed, Problem, SACLag
from flipsafe.barrier.config import BarrierConfig, ShieldConfig
from flipsafe.barrier.continuous import ContinuousCritic
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.barrier.finite import FiniteCritic
from flipsafe.barrier.restarts import Restarts
from flipsafe.barrier.training import KeptShield, Shielding
from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError
from flipsafe.policies.barriers import action_grid
from flipsafe.policies.base import Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Risk
from flipsafe.runner.rollout import Rollout

GRID, MOST_GRID_ACTIONS = 3, 2  # a shield's default grid, and the most continuous actions that one covers well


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
    space = problem.action_space
    if isinstance(shield, BarrierConfig):
        grid = _shield_grid(shield, config, space, bare)
    else:
        grid = getattr(config, "grid", 0) if isinstance(space, spaces.Box) else 0
    if bare is not None:
        problem = replace(problem, init=bare, action_set=bare.action_set)
    elif isinstance(space, spaces.Discrete) or grid:
        problem = replace(problem, action_set=action_grid(space, grid))
    own_rng, barrier_rng = rng.spawn(2)
    algorithm, wariness = config.build(problem, own_rng), getattr(config, "wariness", 0.0)
    if not isinstance(shield, BarrierConfig):
        return KeptShield(algorithm, wariness, init) if isinstance(init, Shielded) else algorithm

    critic: BarrierCritic
    if problem.action_set is None and not grid:
        critic = ContinuousCritic(problem, shield, barrier_rng)
    elif isinstance(config, SACLag):
        raise FlipsafeError(
            "algo=sac_lag cannot train under a shield of finite actions. Fit one after, with algo=fixed."
        )
    elif problem.action_set is None and not isinstance(config, Fixed):
        raise FlipsafeError(
            "With shield.grid a policy learns over a finite set of actions, but the init policy draws its own. "
            "Leave shield.grid out, or use algo=fixed."
        )
    else:
        action_set = action_grid(space, grid) if problem.action_set is None else problem.action_set
        critic = FiniteCritic(problem, shield, action_set, barrier_rng)
    return Shielding(algorithm, wariness, critic)


def build_rollout(env: VecEnv, risk: Risk, algorithm: Algorithm, rng: np.random.Generator) -> Rollout:
    """With the restarts and the margin of a barrier that learns, as far as the task can give them."""
    rollout = Rollout(env, [risk], rng)
    if isinstance(algorithm, Shielding):
        config = algorithm.critic.config
        rollout.restarts = Restarts.of(env, config.restarts, rng.spawn(1)[0])
        if config.margin:
            env.track_clearance()
    return rollout


def _shield_grid(shield: BarrierConfig, config: AlgoConfig, space: spaces.Space, init: NeuralPolicy | None) -> int:
    """0 for a barrier that takes the action as an input."""
    if not isinstance(space, spaces.Box) or isinstance(config, Assured):
        return shield.grid or GRID
    if shield.grid is not None:
        return shield.grid
    keeps_gaussian = isinstance(config, SACLag) or (init is not None and not isinstance(config, Fixed))
    return 0 if keeps_gaussian or spaces.flatdim(space) > MOST_GRID_ACTIONS else GRID


def _check_device(device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise FlipsafeError(f"device={device} is not available: torch sees {torch.cuda.device_count()} GPUs.")
