# /// script
# requires-python = "==3.10.*"
# dependencies = ["safety-gymnasium==1.0.0", "numpy<2"]
# ///
"""Makes one official environment inside a worker. uv builds the workers' Python from the lines above."""

from collections.abc import Iterator
from typing import Any

import gymnasium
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


def cost_names(task: Any) -> list[str]:
    """The package's `cost_*` keys. It gives them only once it runs, and that of the buttons only at times."""
    names = []
    for obstacle in task._obstacles:
        if not obstacle.is_constrained:
            continue
        if obstacle.name == "vases":
            parts = [part for part in ("displace", "velocity") if getattr(obstacle, f"{part}_cost")]
            names += ["vases", *(f"vases_{part}" for part in ("contact", *parts))]
        else:
            names.append("out_of_boundary" if obstacle.name == "sigwalls" else obstacle.name)
    return names + ["static_geoms_contact"] * bool(task.static_geoms_contact_cost)


class NamedCosts(gymnasium.Wrapper):
    """Leaves only the costs in `info`, and adds one for the vases as a whole."""

    def step(self, action: np.ndarray) -> Any:
        *outcome, info = self.env.step(action)
        costs = {key: value for key, value in info.items() if value and key.startswith("cost_") and key != "cost_sum"}
        if vases := [value for key, value in costs.items() if key.startswith("cost_vases_")]:
            costs["cost_vases"] = max(vases)
        return *outcome, costs


def dotted(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The package's keys, such as "hazards.num", from the nested ones that a command line gives."""
    for key, value in config.items():
        if isinstance(value, dict):
            yield from ((f"{key}.{part}", item) for part, item in value.items())
        else:
            yield key, value


def make(recipe: tuple[str, int, dict[str, Any]]) -> Any:
    id, horizon, kwargs = recipe
    config = kwargs.get("config", {})
    for key, other in (("num_steps", "env.horizon"), ("agent_name", "the task's id")):
        if key in config:
            raise ValueError(f"use {other} in place of the config's {key}.")
    arguments = {key: value for key, value in kwargs.items() if key != "config"}
    # The host makes its own checks.
    env: Any = NamedCosts(
        safety_gymnasium.make(id, **arguments | {"max_episode_steps": horizon, "disable_env_checker": True})
    )
    env.max_episode_cost = horizon  # a step costs 0 or 1
    task = getattr(env.unwrapped, "task", None)
    if config and task is None:
        raise ValueError("only navigation tasks take a config.")
    if task is not None:
        if config:
            # The package reads its config before most of the keys exist, and then overwrites some of the rest.
            task._parse(dict(dotted(config)))
            task.build_observation_space()
        task.num_steps = horizon
        sensors = env.unwrapped.obs_space_dict
        chosen = [bears_on_damage(name, task) for name in sensors]
        sizes = [np.prod(space.shape) for space in sensors.values()]
        env.safety_inputs = np.repeat(chosen, sizes).nonzero()[0]
        env.cost_names = cost_names(task)
        if not task.cost_conf.constrain_indicator:  # then a cost grows with depth or speed
            env.max_episode_cost = None
    return env
