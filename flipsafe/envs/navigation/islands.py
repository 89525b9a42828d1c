"""Which things a step needs, and how they pass between a world and a row of a MuJoCo batch.

A thing that rests, or follows its orbit, is asleep: it stays out of MuJoCo until something can reach it.
"""

import numpy as np

from flipsafe.envs.navigation.geometry import apart, copy, gap, length, travel
from flipsafe.envs.navigation.world import (
    FIXED,
    FREE,
    GHOST,
    GRAVITY,
    MOST_THINGS,
    ROBOT,
    TOWED,
    helper,
    kernel,
)

Array = np.ndarray
STILL = 2e-5  # m/s: a fifth of the speed at which a vase costs
DIVERGED = 1e6

# One world's step in MuJoCo.
PLAN = np.dtype(
    [
        ("loose", "i8"),  # how many free or towed things take part
        ("count", "i8"),  # how many things do: those, and then all the fixed ones or none
        ("members", "i8", MOST_THINGS),
        ("margin", "f8", MOST_THINGS),  # how far each body may move without meeting one that was left out
        ("inside", "u1", MOST_THINGS),
    ],
    align=True,
)
# Where fields begin in a row of a batch's state, and the robot's sizes.
COLUMNS = np.dtype(
    [
        (name, "i8")
        for name in ("qpos", "qvel", "qacc", "ctrl", "mocap_pos", "mocap_quat", "nq", "nv", "sensors")
    ]
)


@kernel
def command(worlds: Array, ids: Array, actions: Array) -> bool:
    """Begin a step. Returns whether all the actions are numbers."""
    valid = True
    for i in ids:
        world = worlds[i]
        world["done"] = False
        for k in range(actions.shape[1]):
            valid &= not np.isnan(actions[i, k])
            world["ctrl"][k] = min(max(actions[i, k], -1.0), 1.0)
        for j in range(MOST_THINGS):
            world["touched"][j] = False
    return valid


@helper
def speed(thing: np.void, linear: Array, angular: Array) -> float:
    """Of the thing's fastest point, at most."""
    return length(linear[0], linear[1], linear[2]) + thing["reach"] * length(
        angular[0], angular[1], angular[2]
    )


@helper
def choose(world: np.void, things: Array, orbit: Array, plan: np.void, seconds: float, slack: float) -> None:
    """Include what is awake, then whatever the robot or an included thing can reach, and so on."""
    pose, inside, margin, members = world["pose"], plan["inside"], plan["margin"], plan["members"]
    fastest = speed(things[ROBOT], world["sensors"][3:], world["sensors"][6:])
    margin[ROBOT] = slack * seconds * (fastest + GRAVITY * seconds)
    count = 0
    for j in range(1, len(things)):
        inside[j] = world["awake"][j]
        if inside[j]:
            members[count] = j
            count += 1
            fastest = max(fastest, speed(things[j], world["velocity"][j], world["velocity"][j, 3:]))
    drift = orbit[world["tick"]]["travel"]
    fixed, next_member = False, -1
    while next_member < count:
        a = ROBOT if next_member < 0 else members[next_member]
        if a != ROBOT:
            margin[a] = drift + slack * seconds * (1.5 * fastest + GRAVITY * seconds)
        next_member += 1
        for b in range(1, len(things)):
            mobility = things[b]["mobility"]
            if mobility == GHOST or inside[b]:
                continue
            room = margin[a] + (drift if mobility == TOWED else 0.0)
            if (
                apart(pose[a], pose[b]) > things[a]["reach"] + things[b]["reach"] + room
                or gap(things[a], pose[a], things[b], pose[b]) > room
                or gap(things[b], pose[b], things[a], pose[a]) > room
            ):
                continue
            if mobility == FIXED:
                fixed = True
            else:
                inside[b], members[count] = True, b
                count += 1
    plan["loose"] = count
    for j in range(1, len(things)):
        if fixed and things[j]["mobility"] == FIXED:
            members[count] = j
            count += 1
    plan["count"] = count


@kernel
def sort(
    worlds: Array,
    things: Array,
    ids: Array,
    orbit: Array,
    plans: Array,
    seconds: float,
    slack: float,
    groups: Array,
    sizes: Array,
) -> None:
    """Plan the steps not yet done, and group them by model: 2 * loose things, + 1 with the fixed ones."""
    for group in range(len(sizes)):
        sizes[group] = 0
    for i in ids:
        if not worlds[i]["done"]:
            plan = plans[i]
            choose(worlds[i], things, orbit, plan, seconds, slack)
            group = 2 * plan["loose"] + (plan["count"] > plan["loose"])
            groups[group, sizes[group]] = i
            sizes[group] += 1


@kernel
def load(worlds: Array, things: Array, ids: Array, plans: Array, columns: Array, state: Array) -> None:
    at = columns[0]
    for slot in range(len(ids)):
        world, plan, row = worlds[ids[slot]], plans[ids[slot]], state[slot]
        copy(world["qpos"], 0, row, at["qpos"], at["nq"])
        copy(world["qvel"], 0, row, at["qvel"], at["nv"])
        copy(world["qacc"], 0, row, at["qacc"], at["nv"])
        copy(world["ctrl"], 0, row, at["ctrl"], len(world["ctrl"]))
        mocap = 0
        for k in range(plan["count"]):
            j = plan["members"][k]
            if k < plan["loose"]:
                copy(world["pose"][j], 0, row, at["qpos"] + at["nq"] + 7 * k, 7)
                copy(world["velocity"][j], 0, row, at["qvel"] + at["nv"] + 6 * k, 6)
                copy(world["acceleration"][j], 0, row, at["qacc"] + at["nv"] + 6 * k, 6)
            if things[j]["mobility"] != FREE:
                copy(world["home"][j], 0, row, at["mocap_pos"] + 3 * mocap, 3)
                copy(world["home"][j], 3, row, at["mocap_quat"] + 4 * mocap, 4)
                mocap += 1


@kernel
def tow(worlds: Array, ids: Array, orbit: Array, plans: Array, substep: int, leads: Array) -> None:
    """Move the points to which towed things are welded."""
    for slot in range(len(ids)):
        world, plan = worlds[ids[slot]], plans[ids[slot]]
        lead = orbit[world["tick"]]["lead"][substep]
        for k in range(plan["loose"]):
            for axis in range(3):
                leads[slot, k, axis] = world["home"][plan["members"][k], axis] + lead[axis]


@helper
def settled(
    world: np.void, thing: np.void, j: int, pose: Array, velocity: Array, orbit: np.void, seconds: float
) -> bool:
    """Whether a thing that ends the step with this pose and velocity is at rest, or back in its orbit."""
    x, y, z, expected = velocity[0], velocity[1], velocity[2], world["pose"][j]
    dx, dy, dz = pose[0], pose[1], pose[2]
    if thing["mobility"] == TOWED:
        expected, offset, flow = world["home"][j], orbit["offset"], orbit["velocity"]
        x, y, z = x - flow[0], y - flow[1], z - flow[2]
        dx, dy, dz = dx - offset[0], dy - offset[1], dz - offset[2]
    fastest = length(x, y, z) + thing["reach"] * length(velocity[3], velocity[4], velocity[5])
    # The second test keeps awake what only pauses, as a tipped vase does before it falls back.
    moved = length(dx - expected[0], dy - expected[1], dz - expected[2])
    return fastest < STILL and moved < 4 * STILL * seconds


@kernel
def store(
    worlds: Array,
    things: Array,
    ids: Array,
    orbit: Array,
    plans: Array,
    columns: Array,
    state: Array,
    readings: Array,
    seconds: float,
) -> int:
    """Keep each step in which every body stayed within its margin. Returns how many steps remain."""
    at, remaining = columns[0], 0
    for slot in range(len(ids)):
        world, plan, row, sensed = worlds[ids[slot]], plans[ids[slot]], state[slot], readings[slot]
        robot, poses = sensed[at["sensors"] :], row[at["qpos"] + at["nq"] :]
        kept = travel(things[ROBOT], world["pose"][ROBOT], robot) <= plan["margin"][ROBOT]
        for k in range(plan["loose"]):
            j = plan["members"][k]
            kept &= travel(things[j], world["pose"][j], poses[7 * k :]) <= plan["margin"][j]
        for column in range(at["qvel"], at["qvel"] + at["nv"] + 6 * plan["loose"]):
            kept &= abs(row[column]) < DIVERGED
        if not kept:
            remaining += 1
            continue
        world["done"] = True
        copy(row, at["qpos"], world["qpos"], 0, at["nq"])
        copy(row, at["qvel"], world["qvel"], 0, at["nv"])
        copy(row, at["qacc"], world["qacc"], 0, at["nv"])
        copy(sensed, 0, world["sensors"], 0, at["sensors"])
        copy(robot, 0, world["pose"][ROBOT], 0, 7)
        for k in range(plan["count"]):
            world["touched"][plan["members"][k]] = robot[7 + k] > 0
        for k in range(plan["loose"]):
            j, pose, velocity = plan["members"][k], poses[7 * k :], row[at["qvel"] + at["nv"] + 6 * k :]
            awake = not settled(world, things[j], j, pose, velocity, orbit[world["tick"] + 1], seconds)
            world["awake"][j] = awake
            copy(pose, 0, world["pose"][j], 0, 7)
            copy(row, at["qacc"] + at["nv"] + 6 * k, world["acceleration"][j], 0, 6)
            for axis in range(6):
                world["velocity"][j, axis] = velocity[axis] if awake else 0.0
    return remaining


@kernel
def finish(worlds: Array, things: Array, ids: Array, orbit: Array) -> None:
    """End a step: sleeping towed things move along their orbit."""
    for i in ids:
        world = worlds[i]
        world["tick"] += 1
        now = orbit[world["tick"]]
        for j in range(len(things) - 1, 0, -1):
            if things[j]["mobility"] != TOWED:
                break
            if not world["awake"][j]:
                copy(world["home"][j], 3, world["pose"][j], 3, 4)
                for axis in range(3):
                    world["pose"][j, axis] = world["home"][j, axis] + now["offset"][axis]
                    world["velocity"][j, axis] = now["velocity"][axis]
