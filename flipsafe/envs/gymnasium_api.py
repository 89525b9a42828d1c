"""Native tasks behind Gymnasium's two interfaces, for other libraries. The cost is in `info["cost"]`."""

from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import batch_space

from flipsafe.envs import catalog
from flipsafe.envs.base import Outcome, Simulation
from flipsafe.errors import FlipsafeError


def simulate(task: str, num_envs: int, seed: int | None, threads: int = 1) -> Simulation:
    env = catalog.make_env(catalog.Task(task, "native"), num_envs, np.random.SeedSequence(seed), threads)
    return cast(Simulation, env)


def advance(sim: Simulation, ids: np.ndarray, actions: np.ndarray) -> Outcome:
    """One simulator step with no restart. Continuous actions are clipped to their bounds."""
    space, count = sim.action_space, sim.num_envs
    if actions.shape[:1] != (count,) or actions.shape[1:] != space.shape:
        raise FlipsafeError(f"Expected {count} action(s) of shape {space.shape}, and got {actions.shape}.")
    if isinstance(space, spaces.Box):
        if np.isnan(actions).any():
            raise FlipsafeError("An action is NaN.")
        actions = np.minimum(np.maximum(actions, space.low), space.high)
    elif actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= space.n:
        raise FlipsafeError(f"Actions must be integers from 0 to {space.n - 1}.")
    out = Outcome(np.zeros(count), np.zeros(count), np.zeros(count, bool), np.zeros(count, bool))
    if len(ids):
        sim.advance(ids, actions, out)
        sim.age[ids] += 1
    return out


class SingleEnv(gymnasium.Env):
    """`gymnasium.make` adds the time limit."""

    def __init__(self, task: str, render_mode: None = None) -> None:
        self.task, self.sim = task, simulate(task, 1, None)
        self.observation_space, self.action_space = self.sim.observation_space, self.sim.action_space
        self.safety_inputs = self.sim.safety_inputs

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.sim.close()
            self.sim = simulate(self.task, 1, seed)
        return self.sim.reset()[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        sim = self.sim
        out = advance(sim, sim.everyone, np.asarray(action)[None])
        obs, info = sim.observe(sim.everyone)[0], {"cost": out.cost.item()}
        return obs, out.reward.item(), out.terminated.item(), out.truncated.item(), info

    def close(self) -> None:
        self.sim.close()


class VectorEnv(gymnasium.vector.VectorEnv):
    """Restarts on the step after an episode's end: Gymnasium's default, which all its wrappers support.

    That step ignores the action, and its reward and cost are 0. So the last step's cost is in `info["cost"]`.
    """

    def __init__(
        self, task: str, num_envs: int, max_episode_steps: int, threads: int = 1, render_mode: None = None
    ) -> None:
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP, "render_modes": []}
        self.task, self.num_envs, self.horizon, self.threads = task, num_envs, max_episode_steps, threads
        self.sim = simulate(task, num_envs, None, threads)
        self.single_observation_space = self.sim.observation_space
        self.single_action_space = self.sim.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.ended: np.ndarray | None = None

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        mask = (options or {}).get("reset_mask")
        if mask is not None and self.ended is not None:
            if seed is not None:
                raise FlipsafeError("A seed restarts all the environments, so it cannot go with a reset_mask.")
            self.ended = self.ended & ~mask
            return self.sim.reset(mask), {}
        if seed is not None:
            super().reset(seed=seed if isinstance(seed, int) else None)  # a list of seeds is taken as one
            self.sim.close()
            self.sim = simulate(self.task, self.num_envs, seed, self.threads)
        self.ended = np.zeros(self.num_envs, bool)
        return self.sim.reset(), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        sim, waiting = self.sim, self.ended
        if waiting is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        out = advance(sim, (~waiting).nonzero()[0], np.asarray(actions))
        obs = sim.reset(waiting) if waiting.any() else sim.observe(sim.everyone)
        truncated = out.truncated | (sim.age >= self.horizon)
        self.ended = out.terminated | truncated
        info = {"cost": out.cost, "_cost": np.ones(self.num_envs, bool)}
        return obs, out.reward, out.terminated, truncated, info

    def close_extras(self, **kwargs: Any) -> None:
        self.sim.close()
