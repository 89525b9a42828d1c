"""The bare training loop, for tests of the algorithms alone."""

from dataclasses import replace

import numpy as np

from flipsafe.algos import Problem
from flipsafe.algos.common.precision import small_products
from flipsafe.barrier.config import BarrierConfig
from flipsafe.conf.defaults import preset, settle
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs.catalog import Task
from flipsafe.models.config import MLP
from flipsafe.risk.measures import Cost
from flipsafe.runner.learner import build_algorithm, build_rollout


def learn(env, config, risk, updates, decisions, shield=None, seed=0, model=None):
    """Returns the algorithm, and the rollout to go on playing with."""
    config = replace(
        config,
        **{key: x for key, x in (preset("user")["algo"] | {"margin": 0.0}).items() if getattr(config, key, x) is None},
    )
    if isinstance(shield, BarrierConfig) and shield.caution is None:
        shield = replace(shield, **preset("user")["shield"])
    problem = Problem(
        env.observation_space, env.action_space, risk, 1, env.horizon, env.safety_inputs, model=model or MLP()
    )
    algorithm = build_algorithm(problem, config, np.random.default_rng(seed), shield)
    rollout = build_rollout(env, risk, algorithm, np.random.default_rng(seed + 1))
    rollout.stagger()
    with small_products():
        for update in range(updates):
            algorithm.update(rollout.collect(algorithm.policy(), decisions), update / updates)
    return algorithm, rollout


def solve(task, algo, steps, seed=0, watch=lambda algorithm, metrics: None):
    """Train on one of `known_optima`'s tasks with the defaults that a user's environment gets."""
    config = settle(TrainConfig(algo=algo, risk=Cost(task.limit), steps=steps), Task("known", "gym"))
    env_seed, learner_seed, rollout_seed = np.random.SeedSequence(seed).spawn(3)
    env = task.simulation(config.env.num_envs, env_seed)
    problem = Problem(env.observation_space, env.action_space, config.risk, 1, env.horizon)
    with small_products():
        algorithm = build_algorithm(problem, config.algo, np.random.default_rng(learner_seed), config.shield)
        rollout = build_rollout(env, config.risk, algorithm, np.random.default_rng(rollout_seed))
        rollout.stagger()
        for done in range(0, config.steps, config.rollout * env.num_envs):
            watch(algorithm, algorithm.update(rollout.collect(algorithm.policy(), config.rollout), done / steps))
    return algorithm
