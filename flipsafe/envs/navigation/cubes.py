"""A cube that slides or tumbles on the floor and touches nothing else, without MuJoCo."""

import numpy as np

from flipsafe.envs.kernels import aligned, inlined, pasted
from flipsafe.envs.navigation.contacts import EDGES, damp, set_depth, set_dof
from flipsafe.envs.navigation.geometry import (
    copy,
    cross,
    near,
    orientation,
    rotate,
    spin,
    travel,
    whereabouts,
)
from flipsafe.envs.navigation.world import GHOST, GRAVITY, SUBSTEPS
from flipsafe.envs.solver import problem_type, solve


def workspace(half: float) -> np.ndarray:
    """For a cube of this half side. Its mass cancels out, and is taken as 1."""
    problems = aligned(problem_type(dofs=6, edges=4 * EDGES))
    problems["mass"] = np.diag([1, 1, 1, *[2 / 3 * half**2] * 3])
    problems["force"][0, 2] = -GRAVITY
    return problems


@inlined
def substep(problem: np.void, half: float, pose: np.ndarray, velocity: np.ndarray, timestep: float) -> bool:
    q = orientation(pose)
    axes = rotate(q, (1.0, 0.0, 0.0), 1.0), rotate(q, (0.0, 1.0, 0.0), 1.0), rotate(q, (0.0, 0.0, 1.0), 1.0)
    for contact in range(4):  # the lower of each two opposite corners
        x, y, z = rotate(q, (half * (2 * (contact % 2) - 1), half * (2 * (contact // 2) - 1), -half), 1.0)
        if z > 0:
            x, y, z = -x, -y, -z
        depth = -(pose[2] + z)
        for k in range(3):
            axis, moved = axes[k], cross(axes[k], (x, y, z + depth / 2))
            set_dof(problem, contact, k, (1.0 * (k == 2), 1.0 * (k == 0), 1.0 * (k == 1)), (0.0, 0.0, 0.0))
            set_dof(problem, contact, 3 + k, (moved[2], moved[0], moved[1]), (axis[2], axis[0], axis[1]))
        set_depth(problem, contact, depth, 1.0)
    copy(velocity, 0, problem["velocity"], 0, 6)
    damp(problem)
    solved = solve(problem)
    for k in range(6):
        velocity[k] += timestep * problem["acceleration"][k]
    for k in range(3):
        pose[k] += timestep * velocity[k]
    spin(pose[3:], velocity[3:], timestep)
    return solved


@inlined
def roll(problem: np.void, world: np.void, thing: np.void, j: int, plan: np.void, timestep: float) -> float:
    """Write one cube's path into the plan. Returns its drift."""
    path, velocity, drift = plan["path"][j], plan["velocity"][j], 0.0
    copy(world["pose"][j], 0, path[0], 0, 7)
    copy(world["velocity"][j], 0, velocity, 0, 6)
    for edge in range(len(problem["active"])):
        problem["active"][edge] = 1.0
    for k in range(SUBSTEPS):
        pose = path[k + 1]
        copy(path[k], 0, pose, 0, 7)
        if not substep(problem, thing["size"], pose, velocity, timestep):
            return np.inf
        drift = max(drift, travel(thing, world["pose"][j], pose))
    return drift


@pasted
def coast(problem: np.void, world: np.void, things: np.ndarray, plan: np.void, timestep: float) -> None:
    """Give a finite drift to each awake cube that meets no other thing. The robot is checked later."""
    pose, drift = world["pose"], plan["drift"]
    for j in range(1, len(things)):
        if world["awake"][j] and not world["touched"][j]:
            drift[j] = roll(problem, world, things[j], j, plan, timestep)
    for a in range(1, len(things)):
        for b in range(1, len(things) if world["awake"][a] else 0):
            if b == a or things[b]["mobility"] == GHOST or drift[b] == np.inf:
                continue  # MuJoCo takes in whatever an infinite drift can reach
            if near(things[a], pose[a], things[b], pose[b], drift[a] + drift[b]):
                for k in range(SUBSTEPS + 1):
                    (here, _), (there, _) = whereabouts(world, plan, a, k), whereabouts(world, plan, b, k)
                    if near(things[a], here, things[b], there, 0.0):
                        drift[a] = np.inf
