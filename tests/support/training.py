"""The bare training loop, for tests of the algorithms alone."""

from dataclasses import replace

import numpy as np

from flipsafe.algos.build import build_algorithm
from flipsafe.algos.common.batch import Problem
from flipsafe.conf.defaults import GENERAL
from flipsafe.runner.rollout import Rollout


def learn(env, config, risk, updates, decisions, shield=None, seed=0):
    """Returns the algorithm, and the rollout to go on playing with."""
    config = replace(config, **{key: x for key, x in GENERAL.items() if getattr(config, key, x) is None})
    problem = Problem(env.observation_space, env.action_space, risk, 1, env.horizon, env.safety_inputs)
    algorithm = build_algorithm(problem, config, np.random.default_rng(seed), shield)
    rollout = Rollout(env, [risk], np.random.default_rng(seed + 1))
    rollout.stagger()
    for update in range(updates):
        algorithm.update(rollout.collect(algorithm.policy(), decisions), update / updates)
    return algorithm, rollout
