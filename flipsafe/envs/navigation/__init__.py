"""Safety-Gymnasium's navigation tasks, many environments at a time."""

from typing import Any

import numpy as np

from flipsafe.envs.navigation.env import Navigation
from flipsafe.envs.navigation.robots import ROBOTS
from flipsafe.envs.navigation.tasks import TASKS, with_hazards
from flipsafe.envs.variants import vary
from flipsafe.errors import unknown

IDS = {
    f"Safety{robot}{task}{level}-v0": (robot, task, level) for robot in ROBOTS for task in TASKS for level in range(3)
}


def make(id: str, num_envs: int, seed: np.random.SeedSequence, threads: int = 1, **variant: float) -> Any:
    """A `Navigation`, inside a `Noisy` if the variant has noise."""
    if id not in IDS:
        raise unknown("navigation task", id, IDS)
    robot, task, level = IDS[id]
    arena = TASKS[task](level, robot)

    def build(**hazards: Any) -> Navigation:
        return Navigation(ROBOTS[robot], with_hazards(arena, **hazards), num_envs, seed, threads)

    keys = ("hazards", "hazard_radius") if any(thing.role == "hazard" for thing in arena.things) else ()
    return vary(id, build, seed, variant, *keys)
