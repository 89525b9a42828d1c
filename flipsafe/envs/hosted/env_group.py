"""Steps a list of Gymnasium-style environments one after another, and checks what they return.

This file also runs in the official package's interpreter (Python 3.10, NumPy 1, Gymnasium 0.28), so it
imports nothing from flipsafe.
"""

import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Wrapper, spaces
from gymnasium.wrappers import TimeLimit

HERE = str(Path(__file__).parent)
LONGEST_EPISODE = 20_000  # steps, for an environment that declares no time limit


class BrokenEnv(Exception):
    """The message finishes a sentence that begins with the environment's name."""


def explain(error: Exception) -> str:
    """What went wrong, with the environment's own part of the traceback if the error came from there."""
    if isinstance(error, BrokenEnv):
        return str(error)
    stack = traceback.extract_tb(error.__traceback__)
    frames = [frame for frame in stack if not frame.filename.startswith((HERE, "<frozen"))]
    where = "".join(traceback.format_list(frames[-3:]))
    return f"raised {type(error).__name__}: {error}\n{where}".rstrip()


def number(value: Any, name: str) -> float:
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise BrokenEnv(f"returned a {name} that is not a number: {value!r:.80}.")
    if array.size != 1:
        raise BrokenEnv(f"returned a vector {name} of shape {array.shape}. It must be one number per step.")
    return float(array.item())


def check_fit(space: spaces.Space, obs: Any, name: str = "an observation") -> None:
    """Refuse what `spaces.flatten` would silently misplace."""
    if isinstance(space, spaces.Dict):
        for key, part in space.spaces.items():
            if not isinstance(obs, Mapping) or key not in obs:
                raise BrokenEnv(f"returned {name} without the key {key!r} of its observation_space.")
            check_fit(part, obs[key], f"{name}[{key!r}]")
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space.spaces):
            check_fit(part, obs[index], f"{name}[{index}]")
    elif np.shape(obs) != space.shape:
        raise BrokenEnv(f"returned {name} of shape {np.shape(obs)}, but its space has shape {space.shape}.")
    elif not isinstance(space, spaces.Box) and not space.contains(obs):
        raise BrokenEnv(f"returned {name} of {obs!r:.80}, which is not in {space}.")


def check_finite(values: np.ndarray, name: str) -> None:
    if not np.isfinite(values).all():
        raise BrokenEnv(f"returned {'NaN' if np.isnan(values).any() else 'infinity'} in its {name}.")


def time_limit(env: Any) -> int | None:
    while isinstance(env, Wrapper):
        if isinstance(env, TimeLimit):
            return env._max_episode_steps  # `spec` has it only for a registered environment
        env = env.env
    return None


class EnvGroup:
    """One environment per seed. `horizon` adds a time limit to those that `factory` makes."""

    def __init__(self, factory: Callable[[], Any], seeds: list[int], horizon: int | None) -> None:
        self.envs = [factory() for _ in seeds]
        env = self.envs[0]
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), spaces.Space):
                raise BrokenEnv(f"has no {name} from gymnasium.spaces.")
        if len({id(getattr(env, "unwrapped", env)) for env in self.envs}) < len(seeds):
            raise BrokenEnv("has a factory that returns the same object twice. Make a new one in each call.")
        self.space, self.actions = env.observation_space, env.action_space
        self.discrete = isinstance(self.actions, spaces.Discrete)
        if not self.discrete and not (isinstance(self.actions, spaces.Box) and self.actions.dtype.kind == "f"):
            raise BrokenEnv(f"has the action space {self.actions}. It must be a Box of floats or Discrete.")
        if not self.space.is_np_flattenable:
            raise BrokenEnv(f"has the observation space {self.space}, which has no fixed size.")
        self.box_shape = self.space.shape if isinstance(self.space, spaces.Box) else None
        self.horizon = horizon or time_limit(env)
        self.seeds: list[int | None] = list(seeds)  # each is used once, by the first reset
        self.ages = [0] * len(seeds)
        self.unplayed = [False] * len(seeds)  # restarted by the last step, so a reset has nothing to do
        self.obs = np.zeros((len(seeds), spaces.flatdim(self.space)))

    def describe(self) -> dict[str, Any]:
        env = self.envs[0]
        inner = getattr(env, "unwrapped", env)
        return {
            "observation_space": self.space,
            "action_space": self.actions,
            "horizon": self.horizon,
            "safety_inputs": getattr(env, "safety_inputs", getattr(inner, "safety_inputs", None)),
        }

    def reset(self, mask: list[bool]) -> np.ndarray:
        for i, wanted in enumerate(mask):
            if wanted:
                if not self.unplayed[i]:
                    self.restart(i)
                self.unplayed[i] = False
        check_finite(self.obs, "observation")
        return self.obs.copy()

    def restart(self, i: int) -> None:
        result = self.envs[i].reset(seed=self.seeds[i])
        if not (isinstance(result, tuple) and len(result) == 2):
            raise BrokenEnv("must return (observation, info) from reset().")
        self.seeds[i], self.ages[i] = None, 0
        self.obs[i] = self.flatten(result[0])

    def flatten(self, obs: Any) -> Any:
        if type(obs) is np.ndarray and obs.shape == self.box_shape:
            return obs.ravel()
        check_fit(self.space, obs)
        return spaces.flatten(self.space, obs)

    def step(self, data: bytes, repeat: int) -> tuple[np.ndarray, ...]:
        """The fields of a `Step`. Actions come as bytes, which both major versions of NumPy can read."""
        count, discrete, ages = len(self.envs), self.discrete, self.ages
        array = np.frombuffer(data, self.actions.dtype).reshape(count, *self.actions.shape)
        actions = array.tolist() if discrete else array
        limit = self.horizon or LONGEST_EPISODE
        rewards, steps, costs = [0.0] * count, [0] * count, [0.0] * (count * repeat)
        ends = np.zeros((2, count), bool)
        for i, env in enumerate(self.envs):
            for k in range(repeat):
                result = env.step(actions[i] if discrete else actions[i].copy())
                if len(result) == 6:
                    obs, reward, cost, terminated, truncated, _ = result
                elif len(result) == 5:
                    obs, reward, terminated, truncated, info = result
                    if "cost" not in info:
                        raise BrokenEnv('gave no cost. Put it in info["cost"] at every step, 0 when safe.')
                    cost = info["cost"]
                else:
                    raise BrokenEnv(
                        f"returned {len(result)} values from step(). It must return (observation, reward, "
                        "terminated, truncated, info), or six values with the cost third."
                    )
                rewards[i] += reward if isinstance(reward, (float, int)) else number(reward, "reward")
                costs[i * repeat + k] = cost if isinstance(cost, (float, int)) else number(cost, "cost")
                ages[i] += 1
                if terminated or truncated or ages[i] >= limit:
                    if not (terminated or truncated or self.horizon):
                        raise BrokenEnv(
                            f"ran {limit:,} steps and its episode never ended. Give it a time limit: "
                            "max_episode_steps in gymnasium.register, or the TimeLimit wrapper."
                        )
                    ends[:, i] = bool(terminated), bool(truncated) or ages[i] == self.horizon
                    break
            steps[i] = k + 1
            self.obs[i] = self.flatten(obs)
        reward_array, cost_array = np.array(rewards), np.array(costs, float).reshape(count, repeat)
        final_obs = self.obs.copy()
        for values, name in ((final_obs, "observation"), (reward_array, "reward"), (cost_array, "cost")):
            check_finite(values, name)
        ended = ends[0] | ends[1]
        self.unplayed = ended.tolist()
        for i in ended.nonzero()[0].tolist():
            self.restart(i)
            check_finite(self.obs[i], "observation")
        return self.obs.copy(), reward_array, cost_array, np.array(steps), ends[0], ends[1], final_obs

    def close(self) -> None:
        while self.envs:
            env = self.envs.pop()
            if hasattr(env, "close"):
                env.close()
