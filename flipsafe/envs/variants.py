"""Variants of the native tasks: the checks of their values, and noise on any simulation."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from gymnasium import spaces

from flipsafe.envs.base import Outcome, Picture, Simulation
from flipsafe.envs.catalog import VARIANT_KEYS
from flipsafe.envs.rng import Streams
from flipsafe.errors import FlipsafeError, require, require_count, unknown
from flipsafe.scene import Scene

MOST_STEPS = 1_000_000
MOST_HAZARDS = 100
MOST_NOISE = 1000


def vary(
    id: str, build: Callable[..., Simulation], seed: np.random.SeedSequence, variant: dict[str, Any], *layout: str
) -> Simulation:
    """The task `id` under a variant. `build` makes it, and takes those keys of the variant that `layout` names."""
    values = {key: _checked(key, value) for key, value in variant.items() if value is not None}
    for key in ("hazards", "hazard_radius"):
        if key in values and key not in layout:
            why = "its hazards have fixed places" if layout else "it has no hazards"
            raise FlipsafeError(f"env.{key} does not apply to {id}: {why}.")
    env = build(**{key: values[key] for key in layout if key in values})
    env.horizon = horizon = values.get("horizon", env.horizon or MOST_STEPS)
    if env.max_episode_cost is None:
        env.max_episode_cost = float(horizon)  # a step of a native task costs 0 or 1
    obs_noise, action_noise = values.get("obs_noise", 0), values.get("action_noise", 0)
    if action_noise and not isinstance(env.action_space, spaces.Box):
        raise FlipsafeError(f"env.action_noise does not apply to {id}: its actions are discrete.")
    return Noisy(env, seed, obs_noise, action_noise) if obs_noise or action_noise else env


def _checked(key: str, value: Any) -> Any:
    if key not in VARIANT_KEYS:
        raise unknown("variant key", key, VARIANT_KEYS)
    name = f"env.{key}"
    if isinstance(value, bool) or not isinstance(value, Real):
        raise FlipsafeError(f"{name} must be a number, not {value!r}.")
    number = float(value)
    if key == "horizon":
        require_count(name, number, MOST_STEPS)
    elif key == "hazards":
        require_count(name, number, MOST_HAZARDS, least=0)
    elif key == "hazard_radius":
        require(name, number, 0, above=True)
    else:
        require(name, number, 0, MOST_NOISE)
    return int(number) if key in ("horizon", "hazards") else number


def _for_noise(seed: np.random.SeedSequence) -> np.random.SeedSequence:
    """Unlike `spawn`, this leaves the caller's seed as it is."""
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 2**31))


class Noisy(Simulation):
    """Adds Gaussian noise to each observation, and to the action in each simulator step.

    Rewards and costs are those of the true state. The noise has its own stream, so it changes no layout.
    """

    def __init__(self, env: Simulation, seed: np.random.SeedSequence, obs_noise: float, action_noise: float) -> None:
        super().__init__(env.num_envs)
        self.env, self.age, self.obs_noise, self.action_noise = env, env.age, obs_noise, action_noise
        for name in ("observation_space", "action_space", "horizon", "safety_inputs", "cost_names", "max_episode_cost"):
            setattr(self, name, getattr(env, name))
        width = spaces.flatdim(env.observation_space)
        if obs_noise:
            self.observation_space = spaces.Box(-np.inf, np.inf, (width,), np.float64)
        self.rng = Streams(_for_noise(seed), "noise_rng")
        # A state keeps its noise however often it is observed, and gets it only once it is.
        self.noise = np.zeros((self.num_envs, width if obs_noise else 0))
        self.unseen = np.ones(self.num_envs, bool)
        if hasattr(env, "survey"):
            self.survey = env.survey

    def restart(self, ids: np.ndarray) -> None:
        self.env.restart(ids)
        self.unseen[ids] = True

    def advance(self, ids: np.ndarray, actions: np.ndarray, out: Outcome) -> None:
        space = self.action_space
        if self.action_noise and isinstance(space, spaces.Box):
            actions = np.clip(np.asarray(actions, np.float64), space.low, space.high)
            noise = self.rng.normal(ids, self.action_noise, actions.shape[1])
            actions[ids] = np.clip(actions[ids] + noise, space.low, space.high)
        self.env.advance(ids, actions, out)
        self.unseen[ids] = True

    def observe(self, ids: np.ndarray) -> np.ndarray:
        obs = self.env.observe(ids)
        if self.obs_noise:
            new = ids[self.unseen[ids]]
            self.noise[new], self.unseen[new] = self.rng.normal(new, self.obs_noise, obs.shape[1]), False
            obs += self.noise[ids]
        return obs

    def reseed(self, index: int, seed: np.random.SeedSequence) -> None:
        self.env.reseed(index, seed)
        self.rng.reseed(index, _for_noise(seed))

    def state(self) -> dict[str, np.ndarray]:
        noise = {"noise": self.noise.copy(), "unseen": self.unseen.copy()} if self.obs_noise else {}
        return (self.env.state() or {}) | self.rng.state() | noise

    def restore(self, state: dict[str, np.ndarray]) -> None:
        self.env.restore(state)
        self.rng.restore(state)
        if self.obs_noise:
            self.noise[:], self.unseen[:] = state["noise"], state["unseen"]

    def snapshot(self, ids: np.ndarray) -> np.ndarray | None:
        return self.env.snapshot(ids)

    def reset_to(self, ids: np.ndarray, rows: np.ndarray, rng: np.random.Generator | None = None) -> np.ndarray:
        self.env.reset_to(ids, rows, rng)
        self.unseen[ids] = True
        return self.observe(ids)

    def track_clearance(self) -> bool:
        self.tracking = self.env.track_clearance()
        return self.tracking

    def scene(self, index: int) -> Scene | None:
        return self.env.scene(index)

    def picture(self, index: int) -> Picture:
        return self.env.picture(index)

    def close(self) -> None:
        self.env.close()
