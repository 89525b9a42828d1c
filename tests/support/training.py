"""The bare training loop, for tests of the algorithms alone."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np

import flipsafe
from flipsafe.algos import Problem
from flipsafe.algos.common.precision import small_products
from flipsafe.barrier.config import BarrierConfig
from flipsafe.conf.defaults import preset, settle
from flipsafe.conf.schema import TrainConfig
from flipsafe.envs import catalog
from flipsafe.models.config import MLP
from flipsafe.runner.learner import build_algorithm, build_rollout
from flipsafe.runner.run import fit
from flipsafe.storage.run_files import finish_marker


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


def solve(task, algo, steps, seed=0, shield=None):
    """A whole run on a task of `known_optima` or `known_barriers`, with a user's defaults: its policy and warning."""
    with (
        TemporaryDirectory() as out,
        mock.patch.object(catalog, "make_env", lambda _, num_envs, seed, threads=1: task.simulation(num_envs, seed)),
        mock.patch.object(catalog, "width", lambda task: 500),  # for quick evaluations; training takes fewer
    ):
        config = TrainConfig(algo=algo, risk=task.risk, steps=steps, seed=seed, out=out, threads=1)
        config.shield = shield or config.shield
        known = catalog.Task("known", "gym")
        fit(settle(config, known), known)
        return flipsafe.load(out), finish_marker(Path(out))["warning"]
