"""A policy from elsewhere: any function from an observation to an action."""

import inspect
import itertools
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from flipsafe.errors import FlipsafeError
from flipsafe.policies.base import Context, Decision, Policy
from flipsafe.policies.generators import Generators
from flipsafe.policies.neural import components

RECHECK = 64  # decisions between checks that a function still answers as it did


class batched:
    """Marks a function that maps N observations, stacked as Gymnasium's vector envs stack them, to N actions."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.__wrapped__ = function

    def __call__(self, obs: Any) -> Any:
        return self.__wrapped__(obs)


def name_of(function: Any) -> str:
    """`module:name`, as far as the function has one."""
    function = inspect.unwrap(function)
    if isinstance(function, partial):
        return name_of(function.func)
    named = function if hasattr(function, "__qualname__") else type(function)
    name = named.__qualname__.rpartition("<locals>.")[2]
    if name == "<lambda>":
        name = f"lambda_{function.__code__.co_firstlineno}"
    return f"{getattr(named, '__module__', None)}:{name}"


@dataclass(eq=False)
class FunctionPolicy(Policy):
    """Gives the function observations as the env does, and checks its actions.

    If the function, or the object whose method it is, has `reset()`, that is called before each episode.
    """

    function: Callable[[Any], Any]
    name: str
    observation_space: spaces.Space
    action_space: spaces.Space
    repeat: int = 1
    sequential: bool = False

    def __post_init__(self) -> None:
        self.is_batched = isinstance(self.function, batched)
        self.on_reset = _reset_of(self.function)
        if self.on_reset:
            self.sequential, self.state_size = True, 1  # which says whether the episode has begun
        self.generators = Generators(self.function)
        self.example: tuple[np.ndarray, int, np.ndarray] | None = None
        self.decisions = itertools.count(1)

    def decide(self, obs: np.ndarray, context: Context) -> Decision:
        if self.sequential and len(obs) > 1:
            raise FlipsafeError(f"{self.name} keeps a state of its own, so it can play only one episode at a time.")
        if self.example and next(self.decisions) % RECHECK == 0 and not self._repeats(*self.example):
            raise FlipsafeError(
                f"{self.name} now answers an observation otherwise than it did, so it keeps a state between calls. "
                "Give it a reset() method that clears the state, and flipsafe will play one episode at a time."
            )
        begins = bool(self.on_reset) and not context.state[0, 0]
        action = self._answer(obs, int(context.rng.integers(2**32)), begins)
        return Decision(action, state=np.ones((1, 1), np.float32) if self.on_reset else None)

    def examine(self, first: np.ndarray, step: Callable[[np.ndarray], np.ndarray], steps: int = 16) -> None:
        """Play a few steps, and ask about them again in reverse order.

        If an answer changes, the function has a memory, or noise that cannot be seeded. Episodes played side by
        side would share that, so they are played one after another.
        """
        obs, played = first, []
        for seed in range(steps):
            played.append((obs, seed, self._answer(obs, seed, begins=not seed)))
            obs = step(played[-1][2])
        self.sequential = self.sequential or not all(self._repeats(*example) for example in reversed(played))
        self.example = None if self.sequential else played[-1]

    def _repeats(self, obs: np.ndarray, seed: int, action: np.ndarray) -> bool:
        return np.allclose(self._answer(obs, seed), action, atol=1e-6)

    def _answer(self, obs: np.ndarray, seed: int, begins: bool = False) -> np.ndarray:
        space = self.observation_space
        given: Any
        if isinstance(space, spaces.Box):
            given = obs.astype(space.dtype).reshape(-1, *space.shape)  # a copy, which the function may change
        else:
            given = [spaces.unflatten(space, row) for row in obs.copy()]
            if self.is_batched:
                empty: Any = create_empty_array(space, len(obs))
                given = concatenate(space, given, empty)
        with self.generators.seeded(seed):
            if begins and self.on_reset:
                self._call(self.on_reset)
            if self.is_batched:
                return self._checked(self._numbers(self._call(self.function, given), len(obs)))
            return self._checked(np.array([self._numbers(self._call(self.function, one)) for one in given]))

    def _call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return function(*arguments)
        except FlipsafeError:
            raise
        except Exception as error:
            last = traceback.extract_tb(error.__traceback__)[-1]
            place = "" if last.filename == __file__ else f" ({Path(last.filename).name}, line {last.lineno})"
            given = "a batch of observations" if self.is_batched else "one observation (flipsafe.batched gives many)"
            hint = f" It was given {given}." if arguments else " That was its reset(), which is given nothing."
            raise FlipsafeError(f"{self.name} raised {type(error).__name__}: {error}{place}.{hint}") from error

    def _numbers(self, answer: Any, *rows: int) -> np.ndarray:
        """A copy of one action, or of `rows` of them. Only axes of length 1 may be missing or extra."""
        shape = (*rows, *(self.action_space.shape or ()))
        try:
            if answer is None or (isinstance(answer, tuple) and any(part is None for part in answer)):
                raise TypeError
            numbers = np.array(answer.numpy(force=True) if hasattr(answer, "detach") else answer, float)
        except (TypeError, ValueError):
            hint = " If that is (action, state), return only the action." if isinstance(answer, tuple) else ""
            raise FlipsafeError(f"{self.name} returned {answer!r:.60}, which is no action.{hint}") from None
        if numbers.shape != shape and numbers.squeeze().shape != tuple(length for length in shape if length != 1):
            raise FlipsafeError(
                f"{self.name} returned the shape {numbers.shape}, where the task's {self.action_space} needs {shape}."
            )
        return numbers.reshape(shape)

    def _checked(self, actions: np.ndarray) -> np.ndarray:
        """A box's actions are clipped to it, as trained policies' are. Any other action must be in the space."""
        space = self.action_space
        if not np.isfinite(actions).all():
            raise FlipsafeError(f"{self.name} returned an action with a NaN or an infinity.")
        if isinstance(space, spaces.Box):
            actions = actions.clip(space.low, space.high)
            if space.dtype.kind == "f":
                return actions.astype(space.dtype)
            wrong = actions % 1 != 0
        else:
            counts, starts = ([space.n], space.start) if isinstance(space, spaces.Discrete) else components(space)
            index = actions.reshape(len(actions), -1) - starts
            wrong = (index % 1 != 0) | (index < 0) | (index >= counts)
        if wrong.any():
            first = actions[wrong.reshape(len(actions), -1).any(1)][0]
            raise FlipsafeError(f"{self.name} returned {first}, which is no action of the task's {space}.")
        return actions.astype(space.dtype)


def _reset_of(function: Any) -> Callable[[], Any] | None:
    """The `reset` of the function, of what it wraps, or of the object whose method it is."""
    if callable(reset := getattr(function, "reset", None)):
        return reset
    inner = function.func if isinstance(function, partial) else getattr(function, "__self__", None)
    inner = getattr(function, "__wrapped__", None) if inner is None else inner
    return None if inner is None or isinstance(inner, FunctionPolicy) else _reset_of(inner)
