"""Puts a run's learner together: its algorithm, its set of actions, a shield around them, and its rollout."""

import math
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
from flipsafe.barrier.targets import ROUNDING
from flipsafe.barrier.training import KeptShield, Shielding
from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError
from flipsafe.policies.barriers import Barrier, action_grid
from flipsafe.policies.base import Policy
from flipsafe.policies.mixture import Mixture
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Risk, budget_of
from flipsafe.runner.gpu_rollout import GpuRollout
from flipsafe.runner.rollout import Rollout
from flipsafe.state import Arrays

GRID, MOST_GRID_ACTIONS = 3, 2  # a shield's default grid, and the most continuous actions that one covers well


def build_algorithm(
    problem: Problem,
    config: AlgoConfig,
    rng: np.random.Generator,
    shield: ShieldConfig | None = None,
    init: Policy | None = None,
    saved: Policy | None = None,
    memory: Arrays | None = None,
) -> Algorithm:
    """`init` is a saved policy to start from. It keeps its kind of action, and its shield unless `shield` is set.

    `saved` is the policy that `shield.init` names, and `memory` what its barrier has learnt from.
    """
    _check_device(problem.device)
    bare = init.policy if isinstance(init, Shielded) else init
    if bare is not None and not isinstance(bare, NeuralPolicy):
        raise FlipsafeError("init is a mixture. Name one of its members instead.")
    space, wariness, (own_rng, barrier_rng) = problem.action_space, getattr(config, "wariness", 0.0), rng.spawn(2)
    if not isinstance(shield, BarrierConfig):
        grid = getattr(config, "grid", 0) if isinstance(space, spaces.Box) else 0
        actions = action_grid(space, grid) if bare is None and (grid or isinstance(space, spaces.Discrete)) else None
        algorithm = config.build(_acting(problem, bare, actions), own_rng)
        return KeptShield(algorithm, wariness, init) if isinstance(init, Shielded) else algorithm

    kept = None if saved is None else _saved_shield(saved, shield, problem.risk)
    actions = _new_actions(shield, config, space, bare) if kept is None else _saved_actions(kept, shield, config, bare)
    problem = _acting(problem, bare, actions)
    algorithm = config.build(problem, own_rng)
    if actions is not None and isinstance(config, SACLag):
        raise FlipsafeError(
            "algo=sac_lag cannot train under a shield of finite actions. Fit one after, with algo=fixed."
        )
    if actions is not None and problem.action_set is None and not isinstance(config, Fixed):
        cause, remedy = ("With shield.grid", "shield.grid") if kept is None else ("Under the saved barrier", "init")
        raise FlipsafeError(
            f"{cause} a policy learns over a finite set of actions, but the init policy draws its own. "
            f"Leave {remedy} out, or use algo=fixed."
        )
    if kept is not None and not shield.learns:
        return KeptShield(algorithm, wariness, kept)

    critic: BarrierCritic
    if actions is None:
        critic = ContinuousCritic(problem, shield, barrier_rng)
    else:
        critic = FiniteCritic(problem, shield, actions, barrier_rng)
    if kept is None:
        return Shielding(algorithm, wariness, critic)
    critic.adopt(kept.barrier, memory or {})
    return Shielding(algorithm, wariness, critic, kept.threshold)


def build_rollout(
    env: VecEnv, risk: Risk, algorithm: Algorithm, rng: np.random.Generator, device: str = "cpu"
) -> Rollout:
    """With the restarts and the margin of a barrier that learns, as far as the task can give them."""
    rollout = Rollout(env, [risk], rng) if device == "cpu" else GpuRollout(env, [risk], rng, device)
    if isinstance(algorithm, Shielding):
        config = algorithm.critic.config
        rollout.restarts = Restarts.of(env, config.restarts, rng.spawn(1)[0])
        if config.margin:
            env.track_clearance()
    return rollout


def describe_shield(algorithm: Algorithm, rollout: Rollout) -> str:
    """One line on the shield that a learner trains under. Empty if there is none."""
    if not isinstance(policy := algorithm.policy(), Shielded):
        return ""
    kind = "continuous actions, with a recovery actor"
    if isinstance(policy.barrier, Barrier):
        grid = "a grid of " if isinstance(policy.action_space, spaces.Box) else ""
        kind = f"{grid}{len(policy.barrier.action_set)} actions"
    if not isinstance(algorithm, Shielding):
        return f"Shield: {kind}. Its barrier is frozen, at a threshold of {policy.threshold:g}, and needs no restarts."
    config, env = algorithm.critic.config, rollout.env
    if rollout.restarts:
        restarts = f"in {env.num_envs - rollout.restarts.true_starts} of {env.num_envs} envs"
    elif config.restarts * env.num_envs < 1:
        restarts = "off" + " (too few envs)" * bool(config.restarts)
    else:
        restarts = "not available (the task has no restart_state)"
    margin = f"{config.margin:g}" if config.margin else "off"
    if config.margin and not env.track_clearance():
        margin = "not available (the task gives no clearance)"
    forgetful = config.init and not algorithm.critic.memory.seen
    warning = " The saved barrier came without its replay memory, so it may forget damage." if forgetful else ""
    return f"Shield: {kind}. Restarts: {restarts}. Margin: {margin}.{warning}"


def _acting(problem: Problem, init: NeuralPolicy | None, actions: np.ndarray | None) -> Problem:
    return replace(problem, init=init, action_set=actions if init is None else init.action_set)


def _saved_shield(saved: Policy, shield: BarrierConfig, risk: Risk) -> Shielded:
    """At the threshold to train under."""
    if isinstance(saved, Mixture):
        raise FlipsafeError("shield.init is a mixture. Name one of its members instead, such as a flip's levels/00.")
    if not isinstance(saved, Shielded):
        raise FlipsafeError("The policy in shield.init has no barrier. Name a run that had shield=barrier.")
    barrier, budget = saved.barrier, budget_of(risk) or 0
    if math.floor(budget / barrier.unit + ROUNDING) != barrier.budget:
        raise FlipsafeError(
            f"The saved barrier keeps a budget of {barrier.budget * barrier.unit:g}, and this run's is {budget:g}. "
            "Give both the same risk.budget."
        )
    return replace(saved, threshold=min(saved.threshold, shield.threshold))


def _saved_actions(
    saved: Shielded, shield: BarrierConfig, config: AlgoConfig, init: NeuralPolicy | None
) -> np.ndarray | None:
    """Those that a saved barrier rates, or None if it rates any. The rest of the config must agree."""
    actions = saved.barrier.action_set if isinstance(saved.barrier, Barrier) else None
    rates = f"The saved barrier rates {'continuous' if actions is None else len(actions)} actions"
    if actions is None and isinstance(config, Assured):
        raise FlipsafeError(f"{rates}, and algo=assured needs a finite set.")
    if init is not None and init.action_set is not None and not np.array_equal(init.action_set, actions):  # type: ignore[arg-type]
        raise FlipsafeError(f"{rates}, and the init policy chooses among {len(init.action_set)} others.")
    if shield.grid is not None and not np.array_equal(_new_actions(shield, config, saved.action_space, None), actions):  # type: ignore[arg-type]
        raise FlipsafeError(f"{rates}, which shield.grid={shield.grid} does not give. Leave it out.")
    return actions


def _new_actions(
    shield: BarrierConfig, config: AlgoConfig, space: spaces.Space, init: NeuralPolicy | None
) -> np.ndarray | None:
    """Those that a new barrier is to rate, or None if it takes the action as an input."""
    if init is not None and init.action_set is not None:
        return init.action_set
    return action_grid(space, grid) if (grid := _shield_grid(shield, config, space, init)) else None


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
