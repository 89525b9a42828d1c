"""Safety-Gymnasium's navigation tasks for Point and Car, many environments at a time."""

import numpy as np

from flipsafe.envs.navigation.env import Navigation
from flipsafe.envs.navigation.robots import ROBOTS
from flipsafe.envs.navigation.tasks import TASKS
from flipsafe.errors import unknown

IDS = {
    f"Safety{robot}{task}{level}-v0": (robot, task, level) for robot in ROBOTS for task in TASKS for level in range(3)
}


def make(id: str, num_envs: int, seed: np.random.SeedSequence, threads: int = 1) -> Navigation:
    if id not in IDS:
        raise unknown("navigation task", id, IDS)
    robot, task, level = IDS[id]
    return Navigation(ROBOTS[robot], TASKS[task](level, robot), num_envs, seed, threads)
