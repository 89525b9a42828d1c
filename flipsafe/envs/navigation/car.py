"""Car while only its wheels touch anything: MuJoCo's own equations, written out for this one body.

The wheels and the caster are symmetric about their axes, so in the chassis's frame the mass matrix is
constant. The eleven velocities are the chassis's (linear, angular), the two wheels' and the caster's.
"""

import math

import mujoco
import numpy as np

from flipsafe.envs.kernels import aligned, helper, inlined, pasted
from flipsafe.envs.navigation.contacts import EDGES, damp, set_depth, set_dof
from flipsafe.envs.navigation.geometry import copy, cross, near, orientation, rotate, spin, whereabouts
from flipsafe.envs.navigation.world import GHOST, GRAVITY, ROBOT, SUBSTEPS, Vector
from flipsafe.envs.solver import problem_type, solve

TIMESTEP = 0.004
DOFS = 11
WHEEL = 0.05  # the radius of the wheels and of the caster, whose centres are that far below the chassis's
AXLE, CASTER = 0.1, -0.1  # along the chassis's y axis
RIMS = (-0.155, -0.105, 0.105, 0.155)  # along its x axis
DRAG, TORQUE = 0.001, 0.02
BODY = (0.1, 0.175, 0.05)  # half sizes of a box round the chassis and its bumpers

WORKSPACE = np.dtype(
    [
        ("problem", problem_type(DOFS, 5 * EDGES)),
        ("damped", "f8", (DOFS, DOFS)),  # turns an acceleration into the one with implicit damping
        ("inverse_mass", "f8", 2),  # of a wheel and of the caster
        ("qpos", "f8", 13),
        ("qvel", "f8", DOFS),
        ("path", "f8", (SUBSTEPS + 1, 7)),
    ]
)
Frame = tuple[Vector, Vector, Vector]  # the world's z, x and y axes in the chassis's frame


def workspace(model: mujoco.MjModel) -> np.ndarray:
    """One thread's, with the masses of the robot in `model`."""
    data, mass = mujoco.MjData(model), np.zeros((DOFS, DOFS))
    mujoco.mj_forward(model, data)
    mujoco.mj_fullM(model, data, mass)
    space = aligned(WORKSPACE)
    space["problem"]["mass"] = mass
    space["damped"] = np.linalg.solve(mass + TIMESTEP * np.diag(model.dof_damping), mass)
    space["inverse_mass"] = model.body_invweight0[-2:, 0]
    return space


@helper
def touch(problem: np.void, contact: int, frame: Frame, point: Vector, hub: Vector, first: int, axes: int) -> None:
    """The Jacobian of a contact on a wheel that turns about `hub`, with `axes` velocities from `first` on."""
    up, east, north = frame
    moment = cross(point, up), cross(point, east), cross(point, north)
    arm = point[0] - hub[0], point[1] - hub[1], point[2] - hub[2]
    turn = cross(arm, up), cross(arm, east), cross(arm, north)
    for k in range(3):
        axis = up[k], east[k], north[k]
        set_dof(problem, contact, k, axis, (0.0, 0.0, 0.0))
        set_dof(problem, contact, 3 + k, (moment[0][k], moment[1][k], moment[2][k]), axis)
        if k < axes:
            set_dof(problem, contact, first + k, (turn[0][k], turn[1][k], turn[2][k]), axis)


@helper
def meet_floor(space: np.void, frame: Frame) -> None:
    """A contact at the lowest point of each wheel's two rims, and one under the caster."""
    problem, up = space["problem"], frame[0]
    rim = WHEEL / math.sqrt(up[1] * up[1] + up[2] * up[2])
    for contact in range(5):
        if contact < 4:
            hub, down = (0.0, AXLE, -WHEEL), (RIMS[contact], -rim * up[1], -rim * up[2])
        else:
            hub, down = (0.0, CASTER, -WHEEL), (-WHEEL * up[0], -WHEEL * up[1], -WHEEL * up[2])
        x, y, z = down[0], hub[1] + down[1], hub[2] + down[2]
        depth = -(space["qpos"][2] + x * up[0] + y * up[1] + z * up[2])
        point = x + depth / 2 * up[0], y + depth / 2 * up[1], z + depth / 2 * up[2]
        touch(problem, contact, frame, point, hub, 6 + contact // 2, 1 if contact < 4 else 3)
        set_depth(problem, contact, depth, space["inverse_mass"][contact // 4])


@inlined
def accelerate(space: np.void, ctrl: np.ndarray) -> bool:
    """Solve for the acceleration. Returns False if the body may touch the floor, or the solver fails."""
    problem, qpos, qvel = space["problem"], space["qpos"], space["qvel"]
    mass, force, velocity = problem["mass"], problem["force"], problem["velocity"]
    q = orientation(qpos)
    up = rotate(q, (0.0, 0.0, 1.0), -1.0)
    if up[2] < 0.8 or qpos[2] <= abs(up[0]) * BODY[0] + abs(up[1]) * BODY[1] + up[2] * BODY[2]:
        return False
    meet_floor(space, (up, rotate(q, (1.0, 0.0, 0.0), -1.0), rotate(q, (0.0, 1.0, 0.0), -1.0)))

    linear, angular = rotate(q, (qvel[0], qvel[1], qvel[2]), -1.0), (qvel[3], qvel[4], qvel[5])
    caster = rotate((qpos[9], qpos[10], qpos[11], qpos[12]), (qvel[8], qvel[9], qvel[10]), 1.0)
    copy(qvel, 3, velocity, 3, 5)
    for k in range(3):
        velocity[k], velocity[8 + k] = linear[k], caster[k]
    x = y = z = 0.0  # angular momentum about the chassis's origin
    for k in range(3, DOFS):
        x, y, z = x + mass[3, k] * velocity[k], y + mass[4, k] * velocity[k], z + mass[5, k] * velocity[k]
    moment = mass[1, 5], mass[2, 3], mass[0, 4]  # mass times the centre of mass
    centripetal, gyroscopic = cross(angular, cross(angular, moment)), cross(angular, (x, y, z))
    toppling, swivel = cross(moment, up), cross(angular, caster)
    for k in range(3):
        force[k] = -GRAVITY * mass[0, 0] * up[k] - centripetal[k]
        force[3 + k] = -GRAVITY * toppling[k] - gyroscopic[k]
        force[8 + k] = -DRAG * caster[k] - mass[8, 8] * swivel[k]
    for k in range(2):
        force[6 + k] = min(max(ctrl[k], -TORQUE), TORQUE) - DRAG * qvel[6 + k]
    damp(problem)
    return solve(problem)


@helper
def integrate(space: np.void) -> None:
    qpos, qvel, change = space["qpos"], space["qvel"], space["problem"]["force"]
    for i in range(DOFS):
        total = 0.0
        for j in range(DOFS):
            total += space["damped"][i, j] * space["problem"]["acceleration"][j]
        change[i] = TIMESTEP * total
    linear = rotate(orientation(qpos), (change[0], change[1], change[2]), 1.0)
    caster = rotate((qpos[9], qpos[10], qpos[11], qpos[12]), (change[8], change[9], change[10]), -1.0)
    for k in range(3):
        qvel[k] += linear[k]
        qvel[3 + k] += change[3 + k]
        qvel[8 + k] += caster[k]
        qpos[k] += TIMESTEP * qvel[k]
    for k in range(6, 8):
        qvel[k] += change[k]
        qpos[k + 1] += TIMESTEP * qvel[k]
    spin(qpos[3:], qvel[3:], TIMESTEP)
    spin(qpos[9:], qvel[8:], TIMESTEP)


@helper
def clear(world: np.void, things: np.ndarray, plan: np.void, poses: np.ndarray) -> bool:
    """Whether the robot's hull is sure to touch nothing in `poses`, one for each substep from the step's start."""
    for j in range(1, len(things)):
        for k in range(0 if things[j]["mobility"] == GHOST else len(poses)):
            pose, margin = whereabouts(world, plan, j, k)
            if near(things[ROBOT], poses[k], things[j], pose, margin):
                return False
    return True


@helper
def keep(space: np.void, world: np.void) -> None:
    """Write the step's outcome into the world, with the sensors."""
    qpos, qvel, acceleration = space["qpos"], space["qvel"], space["problem"]["acceleration"]
    copy(qpos, 0, world["qpos"], 0, len(qpos))
    copy(qpos, 0, world["pose"][ROBOT], 0, 7)
    copy(qvel, 0, world["qvel"], 0, DOFS)
    q, caster, sensors = orientation(qpos), (qpos[9], qpos[10], qpos[11], qpos[12]), world["sensors"]
    gravity, field = rotate(q, (0.0, 0.0, GRAVITY), -1.0), rotate(q, (0.0, -0.5, 0.0), -1.0)
    for k in range(3):
        sensors[k], sensors[3 + k] = acceleration[k] + gravity[k], space["problem"]["velocity"][k]
        sensors[6 + k], sensors[9 + k], sensors[12 + k] = qvel[3 + k], field[k], qvel[8 + k]
        row = rotate(caster, (1.0 * (k == 0), 1.0 * (k == 1), 1.0 * (k == 2)), -1.0)
        sensors[15 + 3 * k], sensors[16 + 3 * k], sensors[17 + 3 * k] = row


@pasted
def glide(space: np.void, world: np.void, things: np.ndarray, plan: np.void) -> bool:
    """Take the step if the robot touches only the floor. Returns whether it did."""
    # Car starts exactly on the floor, where MuJoCo's own rounding decides which wheels touch.
    if world["tick"] == 0 or not clear(world, things, plan, world["pose"][:1]):
        return False
    copy(world["qpos"], 0, space["qpos"], 0, len(space["qpos"]))
    copy(world["qvel"], 0, space["qvel"], 0, DOFS)
    for edge in range(len(space["problem"]["active"])):
        space["problem"]["active"][edge] = 1.0
    for substep in range(SUBSTEPS + 1):
        copy(space["qpos"], 0, space["path"][substep], 0, 7)
        if not accelerate(space, plan["ctrl"]):
            break
        if substep < SUBSTEPS:
            integrate(space)
        elif clear(world, things, plan, space["path"]):
            keep(space, world)
            return True
    return False
