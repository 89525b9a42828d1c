"""The interface of every task: many environments stepped as one."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from flipsafe.scene import Scene

NOTHING: Mapping[str, np.ndarray] = MappingProxyType({})
Picture = tuple[Scene, tuple[float, float, float]]  # shapes, and the centre and half the side of the square in view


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
    clearance: np.ndarray | None = None  # (N,), the least of the decision; see `VecEnv.track_clearance`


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
    dependence: str | None = None  # why the copies' episodes are not independent, if they are not

    @abstractmethod
    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        """Start new episodes where `mask` is set, or everywhere. Returns all N observations."""

    @abstractmethod
    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        """Hold each action for `repeat` simulator steps, or until its episode ends."""

    def step_into(self, out: np.ndarray, actions: np.ndarray, repeat: int = 1) -> Step:
        """`step`, with `Step.obs` written into `out`, a contiguous (N, D) array of float32."""
        step = self.step(actions, repeat)
        out[:] = step.obs
        return step._replace(obs=out)

    def state(self) -> dict[str, np.ndarray] | None:
        """Arrays from which `restore` continues bit for bit, or None if the task cannot be saved."""
        return None

    def restore(self, state: dict[str, np.ndarray]) -> None:
        raise NotImplementedError

    def snapshot(self, ids: np.ndarray) -> np.ndarray | None:
        """A row for each of `ids`, which `reset_to` can put into any environment. None if the task cannot."""
        return None

    def reset_to(self, ids: np.ndarray, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        """Start new episodes in `ids` from rows of `snapshot`, and return their observations.

        With `rng`, each start is shifted a little. An environment keeps its own random stream.
        """
        raise NotImplementedError

    def track_clearance(self) -> bool:
        """Have every later step give `Step.clearance`. Returns whether the task can.

        The clearance is the distance to damage: at most 0 in a step that costs, and infinite if nothing can.
        """
        return False

    def scene(self, index: int) -> Scene | None:
        """One environment from above, or None if the task has no such view."""
        return None

    def close(self) -> None:  # noqa: B027 - most tasks hold nothing to release
        """Release workers and simulators."""


class Simulation(VecEnv):
    """A `VecEnv` made of three primitives. Action repeat, time-outs and restarts are handled here."""

    tracking = False  # whether `advance` is asked for the clearance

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

    def reseed(self, index: int, seed: np.random.SeedSequence) -> None:
        """From its next restart, make one environment play like a batch of one that was made with `seed`."""
        raise NotImplementedError

    def picture(self, index: int) -> Picture:
        """What a video shows of one environment."""
        raise NotImplementedError

    def reset(self, mask: np.ndarray | None = None) -> np.ndarray:
        ids = self.everyone if mask is None else np.flatnonzero(mask)
        self.age[ids] = 0
        self.restart(ids)
        return self.observe(self.everyone)

    def step(self, actions: np.ndarray, repeat: int = 1) -> Step:
        reward, cost = np.zeros((2, repeat, self.num_envs))
        terminated, truncated = np.zeros((2, self.num_envs), bool)
        parts = {name: np.zeros(cost.shape) for name in self.cost_names}
        clearance = np.full(cost.shape, np.inf) if self.tracking else None
        start = self.age.copy()
        ids = self.everyone
        for k in range(repeat):
            named = {name: part[k] for name, part in parts.items()} if parts else NOTHING
            room = None if clearance is None else clearance[k]
            self.advance(ids, actions, Outcome(reward[k], cost[k], terminated, truncated, named, room))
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
            obs = final_obs.copy()
            self.start_anew(ended.nonzero()[0], obs)
        costs = {name: part.T for name, part in parts.items()} if parts else NOTHING
        least = None if clearance is None else clearance.min(0)
        return Step(obs, reward.sum(0), cost.T, steps, terminated, truncated, final_obs, costs, NOTHING, least)

    def step_once(self, ids: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, "Outcome"]:
        """One simulator step in `ids`, with no time-out or restart. The N observations hold for `ids` only."""
        out = Outcome.blank(self)
        if len(ids):
            self.advance(ids, actions, out)
            self.age[ids] += 1
        return self.observe(self.everyone), out

    def start_anew(self, ids: np.ndarray, obs: np.ndarray) -> None:
        """Restart `ids`, and write their first observations into their rows of `obs`."""
        self.age[ids] = 0
        self.restart(ids)
        obs[ids] = self.observe(ids)


class Outcome(NamedTuple):
    """Where `Simulation.advance` writes one simulator step's results. All but the clearance start at zero."""

    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    costs: Mapping[str, np.ndarray] = NOTHING  # an array for each of `cost_names`
    clearance: np.ndarray | None = None  # None unless it is wanted

    @classmethod
    def blank(cls, env: VecEnv) -> "Outcome":
        count = env.num_envs
        costs = {name: np.zeros(count) for name in env.cost_names}
        return cls(np.zeros(count), np.zeros(count), np.zeros(count, bool), np.zeros(count, bool), costs)
