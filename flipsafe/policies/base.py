"""What every policy is: a function from raw observations and an episode's context to actions."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.policies.arrays import Array
from flipsafe.state import Stateful


@dataclass
class Context(Stateful):
    """What N episodes carry from step to step. Policies read it, draw their noise from it, and keep nothing."""

    age: Array  # simulator steps taken
    spent: Array  # cost so far
    coin: Array  # uniform on [0, 1), drawn when the episode starts
    held: Array  # the last action
    rng: np.random.Generator
    sample: bool = True  # False asks for the mean action
    state: Array = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # (N, S), the policy's memory

    @property
    def saved(self) -> tuple[str, ...]:  # type: ignore[override]
        return ("age", "spent", "coin", "held", "rng", *(["state"] if self.state.size else []))

    @classmethod
    def begin(
        cls, count: int, space: spaces.Space, rng: np.random.Generator, sample: bool = True, state_size: int = 0
    ) -> "Context":
        held = np.zeros((count, *(space.shape or ())), space.dtype)
        state = np.zeros((count, state_size), np.float32)
        return cls(np.zeros(count, np.int64), np.zeros(count), rng.random(count), held, rng, sample, state)

    def restart(self, ids: np.ndarray) -> None:
        self.age[ids] = 0
        self.spent[ids] = 0
        if self.state.size:
            self.state[ids] = 0
        self.coin[ids] = self.rng.random(len(ids))

    def rows(self, ids: Any) -> "Context":
        own = self.age[ids], self.spent[ids], self.coin[ids], self.held[ids]
        return type(self)(*own, self.rng, self.sample, self.state[ids] if self.state.shape[1] else self.state)

    def narrow(self, coin: str, low: float, share: float) -> None:
        """Within one member's share of a mixture the coin is still uniform, so it serves that member's own toss."""
        if coin == "episode":
            self.coin = (self.coin - low) / share

    def toss(self) -> Array:
        """Uniform on [0, 1), for each episode."""
        return self.rng.random(len(self.age))

    def normal(self, width: int) -> Array:
        return self.rng.standard_normal((len(self.age), width), np.float32)

    def gumbel(self, width: int) -> Array:
        return -np.log(self.rng.standard_exponential((len(self.age), width)))

    def stray(self, choices: Array, chance: float) -> Array:
        """With this chance, a row of (N, K) flags gets one random flag in place of its own."""
        if chance:
            free = self.rng.random(len(choices)) < chance
            choices[free] = False
            choices[free, self.rng.integers(choices.shape[1], size=free.sum())] = True
        return choices


class Decision(NamedTuple):
    """`extras` are arrays with a row for each episode, which a rollout stacks for the learner. The built-in ones:

    sample         what the network drew: a Gaussian's value before tanh and clipping, an index into the action set,
                   or (N, components) indices for a MultiDiscrete or MultiBinary action
    action_mask    (N, K), the actions that a shield left open
    intervened     where a shield changed the action
    barrier_ratio  the barrier's b for the action, as a multiple of the threshold; only while training
    least_danger   its b for the safest action that it rated; only while training
    """

    action: Array  # in the task's action space
    extras: Mapping[str, Array] = MappingProxyType({})
    state: Array | None = None  # the next `Context.state`, for a policy with memory


class Policy(ABC):
    """Call `reset` at each episode's start, then `act` at every simulator step."""

    observation_space: spaces.Space
    action_space: spaces.Space
    repeat: int  # simulator steps from one decision to the next
    state_size = 0  # floats of memory for each episode, which start at zero
    flips = False  # whether it reads a coin
    sequential = False  # True if it keeps something outside `Context`, and so must play one episode at a time

    @abstractmethod
    def decide(self, obs: Array, context: Context) -> Decision:
        """Decide for N episodes at once, from flat observations."""

    def due(self, age: Array) -> Array:
        """Whether a decision falls on this simulator step. On the others, the last action is held."""
        return age % self.repeat == 0

    def leaves(self, weight: float = 1.0) -> Iterator[tuple[float, "Policy"]]:
        """Each policy in this one that is no mixture, with the chance that it is the one to act."""
        yield weight, self

    @cached_property
    def _episode(self) -> Context:
        return Context.begin(1, self.action_space, np.random.default_rng(), state_size=self.state_size)

    @cached_property
    def _obs_size(self) -> int:
        return spaces.flatdim(self.observation_space)

    def reset(self, seed: int | None = None, *, sample: bool = True) -> None:
        """Start an episode. Without a seed, the random stream goes on. `sample=False` takes mean actions."""
        rng = self._episode.rng if seed is None else np.random.default_rng(seed)
        self._episode = Context.begin(1, self.action_space, rng, sample, self.state_size)

    def act(self, obs: Any, cost: float = 0.0) -> Any:
        """The action for one raw observation. `cost` is the last step's. It is ignored on the first, or if negative."""
        episode = self._episode
        age = episode.age.item()
        if age and cost:
            if math.isnan(cost):
                raise FlipsafeError("The cost is NaN.")
            episode.spent[0] += max(cost, 0)
        if self.due(age):
            episode.held, _, state = self.decide(self._flatten(obs), episode)
            if state is not None:
                episode.state = state
        episode.age[0] = age + 1
        return episode.held[0].copy()

    def _flatten(self, obs: Any) -> np.ndarray:
        space = self.observation_space
        flat = np.asarray(obs if isinstance(space, spaces.Box) else spaces.flatten(space, obs), np.float32)
        if flat.size != self._obs_size:
            raise FlipsafeError(f"The policy takes one observation of {self._obs_size} values, not {flat.shape}.")
        if np.count_nonzero(np.isfinite(flat)) < flat.size:  # a microsecond quicker than `all`
            raise FlipsafeError("The observation holds a NaN or an infinity.")
        return flat.reshape(1, -1)
