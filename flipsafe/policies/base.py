"""What every policy is: a function from raw observations and an episode's context to actions."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.state import Stateful


@dataclass
class Context(Stateful):
    """What N episodes carry from step to step. Policies read it and keep nothing themselves."""

    age: np.ndarray  # simulator steps taken
    spent: np.ndarray  # cost so far
    coin: np.ndarray  # uniform on [0, 1), drawn when the episode starts
    held: np.ndarray  # the last action
    rng: np.random.Generator
    sample: bool = True  # False asks for the mean action
    state: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.float32))  # (N, S), the policy's memory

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

    def rows(self, ids: np.ndarray) -> "Context":
        return Context(
            self.age[ids], self.spent[ids], self.coin[ids], self.held[ids], self.rng, self.sample, self.state[ids]
        )


class Decision(NamedTuple):
    """`extras` are arrays with a row for each episode, which a rollout stacks for the learner. The built-in ones:

    sample         what the network drew: a Gaussian's value before clipping, or an index into the action set
    action_mask    (N, K), the actions that a shield left open
    intervened     where a shield changed the action
    barrier_ratio  the barrier's b for the action, as a multiple of the threshold
    """

    action: np.ndarray  # in the task's action space
    extras: Mapping[str, np.ndarray] = MappingProxyType({})
    state: np.ndarray | None = None  # the next `Context.state`, for a policy with memory


class Policy(ABC):
    """Call `reset` at each episode's start, then `act` at every simulator step."""

    observation_space: spaces.Space
    action_space: spaces.Box | spaces.Discrete
    repeat: int  # simulator steps from one decision to the next
    state_size = 0  # floats of memory for each episode, which start at zero

    @abstractmethod
    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        """Decide for N episodes at once, from flat observations."""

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
        """The action for one raw observation. `cost` is the last step's, and is ignored on the first."""
        episode = self._episode
        age = episode.age[0]
        if age and cost > 0:
            episode.spent[0] += cost
        if age % self.repeat == 0:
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
        if not np.isfinite(flat).all():
            raise FlipsafeError("The observation holds a NaN or an infinity.")
        return flat.reshape(1, -1)
