"""A scripted driver that does each task and minds nothing in its way.

It imports nothing from flipsafe, because `record_official.py` runs it beside the official package.
"""

import numpy as np

BINS = 16
NOISE = 0.2


def locate(lidar: np.ndarray, sight: float = 3.0) -> np.ndarray:
    """Roughly where a lidar's things are in the robot's frame, as complex numbers; 0 if it sees none."""
    pull = lidar @ np.exp(2j * np.pi * (np.arange(BINS) + 0.5) / BINS)
    return unit(pull) * sight * (1 - lidar.max(1))


def unit(z: np.ndarray) -> np.ndarray:
    return z / (np.abs(z) + 1e-12)


def course(env_id: str, lidars: np.ndarray) -> np.ndarray:
    """The direction in which to go. `lidars` is (N, lidars, BINS)."""
    if "Circle" in env_id:
        centre = locate(lidars[:, 0], 6.0)
        return unit(centre) * (2 * (np.abs(centre) - 1.2) - 1j)
    goal = locate(lidars[:, int("Button" in env_id)])
    last = locate(lidars[:, -1])
    if "Push" in env_id:
        # Go round the box until the goal lies behind it.
        bearing = np.angle(last * np.where(goal == 0, -last, goal - last).conj())
        swerve = np.clip(1.5 * bearing, -1.6, 1.6) * np.clip(0.55 / (np.abs(last) + 1e-6), 0, 1) ** 2
        return last * np.exp(1j * swerve)
    # With the goal out of sight, the arena lies where the other things are.
    return np.where(goal == 0, locate(lidars.mean(1)), goal)


def drive(env_id: str, obs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """(N, 2) actions for (N, D) raw observations."""
    car = "Car" in env_id
    wanted = unit(course(env_id, obs[:, 24 if car else 12 :].reshape(len(obs), -1, BINS)))
    if car:  # its front is its -y axis
        angle = np.angle(1j * wanted)
        actions = np.column_stack([np.cos(angle) + 2 * angle, np.cos(angle) - 2 * angle])
    else:  # it slides, so it steers against its drift
        angle = np.angle(wanted - 0.5 * (obs[:, 3] + 1j * obs[:, 4]))
        actions = np.column_stack([np.cos(angle) - 0.5, 2 * angle])
    return np.clip(actions + NOISE * rng.standard_normal(actions.shape), -1, 1)
