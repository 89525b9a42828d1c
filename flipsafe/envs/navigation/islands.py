"""Which things a step needs, and how they pass between a world and a row of a MuJoCo batch.

A thing that rests, or follows its orbit, is asleep: it stays out of MuJoCo until something can reach it.
"""

import math

import numpy as np

from flipsafe.envs.kernels import helper, kernel
from flipsafe.envs.navigation.geometry import copy, length, lever, near, travel
from flipsafe.envs.navigation.world import FIXED, FREE, GHOST, PLAIN, ROBOT, SINE, TOWED

Array = np.ndarray
STILL = 2e-5  # m/s: a fifth of the speed at which a vase costs
SPURT = 0.6  # m/s: how much speed a body is expected to gain within a step, at most
DIVERGED = 1e6

# Where fields begin in a row of a batch's state, and the robot's sizes.
FIELDS = ("qpos", "qvel", "qacc", "ctrl", "mocap_pos", "mocap_quat", "nq", "nv", "nu", "sensors")
COLUMNS = np.dtype([(name, "i8") for name in FIELDS])


@helper
def phase(orbit: Array, world: np.void) -> np.void:
    """The present row of the orbit. A task that tows nothing has only one, of zeros."""
    return orbit[min(world["tick"], len(orbit) - 1)]


@helper
def begin(world: np.void, things: Array, orbit: Array, plan: np.void, action: Array, limits: Array) -> bool:
    """Begin a step. Returns whether anything is awake."""
    for k in range(len(action)):
        plan["ctrl"][k] = min(max(action[k], -limits[k]), limits[k])
    plan["done"], plan["count"], stirring = False, 0, False
    for j in range(1, len(things)):
        plan["drift"][j] = phase(orbit, world)["travel"] if things[j]["mobility"] == TOWED else 0.0
        if world["awake"][j]:
            plan["drift"][j], stirring = np.inf, True
    return stirring


@helper
def speed(thing: np.void, linear: Array, angular: Array) -> float:
    """Of the thing's fastest point, at most."""
    return length(linear[0], linear[1], linear[2]) + lever(thing) * length(angular[0], angular[1], angular[2])


@helper
def choose(world: np.void, things: Array, plan: np.void, seconds: float, slack: float, hopeful: bool) -> None:
    """Include what only MuJoCo can move, then whatever the robot or an included thing can reach, and so on.

    If `hopeful`, the margins assume that nothing is struck anew, which spares a fast robot a crowded model.
    """
    pose, inside, margin, members = world["pose"], plan["inside"], plan["margin"], plan["members"]
    fastest = speed(things[ROBOT], world["sensors"][3:], world["sensors"][6:])
    margin[ROBOT] = slack * seconds * (fastest + SPURT)
    count = 0
    for j in range(1, len(things)):
        inside[j] = plan["drift"][j] == np.inf
        if inside[j]:
            members[count] = j
            count += 1
        if world["awake"][j]:
            fastest = max(fastest, speed(things[j], world["velocity"][j], world["velocity"][j, 3:]))
    fixed, next_member = False, -1
    while next_member < count:
        a = ROBOT if next_member < 0 else members[next_member]
        if a != ROBOT:
            own = plan["drift"][a] if plan["drift"][a] < np.inf else 0.0
            pace = 1.5 * fastest + SPURT
            if hopeful:
                velocity = world["velocity"][a]
                pace = speed(things[a], velocity, velocity[3:]) + SPURT if world["awake"][a] else 0.0
            margin[a] = own + slack * seconds * pace
        next_member += 1
        for b in range(1, len(things)):
            mobility = things[b]["mobility"]
            if mobility == GHOST or inside[b]:
                continue
            if not near(things[a], pose[a], things[b], pose[b], margin[a] + plan["drift"][b]):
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
    plans: Array,
    seconds: float,
    slack: float,
    hopeful: bool,
    groups: Array,
    sizes: Array,
) -> None:
    """Plan the steps not yet done, and group them by model: 2 * loose things, + 1 with the fixed ones."""
    for group in range(len(sizes)):
        sizes[group] = 0
    for i in ids:
        if not plans[i]["done"]:
            plan = plans[i]
            choose(worlds[i], things, plan, seconds, slack, hopeful)
            group = 2 * plan["loose"] + (plan["count"] > plan["loose"])
            groups[group, sizes[group]] = i
            sizes[group] += 1


@kernel
def load(worlds: Array, things: Array, ids: Array, plans: Array, columns: Array, state: Array) -> None:
    at = columns[0]
    for slot in range(len(ids)):
        world, plan, row = worlds[ids[slot]], plans[ids[slot]], state[slot]
        for dof in range(at["nv"] + 6 * plan["loose"]):
            row[at["qacc"] + dof] = 0.0  # the solver must not start from another world's solution
        copy(world["qpos"], 0, row, at["qpos"], at["nq"])
        copy(world["qvel"], 0, row, at["qvel"], at["nv"])
        copy(plan["ctrl"], 0, row, at["ctrl"], at["nu"])
        mocap = 0
        for k in range(plan["count"]):
            j = plan["members"][k]
            if k < plan["loose"]:
                copy(world["pose"][j], 0, row, at["qpos"] + at["nq"] + 7 * k, 7)
                copy(world["velocity"][j], 0, row, at["qvel"] + at["nv"] + 6 * k, 6)
            if things[j]["mobility"] != FREE:
                copy(world["home"][j], 0, row, at["mocap_pos"] + 3 * mocap, 3)
                copy(world["home"][j], 3, row, at["mocap_quat"] + 4 * mocap, 4)
                mocap += 1


@kernel
def tow(worlds: Array, ids: Array, orbit: Array, plans: Array, substep: int, leads: Array) -> None:
    """Move the points to which towed things are welded."""
    for slot in range(len(ids)):
        world, plan = worlds[ids[slot]], plans[ids[slot]]
        lead = phase(orbit, world)["lead"][substep]
        for k in range(plan["loose"]):
            for axis in range(3):
                leads[slot, k, axis] = world["home"][plan["members"][k], axis] + lead[axis]


@helper
def read(world: np.void, taps: Array, at: np.void, sensed: Array) -> None:
    """Take the robot's observations and pose from MuJoCo's sensors."""
    for k in range(len(taps)):
        value, function = sensed[taps[k]["column"]], taps[k]["function"]
        world["sensors"][k] = value if function == PLAIN else math.sin(value) if function == SINE else math.cos(value)
    copy(sensed, at["sensors"], world["pose"][ROBOT], 0, 7)


@kernel
def read_all(worlds: Array, ids: Array, taps: Array, columns: Array, readings: Array) -> None:
    for slot in range(len(ids)):
        read(worlds[ids[slot]], taps, columns[0], readings[slot])


@helper
def contained(world: np.void, things: Array, plan: np.void, a: int, end: Array, hopeful: bool) -> bool:
    """Whether a body that MuJoCo moved to `end` can have met nothing that the model lacked."""
    pose = world["pose"]
    distance = travel(things[a], pose[a], end)
    if distance <= plan["margin"][a]:
        return True
    for b in range(1, len(things) if hopeful else 0):
        mobility = things[b]["mobility"]
        absent = plan["count"] == plan["loose"] if mobility == FIXED else mobility != GHOST and not plan["inside"][b]
        if absent and near(things[a], pose[a], things[b], pose[b], distance + plan["drift"][b]):
            return False
    return hopeful


@kernel
def store(
    worlds: Array,
    things: Array,
    ids: Array,
    plans: Array,
    hopeful: bool,
    taps: Array,
    columns: Array,
    state: Array,
    readings: Array,
) -> int:
    """Keep each step whose model had all the bodies that it needed. Returns how many steps remain."""
    at, remaining = columns[0], 0
    for slot in range(len(ids)):
        world, plan, row, sensed = worlds[ids[slot]], plans[ids[slot]], state[slot], readings[slot]
        robot, poses = sensed[at["sensors"] :], row[at["qpos"] + at["nq"] :]
        kept = contained(world, things, plan, np.int64(ROBOT), robot, hopeful)
        for k in range(plan["loose"]):
            kept &= contained(world, things, plan, plan["members"][k], poses[7 * k :], hopeful)
        for dof in range(at["nv"] + 6 * plan["loose"]):
            kept &= abs(row[at["qvel"] + dof]) < DIVERGED
        if not kept:
            remaining += 1
            continue
        plan["done"] = True
        copy(row, at["qpos"], world["qpos"], 0, at["nq"])
        copy(row, at["qvel"], world["qvel"], 0, at["nv"])
        read(world, taps, at, sensed)
        for k in range(plan["count"]):
            plan["contacts"][k] = robot[7 + k] > 0
        for k in range(plan["loose"]):
            j = plan["members"][k]
            world["awake"][j] = True
            copy(poses, 7 * k, plan["path"][j, -1], 0, 7)
            copy(row, at["qvel"] + at["nv"] + 6 * k, plan["velocity"][j], 0, 6)
    return remaining


@helper
def settled(thing: np.void, pose: Array, velocity: Array, home: Array, now: np.void, seconds: float) -> bool:
    """Whether a thing's pose and velocity are those of `home`, shifted by the orbit `now`."""
    offset, flow = now["offset"], now["velocity"]
    moved = length(pose[0] - home[0] - offset[0], pose[1] - home[1] - offset[1], pose[2] - home[2] - offset[2])
    fastest = length(velocity[0] - flow[0], velocity[1] - flow[1], velocity[2] - flow[2])
    fastest += thing["reach"] * length(velocity[3], velocity[4], velocity[5])
    # The second test keeps awake what only pauses, as a tipped vase does before it falls back.
    return fastest < STILL and moved < 4 * STILL * seconds


@helper
def finish(world: np.void, things: Array, orbit: Array, plan: np.void, seconds: float) -> None:
    """End a step: move the things, and put to sleep those that rest or are back in their orbit."""
    world["tick"] += 1
    now = phase(orbit, world)
    for j in range(len(world["touched"])):
        world["touched"][j] = False
    for k in range(plan["count"]):
        world["touched"][plan["members"][k]] = plan["contacts"][k]
    for j in range(1, len(things)):
        towed = things[j]["mobility"] == TOWED
        if world["awake"][j]:
            pose, velocity = plan["path"][j, -1], plan["velocity"][j]
            home = world["home"][j] if towed else world["pose"][j]
            awake = world["awake"][j] = not settled(things[j], pose, velocity, home, now, seconds)
            copy(pose, 0, world["pose"][j], 0, 7)
            for axis in range(6):
                world["velocity"][j, axis] = velocity[axis] if awake else 0.0
        if towed and not world["awake"][j]:
            copy(world["home"][j], 3, world["pose"][j], 3, 4)
            for axis in range(3):
                world["pose"][j, axis] = world["home"][j, axis] + now["offset"][axis]
                world["velocity"][j, axis] = now["velocity"][axis]
