"""Which things a step needs, and how they pass between a world and a MuJoCo batch.

A thing that rests, or follows its orbit, is asleep: it stays out of MuJoCo until something can reach it.
"""

import math

import numpy as np

from flipsafe.envs.kernels import helper, kernel
from flipsafe.envs.navigation import batches
from flipsafe.envs.navigation.geometry import copy, length, lever, near, travel
from flipsafe.envs.navigation.world import FIXED, FREE, GHOST, PLAIN, ROBOT, SINE, SUBSTEPS, TOWED

Array = np.ndarray
STILL = 2e-5  # m/s: a fifth of the speed at which a vase costs
SPURT = 0.6  # m/s: how much speed a body is expected to gain within a step, at most
DIVERGED = 1e6

# What a step of MuJoCo's comes to. A positive number is the key of a model that must be built first.
KEPT, OUTRUN, FAILED = range(0, -3, -1)
SIZES = np.dtype([(name, "i8") for name in ("nq", "nv", "nu", "sensors")])  # of the robot alone


@helper
def phase(orbit: Array, world: np.void) -> np.void:
    """The present row of the orbit. A task that tows nothing has only one, of zeros."""
    return orbit[min(world["tick"], len(orbit) - 1)]


@helper
def begin(world: np.void, things: Array, orbit: Array, plan: np.void, action: Array, limits: Array) -> bool:
    """Begin a step. Returns whether anything is awake."""
    for k in range(len(action)):
        plan["ctrl"][k] = min(max(action[k], -limits[k]), limits[k])
    plan["count"], stirring = 0, False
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


@helper
def load(world: np.void, things: Array, plan: np.void, sizes: np.void, batch: np.void) -> None:
    row = batches.state(batch)
    for dof in range(sizes["nv"] + 6 * plan["loose"]):
        row[batch["qacc"] + dof] = 0.0  # the solver must not start from another world's solution
    copy(world["qpos"], 0, row, batch["qpos"], sizes["nq"])
    copy(world["qvel"], 0, row, batch["qvel"], sizes["nv"])
    copy(plan["ctrl"], 0, row, batch["ctrl"], sizes["nu"])
    mocap = 0
    for k in range(plan["count"]):
        j = plan["members"][k]
        if k < plan["loose"]:
            copy(world["pose"][j], 0, row, batch["qpos"] + sizes["nq"] + 7 * k, 7)
            copy(world["velocity"][j], 0, row, batch["qvel"] + sizes["nv"] + 6 * k, 6)
        if things[j]["mobility"] != FREE:
            copy(world["home"][j], 0, row, batch["mocap_pos"] + 3 * mocap, 3)
            copy(world["home"][j], 3, row, batch["mocap_quat"] + 4 * mocap, 4)
            mocap += 1


@helper
def advance(world: np.void, things: Array, orbit: Array, plan: np.void, batch: np.void) -> bool:
    """Take a loaded batch through the substeps. Returns whether MuJoCo raised no error."""
    if plan["loose"] == 0 or things[plan["members"][0]]["mobility"] != TOWED:
        return batches.step(batch, np.int64(SUBSTEPS), np.bool_(True))
    row, leads = batches.state(batch), phase(orbit, world)["lead"]
    for substep in range(SUBSTEPS):
        for k in range(plan["loose"]):  # the points to which towed things are welded
            for axis in range(3):
                row[batch["mocap_pos"] + 3 * k + axis] = world["home"][plan["members"][k], axis] + leads[substep, axis]
        if not batches.step(batch, np.int64(1), substep == SUBSTEPS - 1):
            return False
    return True


@helper
def read(world: np.void, taps: Array, sizes: np.void, sensed: Array) -> None:
    """Take the robot's observations and pose from MuJoCo's sensors."""
    for k in range(len(taps)):
        value, function = sensed[taps[k]["column"]], taps[k]["function"]
        world["sensors"][k] = value if function == PLAIN else math.sin(value) if function == SINE else math.cos(value)
    copy(sensed, sizes["sensors"], world["pose"][ROBOT], 0, 7)


@kernel
def place(worlds: Array, ids: Array, qpos: Array, qvel: Array, taps: Array, rules: Array, own: Array) -> bool:
    """Put robots in a state, and read them alone with the motors off. Returns whether MuJoCo raised no error."""
    sizes, batch = rules[0]["sizes"], own[0]
    row = batches.state(batch)
    for k in range(len(ids)):
        world = worlds[ids[k]]
        copy(qpos[k], 0, world["qpos"], 0, sizes["nq"])
        copy(qvel[k], 0, world["qvel"], 0, sizes["nv"])
        for dof in range(sizes["nv"]):
            row[batch["qacc"] + dof] = 0.0
        for motor in range(sizes["nu"]):
            row[batch["ctrl"] + motor] = 0.0
        copy(qpos[k], 0, row, batch["qpos"], sizes["nq"])
        copy(qvel[k], 0, row, batch["qvel"], sizes["nv"])
        if not batches.sense(batch):
            return False
        read(world, taps, sizes, batches.readings(batch))
    return True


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


@helper
def store(
    world: np.void, things: Array, plan: np.void, hopeful: bool, taps: Array, sizes: np.void, batch: np.void
) -> bool:
    """Keep a step if its model had all the bodies that it needed. Returns whether it had."""
    row, sensed = batches.state(batch), batches.readings(batch)
    robot, poses = sensed[sizes["sensors"] :], row[batch["qpos"] + sizes["nq"] :]
    kept = contained(world, things, plan, np.int64(ROBOT), robot, hopeful)
    for k in range(plan["loose"]):
        kept &= contained(world, things, plan, plan["members"][k], poses[7 * k :], hopeful)
    for dof in range(sizes["nv"] + 6 * plan["loose"]):
        kept &= abs(row[batch["qvel"] + dof]) < DIVERGED
    if not kept:
        return False
    copy(row, batch["qpos"], world["qpos"], 0, sizes["nq"])
    copy(row, batch["qvel"], world["qvel"], 0, sizes["nv"])
    read(world, taps, sizes, sensed)
    for k in range(plan["count"]):
        plan["contacts"][k] = robot[7 + k] > 0
    for k in range(plan["loose"]):
        j = plan["members"][k]
        world["awake"][j] = True
        copy(poses, 7 * k, plan["path"][j, -1], 0, 7)
        copy(row, batch["qvel"] + sizes["nv"] + 6 * k, plan["velocity"][j], 0, 6)
    return True


@helper
def simulate(
    world: np.void, things: Array, orbit: Array, plan: np.void, rules: np.void, slacks: Array, taps: Array, own: Array
) -> int:
    """Have MuJoCo take a step. `own` has a thread's batch for each key: 2 * loose things, + 1 with the fixed ones."""
    for slack in slacks:
        hopeful = rules["hopeful"] and slack == slacks[0]
        choose(world, things, plan, SUBSTEPS * rules["timestep"], slack, hopeful)
        key = 2 * plan["loose"] + (plan["count"] > plan["loose"])
        if not own[key]["handle"]:
            return key
        load(world, things, plan, rules["sizes"], own[key])
        if not advance(world, things, orbit, plan, own[key]):
            return FAILED
        if store(world, things, plan, hopeful, taps, rules["sizes"], own[key]):
            return KEPT
    return OUTRUN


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
