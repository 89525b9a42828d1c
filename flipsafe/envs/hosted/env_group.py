"""Steps a list of Gymnasium-style environments one after another, and checks what they return.

This file also runs in the official package's interpreter (Python 3.10, NumPy 1, Gymnasium 0.28), so it
imports nothing from flipsafe.
"""

import math
import traceback
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Wrapper, spaces
from gymnasium.wrappers import TimeLimit

HERE = str(Path(__file__).parent)
LONGEST_EPISODE = 20_000  # steps, for an environment that declares no time limit
SCALARS: Any = (float, int, np.floating, np.integer, np.bool_)
DECLARED = ("safety_inputs", "max_episode_cost", "cost_names")  # optional attributes of an environment
RESTART = "restart_state"  # an optional method that gives the state, and the option of reset() that takes it
REMEMBERING = ("FrameStackObservation", "DelayObservation")  # wrappers whose observations show earlier steps
NO_RESTARTS = "Or train without restarts: shield.restarts=0."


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
    if values.dtype.kind == "f" and not np.isfinite(values).all():
        raise BrokenEnv(f"returned {'NaN' if np.isnan(values).any() else 'infinity'} in its {name}.")


def check_state_sizes(sizes: set[int]) -> None:
    if len(sizes) > 1:
        raise BrokenEnv(
            f"returned {min(sizes)} numbers from {RESTART}() at one time and {max(sizes)} at another. "
            "Pad the state to one size."
        )


def check_observations(space: spaces.Space) -> None:
    if isinstance(space, (spaces.Dict, spaces.Tuple)):
        for part in space.spaces.values() if isinstance(space, spaces.Dict) else space.spaces:
            check_observations(part)
    elif not isinstance(space, (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)):
        raise BrokenEnv(
            f"has a {type(space).__name__} in its observation_space, which has no fixed size in numbers. Drop that "
            "part with gymnasium.wrappers.FilterObservation, or encode it with TransformObservation."
        )


def check_actions(space: spaces.Space) -> None:
    floats = isinstance(space, spaces.Box) and space.dtype.kind == "f"
    if not floats and not isinstance(space, (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)):
        raise BrokenEnv(
            f"has the action space {space!s:.80}. It must be a Box of floats, Discrete, MultiDiscrete or MultiBinary: "
            "convert from one with gymnasium.wrappers.TransformAction."
        )


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    return [env, *layers(env.env)] if isinstance(env, Wrapper) else [env]


def time_limits(env: Any) -> list[int]:
    # `spec` has the limit only for a registered environment.
    return [layer._max_episode_steps for layer in layers(env) if isinstance(layer, TimeLimit)]


class Seeding:
    """Makes and resets copies that follow the seed of their first reset, as Gymnasium asks."""

    def make(self, factory: Callable[[], Any], seeds: list[int]) -> list[Any]:
        self.unused = dict(enumerate(seeds))
        return [factory() for _ in seeds]

    def reset(self, i: int, env: Any, **options: Any) -> Any:
        return env.reset(seed=self.unused.pop(i, None), **({"options": options} if options else {}))

    def turns(self) -> AbstractContextManager[Callable[[int], None] | None]:
        """Surrounds all use of the copies. It may give a function to call before each copy's turn."""
        return nullcontext()


class EnvGroup:
    """One environment per seed. `horizon` is a time limit for those that `factory` makes without one as short."""

    def __init__(
        self, factory: Callable[[], Any], seeds: list[int], horizon: int | None = None, seeding: Seeding | None = None
    ) -> None:
        self.seeding = seeding or Seeding()
        self.envs = self.seeding.make(factory, seeds)
        env = self.envs[0]
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(env, name, None), spaces.Space):
                raise BrokenEnv(f"has no {name} from gymnasium.spaces.")
        if len({id(getattr(env, "unwrapped", env)) for env in self.envs}) < len(seeds):
            raise BrokenEnv("has a factory that returns the same object twice. Make a new one in each call.")
        self.space, self.actions = env.observation_space, env.action_space
        check_observations(self.space)
        check_actions(self.actions)
        limits = time_limits(env)
        if horizon and min(limits, default=horizon) < horizon:
            raise BrokenEnv(f"has its own TimeLimit of {min(limits):,} steps, so env.horizon={horizon} cannot apply.")
        self.cut = horizon
        self.horizon = horizon or next(iter(limits), None)
        self.ages = [0] * len(seeds)
        self.unplayed = [False] * len(seeds)  # restarted by the last step, so a reset has nothing to do
        self.box_shape = self.space.shape if isinstance(self.space, spaces.Box) else None
        # Images stay as bytes, an eighth of the size.
        self.image = len(self.box_shape or ()) > 1 and self.space.dtype == np.uint8
        self.obs = np.zeros((len(seeds), spaces.flatdim(self.space)), np.uint8 if self.image else float)
        self.tracking = False  # whether steps give the clearance
        self.state_size: int | None = None

    def describe(self) -> dict[str, Any]:
        description = {"observation_space": self.space, "action_space": self.actions, "horizon": self.horizon}
        stack = [*layers(self.envs[0]), getattr(self.envs[0], "unwrapped", None)]
        for name in DECLARED:
            description[name] = next((x for layer in stack if (x := getattr(layer, name, None)) is not None), None)
        return description | {"restartable": any(callable(getattr(type(layer), RESTART, None)) for layer in stack[:-1])}

    def reset(self, mask: list[bool]) -> np.ndarray:
        with self.seeding.turns() as turn:
            for i, wanted in enumerate(mask):
                if wanted and not self.unplayed[i]:
                    if turn:
                        turn(i)
                    self.obs[i] = self.restart(i)
                self.unplayed[i] &= not wanted
        check_finite(self.obs, "observation")
        return self.obs.copy()

    def restart(self, i: int, **options: Any) -> Any:
        result = self.seeding.reset(i, self.envs[i], **options)
        if not (isinstance(result, tuple) and len(result) == 2):
            raise BrokenEnv("must return (observation, info) from reset().")
        self.ages[i] = 0
        return self.flatten(result[0])

    def snapshot(self, ids: list[int]) -> list[np.ndarray]:
        return [self.state_of(i) for i in ids]

    def state_of(self, i: int) -> np.ndarray:
        for layer in layers(self.envs[i]):
            if hasattr(type(layer), RESTART):
                break
            if any(kind.__name__ in REMEMBERING for kind in type(layer).__mro__):
                raise BrokenEnv(
                    f"is inside a {type(layer).__name__}, whose earlier observations {RESTART}() does not hold, so a "
                    f"restart would show a false past. Keep them in the environment itself. {NO_RESTARTS}"
                )
        given = getattr(layer, RESTART)()
        try:
            state = np.array(given, float)  # a copy, since it may be the simulator's own array
        except (TypeError, ValueError):
            state = np.empty(0)
        if state.ndim != 1 or not state.size:
            raise BrokenEnv(f"returned {given!r:.80} from {RESTART}(). It must be a flat array of numbers.")
        self.state_size = self.state_size or state.size
        check_state_sizes({self.state_size, state.size})
        check_finite(state, f"{RESTART}()")
        return state

    def reset_to(self, ids: list[int], states: np.ndarray) -> np.ndarray:
        """Through `reset`, so that every wrapper begins a new episode."""
        with self.seeding.turns() as turn:
            for i, state in zip(ids, states, strict=True):
                if turn:
                    turn(i)
                self.obs[i], self.unplayed[i] = self.restart(i, **{RESTART: state.copy()}), False
                if not np.allclose(self.state_of(i), state, rtol=1e-4, atol=1e-6):
                    raise BrokenEnv(
                        f"is in another state than the one that reset() got as options['{RESTART}']. Set that state "
                        f"in reset(), and pass the options on in every wrapper. {NO_RESTARTS}"
                    )
        check_finite(self.obs, "observation")
        return self.obs[ids]

    def track_clearance(self) -> None:
        self.tracking = True

    def flatten(self, obs: Any) -> Any:
        if type(obs) is np.ndarray and obs.shape == self.box_shape and (not self.image or obs.dtype == np.uint8):
            return obs.ravel()
        check_fit(self.space, obs)
        flat: Any = spaces.flatten(self.space, obs)
        if self.image and not np.array_equal(flat, np.ravel(obs)):
            raise BrokenEnv("returned an image that is not of whole numbers from 0 to 255, as its uint8 space says.")
        return flat

    def step(self, data: bytes, repeat: int) -> tuple[Any, ...]:
        """The fields of a `Step`. Actions come as bytes, which both major versions of NumPy can read."""
        count, ages, flatten = len(self.envs), self.ages, self.flatten
        array = np.frombuffer(data, self.actions.dtype).reshape(count, *self.actions.shape)
        discrete = isinstance(self.actions, spaces.Discrete)
        actions = array.tolist() if discrete else list(array.copy())  # an environment may change its action
        limit = self.horizon or LONGEST_EPISODE
        rewards, steps, costs = [0.0] * count, [repeat] * count, [0.0] * (count * repeat)
        ends = np.zeros((2, count), bool)
        final_obs = np.empty_like(self.obs)
        shape = None if self.image else self.box_shape
        shaped = final_obs.reshape(count, *(shape or (-1,)))
        extras = Extras(count, repeat, self.tracking)
        with self.seeding.turns() as turn:
            for i, env in enumerate(self.envs):
                if turn:
                    turn(i)
                for k in range(repeat):
                    result = env.step(array[i].copy() if k and not discrete else actions[i])
                    if len(result) == 5:
                        obs, reward, terminated, truncated, info = result
                        if "cost" not in info:
                            raise BrokenEnv('gave no cost. Put it in info["cost"] at every step, 0 when safe.')
                        cost = info["cost"]
                        if len(info) > 1:
                            extras.note(i, k, info)
                    elif len(result) == 6:
                        obs, reward, cost, terminated, truncated, info = result
                        if info:
                            extras.note(i, k, info)
                    else:
                        raise BrokenEnv(
                            f"returned {len(result)} values from step(). It must return (observation, reward, "
                            "terminated, truncated, info), or six values with the cost third."
                        )
                    rewards[i] += float(reward) if isinstance(reward, SCALARS) else number(reward, "reward")
                    costs[i * repeat + k] = cost if isinstance(cost, SCALARS) else number(cost, "cost")
                    ages[i] += 1
                    if terminated or truncated or ages[i] >= limit:
                        if not (terminated or truncated or self.cut):
                            raise BrokenEnv(
                                f"ran {limit:,} steps and its episode never ended. Give it a time limit: env.horizon, "
                                "max_episode_steps in gymnasium.register, or TimeLimit as its outermost wrapper."
                            )
                        ends[0, i], ends[1, i] = bool(terminated), bool(truncated) or ages[i] == self.cut
                        steps[i] = k + 1
                        final_obs[i] = flatten(obs)
                        self.obs[i] = self.restart(i)
                        break
                else:
                    if type(obs) is np.ndarray and obs.shape == shape:  # the usual case, without a call
                        shaped[i] = obs
                    else:
                        final_obs[i] = flatten(obs)
        ended = ends[0] | ends[1]
        self.unplayed = ended.tolist()
        restarted = any(self.unplayed)
        np.copyto(self.obs, final_obs, where=~ended[:, None] if restarted else True)
        reward_array, cost_array = np.array(rewards), np.array(costs, float).reshape(count, repeat)
        for values, name in ((final_obs, "observation"), (reward_array, "reward"), (cost_array, "cost")):
            check_finite(values, name)
        if restarted:
            check_finite(self.obs, "observation")
        next_obs = self.obs.copy() if restarted else final_obs
        return next_obs, reward_array, cost_array, np.array(steps), ends[0], ends[1], final_obs, *extras.arrays()

    def close(self) -> None:
        while self.envs:
            env = self.envs.pop()
            if hasattr(env, "close"):
                env.close()


class Extras:
    """Gathers the named costs, the clearance and the other numbers in the `info` of one step of all the copies."""

    def __init__(self, count: int, repeat: int, tracking: bool) -> None:
        self.count, self.repeat = count, repeat
        self.clearance = np.full(count, np.inf) if tracking else None
        self.costs: dict[str, np.ndarray] = {}
        self.info: dict[str, list[float]] = {}

    def note(self, i: int, k: int, info: Mapping) -> None:
        if self.clearance is not None and "clearance" in info:
            if math.isnan(clearance := number(info["clearance"], "clearance")):
                raise BrokenEnv("returned NaN as its clearance. Give infinity where nothing is near.")
            self.clearance[i] = min(self.clearance[i], clearance)
        for key, value in info.items():
            if key in self.info and isinstance(value, SCALARS):
                self.info[key][i] = value
            elif key == "cost" or not isinstance(key, str):
                pass
            elif key.startswith("cost_"):
                if key[5:] not in self.costs:
                    self.costs[key[5:]] = np.zeros((self.count, self.repeat))
                try:
                    self.costs[key[5:]][i, k] = value if isinstance(value, SCALARS) else number(value, key)
                except (BrokenEnv, ValueError):
                    self.costs[key[5:]][i, k] = np.nan  # a fault only if someone relies on this cost
            elif isinstance(value, SCALARS) and np.isfinite(float(value)):
                self.info[key] = [np.nan] * self.count
                self.info[key][i] = value
            elif key == "clearance":  # so that a survey sees that there is one
                self.info.setdefault(key, [np.nan] * self.count)

    def arrays(self) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray], np.ndarray | None]:
        return self.costs, {key: np.array(values, float) for key, values in self.info.items()}, self.clearance
