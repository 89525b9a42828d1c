"""The bare training loop, for tests of the algorithms alone."""

from dataclasses import replace

import numpy as np

from flipsafe.algos import Problem
from flipsafe.conf.defaults import preset
from flipsafe.models.config import MLP
from flipsafe.runner.learner import build_algorithm
from flipsafe.runner.rollout import Rollout


def learn(env, config, risk, updates, decisions, shield=None, seed=0, model=None):
    """Returns the algorithm, and the rollout to go on playing with."""
    config = replace(
        config,
        **{key: x for key, x in (preset("user")["algo"] | {"margin": 0.0}).items() if getattr(config, key, x) is None},
    )
    problem = Problem(
        env.observation_space, env.action_space, risk, 1, env.horizon, env.safety_inputs, model=model or MLP()
    )
    algorithm = build_algorithm(problem, config, np.random.default_rng(seed), shield)
    rollout = Rollout(env, [risk], np.random.default_rng(seed + 1))
    rollout.stagger()
    for update in range(updates):
        algorithm.update(rollout.collect(algorithm.policy(), decisions), update / updates)
    return algorithm, rollout
