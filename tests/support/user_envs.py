"""Environments as users write them, and ways to drive any `VecEnv`."""

import os
from dataclasses import replace

import gymnasium
import numpy as np
from gymnasium import spaces

from flipsafe.envs import catalog


class Countdown(gymnasium.Env):
    """Lasts 2 to 12 steps, and the last costs 2.5. Observes (steps taken, steps left, a random tag)."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Box(-3.0, 7.0, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs = np.array([0, self.np_random.integers(2, 13), self.np_random.random()])
        return self.obs, {}

    def step(self, action):
        self.obs += [1, -1, 0]  # the same array each time, as many environments return
        done = self.obs[1] == 0
        return self.obs, float(np.sum(action)), done, False, {"cost": 2.5 if done else 0}


class SixValues(Countdown):
    def step(self, action):
        obs, reward, terminated, truncated, info = super().step(action)
        return obs, reward, info["cost"], terminated, truncated, {}


class Pid(Countdown):
    """Its reward is the process that stepped it."""

    def step(self, action):
        obs, _, *rest = super().step(action)
        return obs, os.getpid(), *rest


class Slope(gymnasium.Env):
    """Moves by its action, and falls over the edge. It gives restarts and a clearance."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,), np.float64)
    action_space = spaces.Box(-1.0, 1.0, (1,))
    edge = 5.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = options["restart_state"][0] if options else self.np_random.random()
        return np.array([self.x]), {}

    def step(self, action):
        self.x += float(action[0])
        fell = self.x > self.edge
        return np.array([self.x]), 0.0, fell, False, {"cost": float(fell), "clearance": self.edge - self.x}

    def restart_state(self):
        return [self.x]


def build(task, num_envs=4, seed=0, threads=1, **settings):
    """From an id, a `Task` or a factory."""
    if not isinstance(task, catalog.Task):
        backend = None if callable(task) or task not in catalog.NATIVE else "native"
        task = catalog.resolve("Mine", factory=task) if callable(task) else catalog.resolve(task, backend)
    task = replace(task, **settings) if settings else task
    return catalog.make_env(task, num_envs, np.random.SeedSequence(seed), threads)


def constant(env, value=0):
    return np.full((env.num_envs, *env.action_space.shape), value, env.action_space.dtype)


def play(env, steps, seed=0):
    """Every array of `steps` steps under seeded random actions, stacked over time."""
    space = gymnasium.vector.utils.batch_space(env.action_space, env.num_envs)
    space.seed(seed)
    return [np.array(field) for field in zip(*(env.step(space.sample())[:7] for _ in range(steps)), strict=True)]


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)
