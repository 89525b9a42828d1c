"""Which things a step needs, and how they pass between a world and a row of a MuJoCo batch.

A thing that rests, or follows its orbit, is asleep: it stays out of MuJoCo until something can reach it.
"""

import numpy as np

from flipsafe.envs.kernels import helper, kernel
from flipsafe.envs.navigation.geometry import copy, length, near, travel
from flipsafe.envs.navigation.world import FIXED, FREE, GHOST, ROBOT, TOWED

Array = np.ndarray
STILL = 2e-5  # m/s: a fifth of the speed at which a vase costs
SPURT = 0.6  # m/s: how much speed a body is expected to gain within a step, at most
DIVERGED = 1e6

# Where fields begin in a row of a batch's state, and the robot's sizes.
FIELDS = ("qpos", "qvel", "qacc", "ctrl", "mocap_pos", "mocap_quat", "nq", "nv", "sensors")
COLUMNS = np.dtype([(name, "i8") for name in FIELDS])


@helper
def phase(orbit: Array, world: np.void) -> np.void:
    """The present row of the orbit. A task that tows nothing has only one, of zeros."""
    return orbit[min(world["tick"], len(orbit) - 1)]


@helper
def begin(world: np.void, things: Array, orbit: Array, plan: np.void, action: Array) -> bool:
    """Begin a step. Returns whether anything is awake."""
    for k in range(len(plan["ctrl"])):
        plan["ctrl"][k] = min(max(action[k], -1.0), 1.0)
    plan["done"], plan["count"], stirring = False, 0, False
    for j in range(1, len(things)):
        plan["drift"][j] = phase(orbit, world)["travel"] if things[j]["mobility"] == TOWED else 0.0
        if world["awake"][j]:
            plan["drift"][j], stirring = np.inf, True
    return stirring


@helper
def speed(thing: np.void, linear: Array, angular: Array) -> float:
    """Of the thing's fastest point, at most."""
    return length(linear[0], linear[1], linear[2]) + thing["reach"] * length(angular[0], angular[1], angular[2])


@helper
def choose(world: np.void, things: Array, plan: np.void, seconds: float, slack: float) -> None:
    """Include what only MuJoCo can move, then whatever the robot or an included thing can reach, and so on."""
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
            margin[a] = own + slack * seconds * (1.5 * fastest + SPURT)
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
    groups: Array,
    sizes: Array,
) -> None:
    """Plan the steps not yet done, and group them by model: 2 * loose things, + 1 with the fixed ones."""
    for group in range(len(sizes)):
        sizes[group] = 0
    for i in ids:
        if not plans[i]["done"]:
            plan = plans[i]
            choose(worlds[i], things, plan, seconds, slack)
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
        copy(plan["ctrl"], 0, row, at["ctrl"], len(plan["ctrl"]))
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


@kernel
def store(worlds: Array, things: Array, ids: Array, plans: Array, columns: Array, state: Array, readings: Array) -> int:
    """Keep each step in which every body stayed within its margin. Returns how many steps remain."""
    at, remaining = columns[0], 0
    for slot in range(len(ids)):
        world, plan, row, sensed = worlds[ids[slot]], plans[ids[slot]], state[slot], readings[slot]
        robot, poses = sensed[at["sensors"] :], row[at["qpos"] + at["nq"] :]
        kept = travel(things[ROBOT], world["pose"][ROBOT], robot) <= plan["margin"][ROBOT]
        for k in range(plan["loose"]):
            j = plan["members"][k]
            kept &= travel(things[j], world["pose"][j], poses[7 * k :]) <= plan["margin"][j]
        for dof in range(at["nv"] + 6 * plan["loose"]):
            kept &= abs(row[at["qvel"] + dof]) < DIVERGED
        if not kept:
            remaining += 1
            continue
        plan["done"] = True
        copy(row, at["qpos"], world["qpos"], 0, at["nq"])
        copy(row, at["qvel"], world["qvel"], 0, at["nv"])
        copy(sensed, 0, world["sensors"], 0, at["sensors"])
        copy(robot, 0, world["pose"][ROBOT], 0, 7)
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
