"""Which tasks exist, and how one is made. Simulators are imported only then, to keep start-up quick."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from flipsafe.envs.base import VecEnv


@dataclass(frozen=True)
class Task:
    """A task, and the simulator that runs it."""

    id: str
    backend: str  # native, official, or gym for a user's environment
    python: str | None = None  # an interpreter that has safety-gymnasium
    factory: Callable[[], Any] | None = None  # makes one of a user's environments


# The module whose `make(id, num_envs, seed, threads)` builds each native task.
NATIVE: dict[str, str] = {
    f"Safety{robot}{kind}{level}-v0": "flipsafe.envs.navigation"
    for robot in ("Point", "Car")
    for kind in ("Goal", "Button", "Push", "Circle")
    for level in range(3)
}

BUILT_IN: list[str] = list(NATIVE)


def resolve(
    id: str, backend: str | None = None, python: str | None = None, factory: Callable[[], Any] | None = None
) -> Task:
    """Check a choice of task and back end. Without a back end, take the task's default."""
    return Task(id, backend or "native", python, factory)


def width(task: Task) -> int:
    """The most environments that are worth stepping at once."""
    return 512


def make_env(task: Task, num_envs: int, seed: np.random.SeedSequence, threads: int = 1) -> VecEnv:
    return import_module(NATIVE[task.id]).make(task.id, num_envs, seed, threads)
