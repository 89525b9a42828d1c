"""The interface of every task: many environments stepped as one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from flipsafe.scene import Scene

NOTHING: Mapping[str, np.ndarray] = MappingProxyType({})


class Step(NamedTuple):
    """What one decision did in each of N environments. The arrays belong to the caller."""

    obs: np.ndarray  # (N, D); where an episode ended, the first of the next one
    reward: np.ndarray  # (N,), summed over the simulator steps
    cost: np.ndarray  # (N, repeat), by simulator step; 0 after an episode's end
    steps: np.ndarray  # (N,), simulator steps taken: fewer than `repeat` only at an episode's end
    terminated: np.ndarray  # (N,)
    truncated: np.ndarray  # (N,)
    final_obs: np.ndarray  # (N, D), the observation that the step really led to
    costs: Mapping[str, np.ndarray] = NOTHING  # the named parts of the cost, each (N, repeat) like it
    info: Mapping[str, np.ndarray] = NOTHING  # the other numbers of a user's `info`, each (N,); NaN where absent


class VecEnv(ABC):
    """N independent environments that restart by themselves.

    Observations are flat, as `gymnasium.spaces.flatten` gives them. Actions have the shape
    (N, *action_space.shape) and lie in `action_space`. All randomness follows from the seed given when
    the environments are made.
    """

    num_envs: int
    observation_space: spaces.Space  # of one environment, before flattening
    action_space: spaces.Box | spaces.Discrete
    horizon: int | None = None  # simulator steps at which an episode times out, if known
    safety_inputs: np.ndarray | None = None  # indices of the observations that bear on damage, if known
    cost_names: tuple[str, ...] = ()  # the keys of `Step.costs`
    max_episode_cost: float | None = None  # the most that one episode can cost, if that is known beforehand

    @abstractmethod
    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes where `mask` is set, or everywhere. Returns all N observations."""

    @abstractmethod
    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        """Hold each action for `repeat` simulator steps, or until its episode ends."""

    def state(self) -> dict[str, np.ndarray] | None:
        """Arrays from which `restore` continues bit for bit, or None if the task cannot be saved."""
        return None

    def restore(self, state: dict[str, np.ndarray]) -> None:
        raise NotImplementedError

    def scene(self, index: int) -> Scene | None:
        """One environment from above, or None if the task has no such view."""
        return None

    def close(self) -> None:  # noqa: B027 - most tasks hold nothing to release
        """Release workers and simulators."""


class Simulation(VecEnv):
    """A `VecEnv` made of three primitives. Action repeat, time-outs and restarts are handled here."""

    def __init__(self, num_envs: int) -> None:
        self.num_envs = num_envs
        self.everyone = np.arange(num_envs)
        self.age = np.zeros(num_envs, np.int64)

    @abstractmethod
    def restart(self, ids: np.ndarray) -> None:
        """Begin new episodes in the environments `ids`."""

    @abstractmethod
    def advance(self, ids: np.ndarray, actions: np.ndarray, out: "Outcome") -> None:
        """Take one simulator step in `ids`. `actions` and `out` have a row for each of the N environments."""

    @abstractmethod
    def observe(self, ids: np.ndarray) -> np.ndarray:
        """A new array of the observations of `ids`, a row each."""

    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        ids = self.everyone if mask is None else np.flatnonzero(mask)
        self.age[ids] = 0
        self.restart(ids)
        return self.observe(self.everyone)

    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        reward, cost = np.zeros((2, repeat, self.num_envs))
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        start = self.age.copy()
        ids = self.everyone
        for k in range(repeat):
            self.advance(ids, actions, Outcome(reward[k], cost[k], terminated, truncated))
            self.age[ids] += 1
            if self.horizon is not None:
                truncated |= self.age >= self.horizon
            ended = terminated | truncated
            ids = (~ended).nonzero()[0]
            if not len(ids):
                break
        steps = self.age - start
        obs = final_obs = self.observe(self.everyone)
        if len(ids) < self.num_envs:
            ids = ended.nonzero()[0]
            self.age[ids] = 0
            self.restart(ids)
            obs = final_obs.copy()
            obs[ids] = self.observe(ids)
        return Step(obs, reward.sum(0), cost.T, steps, terminated, truncated, final_obs)


class Outcome(NamedTuple):
    """Where `Simulation.advance` writes one simulator step's results. All start at zero."""

    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
