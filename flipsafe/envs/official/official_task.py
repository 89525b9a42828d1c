# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy<2"]
# ///
"""Makes one official environment inside a worker. uv builds the workers' Python from the lines above."""

from typing import Any

import numpy as np
import safety_gymnasium


def bears_on_damage(sensor: str, task: Any) -> bool:
    """The robot's own motion, and the lidars of whatever can hurt it."""
    # No lidar sees the walls of Circle and Run, so there the robot must know its place and heading.
    walled = hasattr(task, "circle") or hasattr(task, "sigwalls")
    if sensor.endswith("_lidar"):
        return walled or getattr(task, sensor.removesuffix("_lidar")).is_constrained
    if sensor == "magnetometer":
        return walled
    return sensor != "accelerometer" and not sensor.startswith("ball") and not sensor.endswith("_comp")


def make(id: str) -> Any:
    env = safety_gymnasium.make(id, disable_env_checker=True)  # the host makes its own checks
    if hasattr(env.unwrapped, "task"):
        sensors = env.unwrapped.obs_space_dict
        chosen = [bears_on_damage(name, env.unwrapped.task) for name in sensors]
        sizes = [np.prod(space.shape) for space in sensors.values()]
        env.safety_inputs = np.repeat(chosen, sizes).nonzero()[0]
    return env
