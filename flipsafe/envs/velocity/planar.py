"""Hopper, HalfCheetah and Walker2d while they touch only the floor: MuJoCo's own equations, in two dimensions.

The coordinates are x, z and each link's angle. Positions are taken from below the first link's pivot.
"""

import math
from collections.abc import Callable

import mujoco
import numpy as np

from flipsafe.envs.kernels import aligned, helper, inlined, pasted
from flipsafe.envs.solver import impedance, minimise, problem_type, solve
from flipsafe.envs.threads import shared
from flipsafe.envs.velocity import skeleton

Array = np.ndarray
EDGES = 16
FASTEST = 1e4  # beyond this, MuJoCo judges whether the simulation has diverged
SHARE = 4  # runners that are worth a thread


def strider(model: mujoco.MjModel, substeps: int, threads: int) -> Callable[..., Array]:
    """(ids, qpos, qvel, ctrl) -> the ids that `stride` could not step."""
    links, capsules, dofs = skeleton.links(model), skeleton.capsules(model), model.nv
    record = [
        ("problem", problem_type(dofs, EDGES)),
        *[(name, "c16", len(links)) for name in ("turn", "pivot", "sway", "moment", "push")],
        *[(name, "f8", len(links)) for name in ("angle", "spin", "mass", "inertia", "torque")],
        *[(name, "f8", dofs) for name in ("qpos", "qvel", "start_qpos", "start_qvel", "drift", "gain", "row")],
        *[(name, "i8") for name in ("edges", "substeps", "runge_kutta")],
        *[(name, "f8") for name in ("timestep", "gravity")],
    ]
    spaces = [aligned(np.dtype(record)) for _ in range(threads)]
    for space in spaces:
        space["substeps"], space["timestep"], space["gravity"] = substeps, model.opt.timestep, model.opt.gravity[2]
        space["runge_kutta"] = model.opt.integrator == mujoco.mjtIntegrator.mjINT_RK4
    run = shared(stride, spaces)

    def step(ids: Array, qpos: Array, qvel: Array, ctrl: Array) -> Array:
        left = np.zeros(len(qpos), bool)
        return left.nonzero()[0] if run(len(ids) / SHARE, ids, links, capsules, qpos, qvel, ctrl, left) else ids[:0]

    return step


@inlined
def dot(a: complex, b: complex) -> float:
    return a.real * b.real + a.imag * b.imag


@inlined
def cross(a: complex, b: complex) -> float:
    return a.real * b.imag - a.imag * b.real


@helper
def pose(space: np.void, links: Array) -> None:
    """Place each link, with its mass about the origin and the force that gravity and spinning put on it."""
    qpos, qvel = space["qpos"], space["qvel"]
    for k in range(len(space["turn"])):
        link = links[k]
        angle, spin = link["sign"] * (qpos[k + 2] - link["rest"]), link["sign"] * qvel[k + 2]
        pivot, sway = link["pivot"] + complex(0, qpos[1]), 0j  # sway: the pivot's acceleration if no joint has any
        if k:
            parent = np.uint64(link["parent"])
            arm = space["turn"][parent] * link["pivot"]
            pivot, sway = space["pivot"][parent] + arm, space["sway"][parent] - space["spin"][parent] ** 2 * arm
            angle, spin = angle + space["angle"][parent], spin + space["spin"][parent]
        turn = complex(math.cos(angle), math.sin(angle))
        arm = turn * link["centre"]
        centre, push = pivot + arm, link["mass"] * (complex(0, space["gravity"]) - sway + spin * spin * arm)
        space["angle"][k], space["spin"][k], space["turn"][k] = angle, spin, turn
        space["pivot"][k], space["sway"][k] = pivot, sway
        space["mass"][k], space["moment"][k] = link["mass"], link["mass"] * centre
        space["inertia"][k] = link["inertia"] + link["mass"] * dot(centre, centre)
        space["push"][k], space["torque"][k] = push, cross(centre, push)


@helper
def weigh(space: np.void, links: Array, ctrl: Array) -> None:
    """The mass matrix and the forces, by adding each link to its parent (the composite-rigid-body method)."""
    matrix, force = space["problem"]["mass"], space["problem"]["force"]
    for k in range(len(space["turn"]) - 1, -1, -1):
        link, pivot, dof = links[k], space["pivot"][k], k + 2
        momentum = space["moment"][k] - space["mass"][k] * pivot  # of a unit turn about the pivot, over i
        about_origin = space["inertia"][k] - dot(space["moment"][k], pivot)
        matrix[dof, 0], matrix[dof, 1] = -link["sign"] * momentum.imag, link["sign"] * momentum.real
        j = k
        while j >= 0:
            matrix[dof, j + 2] = link["sign"] * links[j]["sign"] * (about_origin - dot(momentum, space["pivot"][j]))
            j = links[j]["parent"]
        matrix[dof, dof] += link["armature"]
        force[dof] = (
            link["sign"] * (space["torque"][k] - cross(pivot, space["push"][k]))
            + link["gear"] * min(max(ctrl[link["motor"]], -1.0), 1.0)
            - link["stiffness"] * space["qpos"][dof]
            - link["damping"] * space["qvel"][dof]
        )
        if k:
            parent = np.uint64(link["parent"])
            space["mass"][parent] += space["mass"][k]
            space["moment"][parent] += space["moment"][k]
            space["inertia"][parent] += space["inertia"][k]
            space["push"][parent] += space["push"][k]
            space["torque"][parent] += space["torque"][k]
    matrix[0, 0] = matrix[1, 1] = space["mass"][0]
    force[0], force[1] = space["push"][0].real, space["push"][0].imag


@inlined
def add_edge(space: np.void, give: np.void, depth: float, copies: float) -> None:
    """An edge whose Jacobian is `row`. Those beyond the problem's room are only counted."""
    problem, edge = space["problem"], np.uint64(min(space["edges"], EDGES - 1))
    firmness, speed = impedance(depth, give["low"], give["high"], give["width"]), 0.0
    for dof in range(len(space["row"])):
        problem["jacobian"][dof, edge] = space["row"][dof]
        speed += space["row"][dof] * space["qvel"][dof]
        space["row"][dof] = 0.0
    problem["weight"][edge] = copies * firmness / ((1 - firmness) * give["softness"])
    problem["reference"][edge] = give["spring"] * firmness * depth - give["damper"] * speed
    space["edges"] += 1


@helper
def touch(space: np.void, links: Array, capsule: np.void, end: complex) -> None:
    """The contact of a capsule's end with the floor. Its two sideways edges are the same in the plane."""
    gap = end.imag - capsule["radius"]
    if gap >= capsule["margin"]:
        return
    point = complex(end.real, gap / 2)
    for side in range(-1, 2):
        direction, j = complex(side * capsule["friction"], 1), capsule["link"]
        space["row"][0], space["row"][1] = direction.real, direction.imag
        while j >= 0:
            space["row"][j + 2] = links[j]["sign"] * cross(point - space["pivot"][j], direction)
            j = links[j]["parent"]
        add_edge(space, capsule, capsule["margin"] - gap, 1.0 if side else 2.0)


@inlined
def place(space: np.void, capsule: np.void) -> tuple[complex, complex]:
    """A capsule's centre and axis."""
    link = np.uint64(capsule["link"])
    return space["pivot"][link] + space["turn"][link] * capsule["centre"], space["turn"][link] * capsule["axis"]


@helper
def beside(space: np.void, one: np.void, other: np.void) -> bool:
    """Whether `other` lies wholly beyond an end or a side of `one`."""
    (centre, axis), (other_centre, other_axis) = place(space, one), place(space, other)
    offset, reach = (other_centre - centre) * axis.conjugate(), other["half"] * other_axis * axis.conjugate()
    apart = max(abs(offset.real) - abs(reach.real) - one["half"], abs(offset.imag) - abs(reach.imag))
    return apart > one["radius"] + other["radius"] + one["margin"] + other["margin"]


@helper
def constrain(space: np.void, links: Array, capsules: Array) -> bool:
    """Find the joint limits and floor contacts. Returns False if they are too many, or two limbs may touch."""
    space["edges"] = 0
    for edge in range(EDGES):
        space["problem"]["weight"][edge] = 0.0
    for k in range(1, len(space["turn"])):
        link, angle = links[k], space["qpos"][k + 2]
        under, over = link["range"][0] - angle, angle - link["range"][1]
        if under > 0 or over > 0:
            space["row"][k + 2] = 1.0 if under > 0 else -1.0
            add_edge(space, link, max(under, over), 1.0)
    for a in range(len(capsules)):
        one = capsules[a]
        centre, axis = place(space, one)
        if centre.imag - one["half"] * abs(axis.imag) < one["radius"] + one["margin"]:
            touch(space, links, one, centre + one["half"] * axis)
            touch(space, links, one, centre - one["half"] * axis)
        for b in range(a + 1, len(capsules) if one["meets"] else 0):
            if one["meets"] >> b & 1 and not (beside(space, one, capsules[b]) or beside(space, capsules[b], one)):
                return False
    return space["edges"] <= EDGES


@helper
def runge_kutta_stage(space: np.void, stage: int) -> None:
    """Add this stage's slopes to their sums, and move to the next stage, or after the last to the substep's end."""
    share, ahead = (1 / 6, 1 / 3, 1 / 3, 1 / 6)[stage], space["timestep"] * (0.5 if stage < 2 else 1.0)
    for dof in range(len(space["qpos"])):
        velocity, acceleration = space["qvel"][dof], space["problem"]["acceleration"][dof]
        if stage == 0:
            space["start_qpos"][dof], space["start_qvel"][dof] = space["qpos"][dof], velocity
            space["drift"][dof] = space["gain"][dof] = 0.0
        space["drift"][dof] += share * velocity
        space["gain"][dof] += share * acceleration
        if stage == 3:
            velocity, acceleration = space["drift"][dof], space["gain"][dof]
        space["qpos"][dof] = space["start_qpos"][dof] + ahead * velocity
        space["qvel"][dof] = space["start_qvel"][dof] + ahead * acceleration


@inlined
def euler_step(space: np.void, links: Array) -> None:
    """With implicit damping: the same forces act on a mass matrix that includes the dampers."""
    problem, dofs = space["problem"], len(space["qpos"])
    for i in range(dofs):
        problem["force"][i] = 0.0
        for j in range(dofs):
            problem["force"][i] += problem["mass"][max(i, j), min(i, j)] * problem["acceleration"][j]
    for dof in range(2, dofs):
        problem["mass"][dof, dof] += space["timestep"] * links[dof - 2]["damping"]
    for edge in range(EDGES):
        problem["weight"][edge] = 0.0
    minimise(problem)
    for dof in range(dofs):
        space["qvel"][dof] += space["timestep"] * problem["acceleration"][dof]
        space["qpos"][dof] += space["timestep"] * space["qvel"][dof]


@inlined
def advance(space: np.void, links: Array, capsules: Array, ctrl: Array) -> bool:
    """Take one simulator step from `qpos` and `qvel`. Returns whether it is MuJoCo's."""
    problem = space["problem"]
    for edge in range(EDGES):  # nothing may carry over from the last runner
        problem["active"][edge], problem["reference"][edge] = 1.0, 0.0
        for dof in range(len(space["qpos"])):
            problem["jacobian"][dof, edge] = 0.0
    for count in range(space["substeps"] * (4 if space["runge_kutta"] else 1)):
        pose(space, links)
        weigh(space, links, ctrl)
        if not (constrain(space, links, capsules) and solve(problem)):
            return False
        if space["runge_kutta"]:
            runge_kutta_stage(space, count % 4)
        else:
            euler_step(space, links)
    speed = 0.0
    for dof in range(len(space["qvel"])):
        speed += abs(space["qvel"][dof])
    return speed < FASTEST


@pasted
def stride(spaces: Array, ids: Array, arrays: tuple[Array, ...]) -> int:
    """Step the runners `ids`. Those that it cannot are left as they were, marked in `left`, and counted."""
    links, capsules, qpos, qvel, ctrl, left = arrays
    space, remaining = spaces[0], 0
    for i in ids:
        for dof in range(len(space["qpos"])):
            space["qpos"][dof], space["qvel"][dof] = qpos[i, dof], qvel[i, dof]
        if advance(space, links, capsules, ctrl[i]):
            for dof in range(len(space["qpos"])):
                qpos[i, dof], qvel[i, dof] = space["qpos"][dof], space["qvel"][dof]
        else:
            left[i] = True
            remaining += 1
    return remaining
