"""Native tasks behind Gymnasium's two interfaces, for other libraries.

The cost is in `info["cost"]`, and under Safety-Gymnasium's names in `cost_sum`, `cost_hazards` and so on.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector.utils import batch_space

from flipsafe.envs import catalog
from flipsafe.envs.base import Simulation
from flipsafe.errors import FlipsafeError, unknown

METADATA = {"render_modes": ["rgb_array"], "render_fps": 30}


def checked(sim: Simulation, actions: np.ndarray) -> np.ndarray:
    """Continuous actions are clipped to their bounds."""
    space, count = sim.action_space, sim.num_envs
    if actions.shape[:1] != (count,) or actions.shape[1:] != space.shape:
        raise FlipsafeError(f"Expected {count} action(s) of shape {space.shape}, and got {actions.shape}.")
    if isinstance(space, spaces.Box):
        if np.count_nonzero(np.isnan(actions)):
            raise FlipsafeError("An action is NaN.")
        actions = np.minimum(np.maximum(actions, space.low), space.high)
    elif actions.dtype.kind not in "iu" or actions.min() < 0 or actions.max() >= space.n:
        raise FlipsafeError(f"Actions must be integers from 0 to {space.n - 1}.")
    return actions


class Simulated:
    """What the two interfaces share: making, drawing and copying a simulation."""

    def prepare(self, task: str, num_envs: int, threads: int, render_mode: str | None, variant: dict[str, Any]) -> None:
        if render_mode not in (None, "rgb_array"):
            raise unknown("render_mode", str(render_mode), ["rgb_array"])
        for key in variant.keys() - catalog.VARIANT_KEYS:
            raise unknown("argument", key, catalog.VARIANT_KEYS)
        self.task, self.render_mode = catalog.Task(task, "native", variant=variant), render_mode
        self.copies, self.threads = num_envs, threads
        self.sim = self.simulate(None)
        self.horizon = cast(int, self.sim.horizon)
        self.safety_inputs, self.max_episode_cost = self.sim.safety_inputs, self.sim.max_episode_cost

    def simulate(self, seed: int | None) -> Simulation:
        return cast(Simulation, catalog.make_env(self.task, self.copies, np.random.SeedSequence(seed), self.threads))

    def frame(self, index: int) -> np.ndarray:
        from flipsafe.scene_image import View, rgb_array

        scene, view = self.sim.picture(index)
        return rgb_array(scene, View(*view))

    def __getstate__(self) -> dict[str, Any]:
        """MuJoCo's batches and the threads cannot be pickled, so a copy makes its own."""
        return vars(self) | {"sim": self.sim.state()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.sim = self.simulate(0)
        self.sim.restore(state["sim"])


class SingleEnv(Simulated, gymnasium.Env):
    metadata = METADATA
    _spec: EnvSpec | None = None

    def __init__(self, task: str, render_mode: str | None = None, **variant: float) -> None:
        self.prepare(task, 1, 1, render_mode, variant)
        self.observation_space, self.action_space = self.sim.observation_space, self.sim.action_space

    @property
    def spec(self) -> EnvSpec | None:
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        """Other libraries look for the time limit here."""
        self._spec = spec and replace(spec, max_episode_steps=self.horizon)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        if seed is not None:
            self.sim.close()
            self.sim = self.simulate(seed)
        return self.sim.reset()[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        sim = self.sim
        obs, out = sim.step_once(sim.everyone, checked(sim, np.asarray(action)[None]))
        cost = out.cost.item()
        info = {"cost": cost, "cost_sum": cost}
        for name, part in out.costs.items():
            info["cost_" + name] = part.item()
        return obs[0], out.reward.item(), out.terminated.item(), sim.age.item() >= self.horizon, info

    def render(self) -> Any:
        return self.frame(0) if self.render_mode else None

    def close(self) -> None:
        self.sim.close()


class VectorEnv(Simulated, gymnasium.vector.VectorEnv):
    """Restarts on the step after an episode's end: Gymnasium's default, which all its wrappers support.

    That step ignores the action, and its reward and cost are 0. So the last step's cost is in `info["cost"]`.
    """

    def __init__(
        self,
        task: str,
        num_envs: int,
        max_episode_steps: int | None = None,
        threads: int = 1,
        render_mode: str | None = None,
        **variant: float,
    ) -> None:
        self.metadata = {"autoreset_mode": gymnasium.vector.AutoresetMode.NEXT_STEP, **METADATA}
        if max_episode_steps is not None:
            variant["horizon"] = min(max_episode_steps, variant.get("horizon") or max_episode_steps)
        self.num_envs = num_envs
        self.prepare(task, num_envs, threads, render_mode, variant)
        self.single_observation_space = self.sim.observation_space
        self.single_action_space = self.sim.action_space
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.all_copies = np.ones(num_envs, bool)
        self.ended: np.ndarray | None = None

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict | None = None
    ) -> tuple[np.ndarray, dict]:
        """With a list of seeds, each copy plays like a single environment with its seed. None keeps a copy's stream."""
        mask = (options or {}).get("reset_mask")
        if mask is None or self.ended is None:
            mask = self.all_copies
        if isinstance(seed, int | np.integer):
            if not mask.all():
                raise FlipsafeError("One seed restarts all the environments. With a reset_mask, give a list of seeds.")
            super().reset(seed=int(seed))
            self.sim.close()
            self.sim = self.simulate(int(seed))
        elif seed is not None:
            if len(seed) != self.num_envs:
                raise FlipsafeError(f"Expected {self.num_envs} seeds, and got {len(seed)}.")
            for index in np.flatnonzero(mask).tolist():
                if seed[index] is not None:
                    self.sim.reseed(index, np.random.SeedSequence(seed[index]))
        self.ended = ~mask if self.ended is None else self.ended & ~mask
        return self.sim.reset(mask), {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict]:
        sim, waiting = self.sim, self.ended
        if waiting is None:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        obs, out = sim.step_once((~waiting).nonzero()[0], checked(sim, np.asarray(actions)))
        if np.count_nonzero(waiting):
            obs = sim.reset(waiting)
        truncated = sim.age >= self.horizon
        self.ended = out.terminated | truncated
        info = {"cost": out.cost, "cost_sum": out.cost.copy()}
        for name, part in out.costs.items():
            info["cost_" + name] = part
        for key in list(info):
            info["_" + key] = self.all_copies.copy()  # Gymnasium's mask of the copies that have the key
        return obs, out.reward, out.terminated, truncated, info

    def render(self) -> Any:
        return tuple(map(self.frame, range(self.num_envs))) if self.render_mode else None

    def close_extras(self, **kwargs: Any) -> None:
        self.sim.close()
