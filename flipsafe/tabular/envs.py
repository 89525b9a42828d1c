"""From a Gymnasium environment to an MDP, and back."""

from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from flipsafe.errors import FlipsafeError
from flipsafe.tabular.checks import whole
from flipsafe.tabular.mdp import MDP


class TabularEnv(gymnasium.Env[int, int]):
    """Episodes of an MDP, cut after `horizon` steps. Observes the state, with damage in info["cost"]."""

    def __init__(self, mdp: MDP, horizon: int = 1000) -> None:
        self.mdp, self.horizon = mdp, whole("horizon", horizon, 1)
        self.observation_space: spaces.Space = spaces.Discrete(mdp.states)
        self.action_space: spaces.Space = spaces.Discrete(mdp.actions)
        self.starts = np.flatnonzero(mdp.start)
        self.state = self.age = 0

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[int, dict]:
        super().reset(seed=seed)
        self.state = int(self.np_random.choice(self.starts, p=self.mdp.start[self.starts]))
        self.age = 0
        return self.state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict]:
        mdp = self.mdp
        if not 0 <= action < mdp.actions:
            raise FlipsafeError(f"The action must be from 0 to {mdp.actions - 1}, not {action}.")
        i = mdp.draw(self.state * mdp.actions + int(action), self.np_random)
        self.state = int(mdp.next_state[i])
        self.age += 1
        info = {"cost": float(mdp.damage[i])}
        return self.state, float(mdp.reward[i]), bool(mdp.done[i]), self.age >= self.horizon, info


def from_gym(env: gymnasium.Env, damage: Callable[[int, int, int, float, bool], Any]) -> MDP:
    """The MDP in the table `P` of a toy-text environment such as FrozenLake, CliffWalking or Taxi.

    `damage(state, action, next_state, reward, terminated)` says which transitions do damage. Episodes start
    from the environment's `initial_state_distrib`, or, if it has none, where `reset` puts them.
    """
    inner: Any = env.unwrapped
    if not hasattr(inner, "P"):
        raise FlipsafeError(f"{type(inner).__name__} has no transition table P. assured_q_episodic learns without one.")
    states, actions = Numbering(inner.observation_space).size, Numbering(inner.action_space).size
    rows = [
        (s, a, after, p, r, damage(s, a, after, r, done), done)
        for s in range(states)
        for a in range(actions)
        for p, after, r, done in inner.P[s][a]
    ]
    start = inner.initial_state_distrib if hasattr(inner, "initial_state_distrib") else inner.reset(seed=0)[0]
    return from_rows(states, actions, rows, start=start)


def from_rows(states: int, actions: int, rows: list[tuple], **options: Any) -> MDP:
    """An MDP from rows of (state, action, next_state, probability, reward, damage, done)."""
    names = ("state", "action", "next_state", "probability", "reward", "damage", "done")
    return MDP(states, actions, **dict(zip(names, np.array(rows, float).T, strict=True)), **options)


class Numbering:
    """Numbers the values of a Discrete, a MultiDiscrete or a Tuple of Discretes, from 0."""

    def __init__(self, space: spaces.Space) -> None:
        parts: Any = space.spaces if isinstance(space, spaces.Tuple) else [space]
        if isinstance(space, spaces.MultiDiscrete):
            self.shape, self.first = tuple(space.nvec.ravel().tolist()), space.start.ravel()
        elif all(isinstance(part, spaces.Discrete) for part in parts):
            self.shape = tuple(int(part.n) for part in parts)
            self.first = np.array([part.start for part in parts])
        else:
            raise FlipsafeError(f"Tabular methods need Discrete, MultiDiscrete or a Tuple of Discretes, not {space}.")
        self.space, self.size = space, int(np.prod(self.shape, dtype=object))

    def number(self, value: Any) -> int:
        try:
            return int(np.ravel_multi_index(tuple(np.ravel(value) - self.first), self.shape))
        except (TypeError, ValueError) as error:
            raise FlipsafeError(f"{value!r} is not in {self.space}.") from error

    def value(self, number: int) -> Any:
        if isinstance(self.space, spaces.Discrete):
            return int(number + self.first[0])
        parts = np.unravel_index(number, self.shape) + self.first
        if isinstance(self.space, spaces.MultiDiscrete):
            return parts.reshape(self.space.shape).astype(self.space.dtype)
        return tuple(parts.tolist())
