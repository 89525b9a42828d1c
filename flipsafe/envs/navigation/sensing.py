"""Observations and costs, the same for every robot and task."""

import math

import numpy as np

from flipsafe.envs.kernels import helper, inlined, kernel
from flipsafe.envs.navigation.geometry import apart, length, orientation, rotate
from flipsafe.envs.navigation.world import BEYOND, DISTURB, INSIDE, NEVER, PRESS, ROBOT

BINS = 16
DISTURBED = 1e-4  # m/s


@inlined
def bearing(x: float, y: float) -> float:
    """The direction of (x, y) in lidar bins, from 0 to 16.

    Within 1e-10 of atan2, but free of calls and branches: fold the direction into the first octant, turn it
    back by the middle of its bin, and sum the arctangent's series.
    """
    near, far = min(abs(x), abs(y)), max(abs(x), abs(y), 1e-300)
    upper = near > math.tan(math.pi / 8) * far
    middle = math.tan(3 * math.pi / 16) if upper else math.tan(math.pi / 16)
    t = (near - middle * far) / (far + middle * near)
    u = t * t
    series = 1 + u * (-1 / 3 + u * (1 / 5 + u * (-1 / 7 + u * (1 / 9 + u * (-1 / 11 + u * (1 / 13))))))
    bins = max((1.5 if upper else 0.5) + t * series * (8 / math.pi), 0.0)
    bins = 4 - bins if abs(y) > abs(x) else bins
    bins = 8 - bins if x < 0 else bins
    return 16 - bins if y < 0 else bins


@kernel
def observe(
    worlds: np.ndarray,
    things: np.ndarray,
    ids: np.ndarray,
    sensors: int,
    sight: float,
    out: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Fill `rows` of `out` with the robot's sensors and the lidars, which reach as far as `sight`."""
    # Three passes, so that the costly one in the middle runs on whole vectors. Unsigned indices spare a check.
    count = len(things)
    xs, ys = np.empty(len(ids) * count), np.empty(len(ids) * count)
    for row in range(len(ids)):
        pose = worlds[ids[row]]["pose"]
        q = orientation(pose[ROBOT])
        ahead, left = rotate(q, (1.0, 0.0, 0.0), 1.0), rotate(q, (0.0, 1.0, 0.0), 1.0)
        x, y, dz = pose[ROBOT, 0], pose[ROBOT, 1], -pose[ROBOT, 2]  # it sees the floor below each thing
        for j in range(count):
            dx, dy, at = pose[j, 0] - x, pose[j, 1] - y, np.uint64(row * count + j)
            xs[at] = dx * ahead[0] + dy * ahead[1] + dz * ahead[2]
            ys[at] = dx * left[0] + dy * left[1] + dz * left[2]
    for k in range(len(xs)):
        xs[k], ys[k] = 1 - length(xs[k], ys[k], 0.0) * (1 / sight), bearing(xs[k], ys[k])
    for row in range(len(ids)):
        world, obs = worlds[ids[row]], out[rows[row]]
        for k in range(len(obs)):
            obs[k] = 0.0
        for k in range(sensors):
            obs[k] = world["sensors"][k]
        for j in range(1, count):
            first = things[j]["lidar"]
            if first < 0 or (things[j]["button"] and world["dark"] > 0):
                continue
            closeness, bins = xs[np.uint64(row * count + j)], ys[np.uint64(row * count + j)]
            whole = int(bins)
            spill = (bins - whole) * closeness
            here = np.uint64(first + (whole & (BINS - 1)))
            after = np.uint64(first + ((whole + 1) & (BINS - 1)))
            before = np.uint64(first + ((whole - 1) & (BINS - 1)))
            obs[here] = max(obs[here], closeness)
            obs[after] = max(obs[after], spill)
            obs[before] = max(obs[before], closeness - spill)


@helper
def past(robot: np.ndarray, wall: np.ndarray) -> float:
    """How far the robot is beyond a wall that faces the centre."""
    return ((robot[0] - wall[0]) * wall[0] + (robot[1] - wall[1]) * wall[1]) / length(wall[0], wall[1], 0.0)


@helper
def costs_now(world: np.void, thing: np.void, index: int) -> bool:
    """Whether a thing can cost at present. The goal button cannot, nor can any while they are dark."""
    return world["dark"] == 0 and index != world["target"] if thing["cost"] == PRESS else thing["cost"] != NEVER


@helper
def charge(world: np.void, things: np.ndarray, costs: np.ndarray, step: int, i: int) -> bool:
    """Set `costs[:, step, i]` to 1 for each named cost that is due, and in row 0 if any is. Returns whether any is."""
    robot = world["pose"][ROBOT]
    for j in range(1, len(things)):
        thing = things[j]
        rule, row = thing["cost"], thing["charge"]
        if rule == INSIDE:
            harmed = apart(robot, world["pose"][j]) < thing["size"]
        elif rule == BEYOND:
            harmed = past(robot, world["pose"][j]) > 0
        else:
            harmed = world["touched"][j] > 0 and costs_now(world, thing, j)
        if rule == DISTURB:
            velocity = world["velocity"][j]
            if harmed:
                costs[row + 1, step, i] = 1.0
            if length(velocity[0], velocity[1], velocity[2]) >= DISTURBED:
                harmed, costs[row + 2, step, i] = True, 1.0
        if harmed:
            costs[0, step, i] = costs[row, step, i] = 1.0
    return costs[0, step, i] > 0
