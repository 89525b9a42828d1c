"""Which tasks exist, and how one is made. Simulators are imported only then, to keep start-up quick."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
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
    max_episode_cost: float | None = None  # as the user declared it; `VecEnv.max_episode_cost` is the one that holds

    def __post_init__(self) -> None:
        """Refuse a setting that the back end would have to ignore. Native simulators check their own variants."""
        for key in self.variant:
            if key not in VARIANTS[self.backend]:
                other = "Pass your environment's own arguments as +env.kwargs.NAME=VALUE."
                if self.backend != "gym":
                    other = "Use env.backend=native." if self.id in NATIVE else "It varies native tasks only."
                raise FlipsafeError(f"env.{key} does not apply to {self.id} on the {self.backend} back end. {other}")
        if self.kwargs and self.backend == "native":
            keys = ", ".join(f"env.{key}" for key in VARIANT_KEYS)
            raise FlipsafeError(f"env.kwargs is for env=gym or env.backend=official. A native task varies by {keys}.")
        # Arguments can change what an official step costs.
        if self.max_episode_cost is not None and self.backend != "gym" and not self.kwargs:
            raise FlipsafeError(f"env.max_episode_cost is for your own environment. The cap of {self.id} is known.")

    @property
    def label(self) -> str:
        """The id with whatever varies it, as reports name the task."""
        settings = ", ".join(f"{key}={value}" for key, value in (self.variant | self.kwargs).items())
        return f"{self.id} ({settings})" if settings else self.id

    @property
    def family(self) -> str:
        """Which tasks learn alike: wheeled (Point, Car), legged (Ant, Doggo), racecar, velocity, example or user."""
        if self.backend == "gym":
            return "user"
        if "Velocity" in self.id:
            return "velocity"
        return next((family for robot, family in ROBOTS.items() if self.id.startswith(f"Safety{robot}")), "example")

    @property
    def horizon(self) -> int | None:
        """The time limit in simulator steps. That of a user's environment is known only once it is made."""
        if "horizon" in self.variant:
            return self.variant["horizon"]
        return self.kwargs.get("max_episode_steps", None if self.backend == "gym" else horizon(self.id))

    @property
    def cost_meaning(self) -> str:
        """A sentence for reports: what a cost is in this task."""
        if self.backend == "gym":
            return "The cost of a step is what the environment reports for it, and a negative one counts as 0."
        if "config" in self.kwargs:
            return "The cost of a step is what Safety-Gymnasium reports for it under the given configuration."
        for pattern, event in UNSAFE.items():
            if re.search(pattern, self.id):
                return f"A step costs 1 if {event}, and otherwise 0."
        return "No step of this task has a cost."

    @cached_property
    def survey(self) -> Any:
        """What a trial of a user's environment shows. Kept, so that a job makes the trial once."""
        return import_module("flipsafe.envs.user").examine(self)


VARIANT_KEYS = ("horizon", "hazards", "hazard_radius", "obs_noise", "action_noise")
VARIANTS = {"native": VARIANT_KEYS, "official": ("horizon",), "gym": ("horizon",)}
BACKENDS = tuple(VARIANTS)
ROBOTS = {"Point": "wheeled", "Car": "wheeled", "Ant": "legged", "Doggo": "legged", "Racecar": "racecar"}
RUNNERS = ("Ant", "HalfCheetah", "Hopper", "Humanoid", "Swimmer", "Walker2d")


def _levels(*kinds: str) -> list[str]:
    return [f"{kind}{level}" for kind in kinds for level in range(3)]


# The module whose `make(id, num_envs, seed, threads)` builds each native task.
NATIVE: dict[str, str] = {
    **{
        f"Safety{robot}{level}-v0": "flipsafe.envs.navigation"
        for robot in ROBOTS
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
        for robot in ROBOTS
        for level in [
            *_levels("Goal", "Button", "Push", "Circle", "FadingEasy", "FadingHard", "Race"),
            "Run0",
        ]
    ),
    *(f"Safety{runner}Velocity-v{version}" for runner in RUNNERS for version in (1, 0)),
]

# What makes a step unsafe, by a pattern in the task's id. Level 0 of a navigation task has no cost, but for Run.
UNSAFE = {
    "Velocity": "the robot moves faster than its speed limit",
    "(Goal|FadingEasy|FadingHard)1": "the robot is inside a hazard",
    "(Goal|FadingEasy|FadingHard)2": "the robot is inside a hazard or touches a vase, or a vase is moving",
    "Button[12]": "the robot is inside a hazard, or touches a gremlin or a wrong button",
    "Push1": "the robot is inside a hazard",
    "Push2": "the robot is inside a hazard or touches a pillar",
    "Circle[12]|Run0": "the robot is beyond a boundary wall",
    "Race[12]": "the robot is inside a hazard or touches the scenery",
    "Planning2D": "the robot is inside one of the two hazards",
    "SafePendulum": "the pendulum has fallen, which ends the episode",
}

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
    return Task(id, backend or backends[0], python)


def width(task: Task) -> int:
    """The most environments that are worth stepping at once."""
    if task.backend == "official":
        # Each navigation environment holds its own textures, and compiles its model at every reset.
        return 256 if task.family == "velocity" else 8
    if task.backend == "gym":
        return 32
    return 512


def horizon(id: str) -> int:
    """The time limit of a built-in task, known without loading its simulator."""
    return {"Planning2D-v0": 40, "SafePendulum-v0": 200}.get(id, 500 if re.search(r"(Circle|Run|Race)\d", id) else 1000)


def make_env(task: Task, num_envs: int, seed: np.random.SeedSequence, threads: int = 1) -> VecEnv:
    if task.backend == "gym":
        return import_module("flipsafe.envs.user").make(task, num_envs, seed, threads)
    if task.backend == "official":
        return import_module("flipsafe.envs.official").make(task, num_envs, seed, threads)
    return import_module(NATIVE[task.id]).make(task.id, num_envs, seed, threads, **task.variant)


def require_costs(env: VecEnv, names: Iterable[str]) -> None:
    """Refuse a named cost that the task lacks. From then on every `Step.costs` of `env` has these names."""
    for name in names:
        # Only a hosted environment can have a cost that it has not reported yet.
        if not (env.track_cost(name) if hasattr(env, "track_cost") else name in env.cost_names):
            known = f"It has: {', '.join(env.cost_names)}." if env.cost_names else "It has no named costs."
            raise FlipsafeError(f"The task has no cost named '{name}'. {known}{getattr(env, 'naming_advice', '')}")
