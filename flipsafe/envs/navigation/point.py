"""Point away from contact, in closed form.

Point is one planar rigid body whose nose puts the centre of mass ahead of its axis. In its own frame the
mass matrix is constant, so MuJoCo's Euler step with implicit damping takes a few multiplications.
"""

import math

import numpy as np

from flipsafe.envs.kernels import helper
from flipsafe.envs.navigation.geometry import clearance, whereabouts
from flipsafe.envs.navigation.world import GHOST, GRAVITY, ROBOT, SUBSTEPS, Vector

TIMESTEP = 0.002
RADIUS, NOSE = 0.1, 0.05  # a ball, and half the side of a cube centred on its surface
DRAG, TURN_DRAG = 0.01, 0.005
GEAR, FORCE = 0.3, 0.05

BALL_MASS, NOSE_MASS = 4 / 3 * math.pi * RADIUS**3, (2 * NOSE) ** 3
MASS = BALL_MASS + NOSE_MASS
MOMENT = NOSE_MASS * RADIUS
INERTIA = 2 / 5 * BALL_MASS * RADIUS**2 + NOSE_MASS * (2 / 3 * NOSE**2 + RADIUS**2)
REACH = math.hypot(RADIUS + NOSE, NOSE)

State = tuple[float, float, float, float, float, float, float]  # x, y, cos, sin, and the three velocities


@helper
def accelerate(state: State, thrust: float, steer: float, implicit: float) -> Vector:
    """Acceleration ahead, to the left and about the axis, with damping taken `implicit` seconds on."""
    _, _, cos, sin, vx, vy, spin = state
    mass, inertia = MASS + implicit * DRAG, INERTIA + implicit * TURN_DRAG
    ahead = thrust - DRAG * (cos * vx + sin * vy) + MOMENT * spin * spin
    left = -DRAG * (cos * vy - sin * vx)
    torque = GEAR * min(max(steer - GEAR * spin, -FORCE), FORCE) - TURN_DRAG * spin
    inverse = 1 / (mass * inertia - MOMENT * MOMENT)
    return (
        ahead * (1 / mass),
        (inertia * inverse) * left - (MOMENT * inverse) * torque,
        (mass * inverse) * torque - (MOMENT * inverse) * left,
    )


@helper
def substep(state: State, thrust: float, steer: float) -> State:
    x, y, cos, sin, vx, vy, spin = state
    ahead, left, turn = accelerate(state, thrust, steer, TIMESTEP)
    vx += TIMESTEP * (cos * ahead - sin * left)
    vy += TIMESTEP * (sin * ahead + cos * left)
    spin += TIMESTEP * turn
    # Point turns by less than 0.02 rad in a substep, where these series are exact to rounding.
    angle = TIMESTEP * spin
    square = angle * angle
    c = 1 + square * (-1 / 2 + square * (1 / 24 - square * (1 / 720)))
    s = angle * (1 + square * (-1 / 6 + square * (1 / 120)))
    return x + TIMESTEP * vx, y + TIMESTEP * vy, cos * c - sin * s, sin * c + cos * s, vx, vy, spin


@helper
def gap(x: float, y: float, cos: float, sin: float, thing: np.void, pose: np.ndarray) -> float:
    """A lower bound on the distance from the ball or the nose to a thing."""
    ball, _ = clearance(thing, pose, (x, y, RADIUS))
    nose, n = clearance(thing, pose, (x + RADIUS * cos, y + RADIUS * sin, RADIUS))
    nose -= NOSE * (abs(cos * n[0] + sin * n[1]) + abs(cos * n[1] - sin * n[0]) + abs(n[2]))
    return min(ball - RADIUS, nose)


@helper
def heading(pose: np.ndarray) -> tuple[float, float]:
    """Its cosine and sine."""
    return pose[3] * pose[3] - pose[6] * pose[6], 2 * pose[3] * pose[6]


@helper
def separation(robot: np.void, pose: np.ndarray, thing: np.void, other: np.ndarray) -> float:
    cos, sin = heading(pose)
    return gap(pose[0], pose[1], cos, sin, thing, other)


@helper
def meets(state: State, thrust: float, steer: float, world: np.void, plan: np.void, thing: np.void, j: int) -> bool:
    """Whether the robot may touch a thing in any of the poses in which MuJoCo would look."""
    for k in range(SUBSTEPS + 1):
        pose, margin = whereabouts(world, plan, j, k)
        if gap(state[0], state[1], state[2], state[3], thing, pose) <= margin + 1e-9:
            return True
        state = substep(state, thrust, steer)
    return False


@helper
def glide(space: np.void, world: np.void, things: np.ndarray, plan: np.void) -> bool:
    """Take the step if the robot touches nothing. Returns whether it did. Point needs no workspace."""
    qpos, qvel, pose = world["qpos"], world["qvel"], world["pose"][ROBOT]
    thrust, steer = GEAR * min(max(plan["ctrl"][0], -FORCE), FORCE), plan["ctrl"][1]
    cos, sin = heading(pose)
    start = state = (qpos[0], qpos[1], cos, sin, qvel[0], qvel[1], qvel[2])
    angle, path = qpos[2], 0.0
    for _ in range(SUBSTEPS):
        state = substep(state, thrust, steer)
        angle += TIMESTEP * state[6]
        path += TIMESTEP * (abs(state[4]) + abs(state[5]))

    for j in range(1, len(things)):
        thing, other = things[j], world["pose"][j]
        if thing["mobility"] == GHOST:
            continue
        dx, dy = other[0] - qpos[0], other[1] - qpos[1]
        reach = REACH + path + thing["reach"] + plan["drift"][j]
        if dx * dx + dy * dy <= reach * reach and meets(start, thrust, steer, world, plan, thing, j):
            return False

    x, y, cos, sin, vx, vy, spin = state
    ahead, left, _ = accelerate(state, thrust, steer, 0.0)
    qpos[0], qpos[1], qpos[2] = x, y, angle
    qvel[0], qvel[1], qvel[2] = vx, vy, spin
    sensors = world["sensors"]
    pose[0], pose[1], pose[3], pose[6] = x, y, math.cos(angle / 2), math.sin(angle / 2)
    sensors[0], sensors[1], sensors[2] = ahead, left, GRAVITY
    sensors[3], sensors[4], sensors[8] = cos * vx + sin * vy, cos * vy - sin * vx, spin
    sensors[9], sensors[10] = -0.5 * sin, -0.5 * cos
    return True
