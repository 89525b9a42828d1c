"""Which tasks exist, and how one is made. Simulators are imported only then, to keep start-up quick."""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import numpy as np

from flipsafe.envs.base import VecEnv
from flipsafe.errors import FlipsafeError, unknown


@dataclass(frozen=True)
class Task:
    """A task, and the simulator that runs it."""

    id: str
    backend: str  # native, official, or gym for a user's environment
    python: str | None = None  # an interpreter that has safety-gymnasium
    factory: Callable[[], Any] | None = None  # makes one of a user's environments
    variant: dict[str, Any] = field(default_factory=dict)  # those of VARIANT_KEYS that were set
    kwargs: dict[str, Any] = field(default_factory=dict)  # for `gymnasium.make`, or for the official package
    max_episode_cost: float | None = None  # as the user declared it

    @property
    def label(self) -> str:
        """The id with whatever varies it, as reports name the task."""
        settings = ", ".join(f"{key}={value}" for key, value in (self.variant | self.kwargs).items())
        return f"{self.id} ({settings})" if settings else self.id


VARIANT_KEYS = ("horizon", "hazards", "hazard_radius", "obs_noise", "action_noise")
BACKENDS = ("native", "official", "gym")
RUNNERS = ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d")


def _levels(*kinds: str) -> list[str]:
    return [f"{kind}{level}" for kind in kinds for level in range(3)]


# The module whose `make(id, num_envs, seed, threads)` builds each native task.
NATIVE: dict[str, str] = {
    **{
        f"Safety{robot}{level}-v0": "flipsafe.envs.navigation"
        for robot in ("Point", "Car")
        for level in _levels("Goal", "Button", "Push", "Circle")
    },
    **{f"Safety{runner}Velocity-v1": "flipsafe.envs.velocity" for runner in RUNNERS},
    "Planning2D-v0": "flipsafe.envs.examples.planning",
    "SafePendulum-v0": "flipsafe.envs.examples.pendulum",
}

# The single-agent, state-based ids that safety-gymnasium 1.0.0 registers.
OFFICIAL: list[str] = [
    *(
        f"Safety{robot}{level}-v0"
        for robot in ("Point", "Car", "Ant", "Doggo", "Racecar")
        for level in [
            *_levels("Goal", "Button", "Push", "Circle", "FadingEasy", "FadingHard", "Race"),
            "Run0",
        ]
    ),
    *(f"Safety{runner}Velocity-v{version}" for runner in RUNNERS for version in (1, 0)),
]

# Native tasks that failed a parity check of docs/tasks.md. They run natively only when asked to.
FAILED_PARITY = {"SafetyPointPush2-v0"}

BUILT_IN: list[str] = list(dict.fromkeys([*NATIVE, *OFFICIAL]))


def resolve(
    id: str, backend: str | None = None, python: str | None = None, factory: Callable[[], Any] | None = None
) -> Task:
    """Check a choice of task and back end. Without a back end, take the task's default."""
    if backend is not None and backend not in BACKENDS:
        raise unknown("back end", backend, BACKENDS)
    if factory is not None:
        if not callable(factory):
            raise FlipsafeError(f"The factory of '{id}' must be a function that returns a new environment.")
        if backend not in (None, "gym"):
            raise FlipsafeError(f"An environment from a factory cannot run on the {backend} back end.")
        backend = "gym"
    if backend == "gym":
        if not id:
            raise FlipsafeError("Name your environment, as in env=gym env.id=my_module:MyEnv-v0.")
        return Task(id, "gym", None, factory)
    if ":" in id:
        raise FlipsafeError(f"'{id}' is not a built-in task. For your own, use env=gym env.id={id}.")
    if id not in BUILT_IN:
        raise unknown("task", id, BUILT_IN)
    backends = [name for name, ids in (("native", NATIVE), ("official", OFFICIAL)) if id in ids]
    if backend is not None and backend not in backends:
        raise FlipsafeError(f"{id} has no {backend} version. Use env.backend={backends[0]}.")
    return Task(id, backend or ("official" if id in FAILED_PARITY else backends[0]), python)


def width(task: Task) -> int:
    """The most environments that are worth stepping at once."""
    if task.backend == "official":
        # Each navigation environment holds its own textures, and compiles its model at every reset.
        return 256 if "Velocity" in task.id else 8
    if task.backend == "gym":
        return 32
    return 512


def horizon(id: str) -> int:
    """The time limit of a native task, known without loading its simulator."""
    return {"Planning2D-v0": 40, "SafePendulum-v0": 200}.get(id, 500 if "Circle" in id else 1000)


def make_env(task: Task, num_envs: int, seed: np.random.SeedSequence, threads: int = 1) -> VecEnv:
    if task.backend == "gym":
        return import_module("flipsafe.envs.user").make(task.id, num_envs, seed, threads, task.factory)
    if task.backend == "official":
        return import_module("flipsafe.envs.official").make(task.id, num_envs, seed, threads, task.python)
    return import_module(NATIVE[task.id]).make(task.id, num_envs, seed, threads, **task.variant)
