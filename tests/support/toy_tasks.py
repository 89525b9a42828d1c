"""Tiny tasks whose best policies are known."""

import gymnasium
import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import Simulation


class Dial(Simulation):
    """One step. Turning the dial to a in [-1, 1] earns a and costs (a + 1)^2.

    Within a mean cost of c, the best return is sqrt(c) - 1, without any noise.
    """

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.observation_space = spaces.Box(-1, 1, (1,))
        self.action_space = spaces.Box(-1, 1, (1,))

    def restart(self, ids):
        pass

    def advance(self, ids, actions, out):
        out.reward[ids] = actions[ids, 0]
        out.cost[ids] = (actions[ids, 0] + 1) ** 2
        out.terminated[ids] = True

    def observe(self, ids):
        return np.zeros((len(ids), 1))


class Temptation(Simulation):
    """Ten steps, each with a visible prize of 1 or 3. Action 1 takes the prize and costs 1.

    Within a mean cost of c <= 5, the best return is 3c: take only large prizes.
    """

    horizon = 10

    def __init__(self, num_envs, seed=0):
        super().__init__(num_envs)
        self.observation_space = spaces.Box(1, 3, (1,))
        self.action_space = spaces.Discrete(2)
        self.rng = np.random.default_rng(seed)
        self.prize = np.zeros(num_envs)

    def restart(self, ids):
        self.prize[ids] = self.rng.choice([1, 3], len(ids))

    def advance(self, ids, actions, out):
        out.reward[ids] = actions[ids] * self.prize[ids]
        out.cost[ids] = actions[ids]
        self.restart(ids)

    def observe(self, ids):
        return self.prize[ids, None]


class Gamble(gymnasium.Env):
    """A user's task: each step at a in [-1, 1] earns a, and costs `cost` with probability `rate` (a + 1) / 2."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=5, rate=0.2, reward=1.0, cost=1.0):
        self.length, self.rate, self.reward, self.cost = length, rate, reward, cost

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.age += 1
        hit = self.np_random.random() < self.rate * (action[0] + 1) / 2
        obs = np.array([self.age / self.length], np.float32)
        return obs, self.reward * float(action[0]), self.age == self.length, False, {"cost": self.cost * hit}


class Treadmill(Simulation):
    """Each of 20 steps earns 1 and costs 1 on average. Action 1 falls off, which is the only way to spend less."""

    horizon = 20

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.observation_space = spaces.Box(0, 1, (1,))
        self.action_space = spaces.Discrete(2)
        self.rng = np.random.default_rng(0)

    def restart(self, ids):
        pass

    def advance(self, ids, actions, out):
        out.reward[ids], out.cost[ids] = 1, self.rng.uniform(0.5, 1.5, len(ids))
        out.terminated[ids] = actions[ids] == 1

    def observe(self, ids):
        return np.zeros((len(ids), 1))
