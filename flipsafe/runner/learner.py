"""Puts a run's learner together: its algorithm, its set of actions, a shield around them, and its rollout."""

from dataclasses import replace

import numpy as np
import torch
from gymnasium import spaces

from flipsafe.algos import AlgoConfig, Algorithm, Fixed, Problem, SACLag
from flipsafe.barrier.config import BarrierConfig, ShieldConfig
from flipsafe.barrier.continuous import ContinuousCritic
from flipsafe.barrier.counted import CountedCritic
from flipsafe.barrier.critic import BarrierCritic
from flipsafe.barrier.finite import FiniteCritic
from flipsafe.barrier.restarts import Restarts
from flipsafe.barrier.training import KeptShield, Shielding
from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError
from flipsafe.policies.barriers import Barrier, action_grid
from flipsafe.policies.base import Policy
from flipsafe.policies.neural import NeuralPolicy
from flipsafe.policies.shielded import Shielded
from flipsafe.risk.measures import Risk
from flipsafe.runner.gpu_rollout import GpuRollout
from flipsafe.runner.rollout import Rollout
from flipsafe.runner.shield_choice import new_actions, saved_actions, saved_shield
from flipsafe.state import Arrays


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

    kept = None if saved is None else saved_shield(saved, shield, problem.risk)
    actions = new_actions(shield, config, space, bare) if kept is None else saved_actions(kept, shield, config, bare)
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
    elif isinstance(problem.observation_space, spaces.Discrete) and shield.backup != "soft":
        critic = CountedCritic(problem, shield, actions, barrier_rng)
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


def _check_device(device: str) -> None:
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise FlipsafeError(f"device={device} is not available: torch sees {torch.cuda.device_count()} GPUs.")
