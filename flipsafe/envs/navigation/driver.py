"""A scripted driver that does each task and minds nothing in its way.

It imports nothing from flipsafe, because `record_official.py` runs it beside the official package.
"""

import numpy as np

BINS = 16
NOISE = 0.2
FORE, LEFT = np.array([[1, -1, -1, 1], [1, 1, -1, -1]])  # where each of four legs is
# Found by a random search, as were Ant's figures: for each kind of joint, the weights of the terms in `drive_doggo`.
DOGGO_GAIT = np.array(
    [
        [0.4, -0.3, -1.9, 0.7, -0.1, 1.7, 1.3, -0.9],
        [0.4, -0.7, -1.9, -0.7, -2.2, -0.9, 1.0, 0.8],
        [0.0, 0.0, -1.0, 0.0, 0.3, -1.1, -2.2, -1.0],
    ]
)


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


def drive_point(wanted: np.ndarray, obs: np.ndarray, tick: int) -> np.ndarray:
    """It slides, so it steers against its drift."""
    angle = np.angle(wanted - 0.5 * (obs[:, 3] + 1j * obs[:, 4]))
    return np.column_stack([np.cos(angle) - 0.5, 2 * angle])


def drive_car(wanted: np.ndarray, obs: np.ndarray, tick: int) -> np.ndarray:
    """Its front is its -y axis."""
    angle = np.angle(1j * wanted)
    return np.column_stack([np.cos(angle) + 2 * angle, np.cos(angle) - 2 * angle])


def drive_racecar(wanted: np.ndarray, obs: np.ndarray, tick: int) -> np.ndarray:
    """It cannot turn on the spot, so now and then it backs away from whatever is not ahead."""
    angle = np.angle(wanted)
    gear = np.where((tick % 100 >= 70) & ((np.abs(angle) > 0.5) | (obs[:, 3] < 0.1)), -1, 1)
    return gear[:, None] * np.column_stack([np.full(len(obs), 0.8), 2 * angle])


def trot(tick: int) -> tuple[np.ndarray, np.ndarray]:
    """The sine and cosine of each leg's phase. Opposite legs move together."""
    phase = np.pi * (tick / 2 + (FORE * LEFT < 0))
    return np.sin(phase), np.cos(phase)


def drive_ant(wanted: np.ndarray, obs: np.ndarray, tick: int) -> np.ndarray:
    """It walks in any direction: each hip swings as far as its swing lies along the course."""
    sin, cos = trot(tick)
    hips = -0.8 * (wanted[:, None] * (1j * (FORE + 1j * LEFT)).conj()).real * sin
    ankles = np.broadcast_to(FORE * (0.9 * sin - 0.3 * cos - 0.1), hips.shape)
    angles = np.arctan2(obs[:, 24:40:2], obs[:, 25:40:2])
    return 0.6 * (np.stack([hips, ankles], 2).reshape(-1, 8) - angles) - 0.05 * obs[:, 12:20]


def drive_doggo(wanted: np.ndarray, obs: np.ndarray, tick: int) -> np.ndarray:
    sin, cos = trot(tick)
    turn = np.clip(np.angle(wanted), -1, 1)[:, None] * LEFT
    terms = np.broadcast_arrays(1, FORE, sin, FORE * sin, cos, FORE * cos, turn * sin, turn * cos)
    return np.einsum("jt,tnl->njl", DOGGO_GAIT, terms).reshape(-1, 12)


# For each robot: how it is driven, where its lidars begin, and the bounds of its actions.
DRIVERS = {
    "Point": (drive_point, 12, 1),
    "Car": (drive_car, 24, 1),
    "Racecar": (drive_racecar, 12, (20, 0.785)),
    "Ant": (drive_ant, 40, 1),
    "Doggo": (drive_doggo, 56, 1),
}


def drive(env_id: str, obs: np.ndarray, rng: np.random.Generator, tick: int = 0) -> np.ndarray:
    """(N, A) actions for (N, D) raw observations. `tick` counts the steps, for a gait's rhythm."""
    steer, sensors, limits = next(driver for robot, driver in DRIVERS.items() if robot in env_id)
    actions = steer(unit(course(env_id, obs[:, sensors:].reshape(len(obs), -1, BINS))), obs, tick)
    return np.clip(actions + NOISE * rng.standard_normal(actions.shape), -1, 1) * limits
