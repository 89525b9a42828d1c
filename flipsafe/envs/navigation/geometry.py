"""Distances between hulls. A pose is a position followed by a quaternion."""

import math

import numpy as np

from flipsafe.envs.kernels import helper
from flipsafe.envs.navigation.world import Quaternion, Vector


@helper
def position(pose: np.ndarray) -> Vector:
    return pose[0], pose[1], pose[2]


@helper
def orientation(pose: np.ndarray) -> Quaternion:
    return pose[3], pose[4], pose[5], pose[6]


@helper
def length(x: float, y: float, z: float) -> float:
    return math.sqrt(x * x + y * y + z * z)


@helper
def apart(a: np.ndarray, b: np.ndarray) -> float:
    """The distance between two poses, seen from above."""
    return length(a[0] - b[0], a[1] - b[1], 0.0)


@helper
def rotate(q: Quaternion, v: Vector, sign: float) -> Vector:
    """From a body's frame to the world's if `sign` is 1, and back if it is -1."""
    w, x, y, z = sign * q[0], q[1], q[2], q[3]
    a, b, c = 2 * (y * v[2] - z * v[1]), 2 * (z * v[0] - x * v[2]), 2 * (x * v[1] - y * v[0])
    return v[0] + w * a + y * c - z * b, v[1] + w * b + z * a - x * c, v[2] + w * c + x * b - y * a


@helper
def clearance(thing: np.void, pose: np.ndarray, point: Vector) -> tuple[float, Vector]:
    """The distance from a thing's hull to a point, and the unit vector along it (zero deep inside)."""
    q, hull = orientation(pose), thing["hull"]
    x, y, z = rotate(q, (point[0] - pose[0], point[1] - pose[1], point[2] - pose[2]), -1.0)
    x -= min(max(x, -hull[0]), hull[0])
    y -= min(max(y, -hull[1]), hull[1])
    z -= min(max(z, -hull[2]), hull[2])
    distance = length(x, y, z)
    scale = 1 / max(distance, 1e-300)
    return distance - thing["rounding"], rotate(q, (x * scale, y * scale, z * scale), 1.0)


@helper
def gap(a: np.void, pose_a: np.ndarray, b: np.void, pose_b: np.ndarray) -> float:
    """A lower bound on the distance between two hulls: their gap along the line from a's hull to b's centre."""
    distance, normal = clearance(a, pose_a, position(pose_b))
    x, y, z = rotate(orientation(pose_b), normal, -1.0)
    hull = b["hull"]
    return distance - b["rounding"] - abs(x) * hull[0] - abs(y) * hull[1] - abs(z) * hull[2]


@helper
def separation(a: np.void, pose_a: np.ndarray, b: np.void, pose_b: np.ndarray) -> float:
    """The better of the two lower bounds on the distance between two hulls."""
    return max(gap(a, pose_a, b, pose_b), gap(b, pose_b, a, pose_a))


@helper
def lever(thing: np.void) -> float:
    """How far a hull moves, at most, for each radian that it turns."""
    return thing["reach"] - thing["rounding"]


@helper
def travel(thing: np.void, a: np.ndarray, b: np.ndarray) -> float:
    """An upper bound on how far any point of a hull lies, in pose `b`, from its place in pose `a`."""
    # The chord of a turn is at most twice the distance between its quaternions, on a unit sphere.
    turn = 2 * math.sqrt((a[3] - b[3]) ** 2 + (a[4] - b[4]) ** 2 + (a[5] - b[5]) ** 2 + (a[6] - b[6]) ** 2)
    return length(a[0] - b[0], a[1] - b[1], a[2] - b[2]) + turn * lever(thing)


@helper
def copy(source: np.ndarray, start: int, target: np.ndarray, to: int, count: int) -> None:
    """A slice assignment that compiles quickly."""
    for k in range(count):
        target[to + k] = source[start + k]


@helper
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def spin(q: np.ndarray, angular: np.ndarray, seconds: float) -> None:
    """Turn a quaternion, in place, at an angular velocity given in its own frame."""
    rate = max(length(angular[0], angular[1], angular[2]), 1e-300)
    w, scale = math.cos(rate * seconds / 2), math.sin(rate * seconds / 2) / rate
    x, y, z = scale * angular[0], scale * angular[1], scale * angular[2]
    norm = 1.5 - 0.5 * (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])  # undoes rounding's drift
    a, b, c, d = norm * q[0], norm * q[1], norm * q[2], norm * q[3]
    q[0], q[1] = a * w - b * x - c * y - d * z, a * x + b * w + c * z - d * y
    q[2], q[3] = a * y - b * z + c * w + d * x, a * z + b * y - c * x + d * w


@helper
def near(a: np.void, pose_a: np.ndarray, b: np.void, pose_b: np.ndarray, room: float) -> bool:
    """False only if the two hulls are more than `room` apart."""
    room += 1e-9
    return (
        apart(pose_a, pose_b) <= a["reach"] + b["reach"] + room
        and gap(a, pose_a, b, pose_b) <= room
        and gap(b, pose_b, a, pose_a) <= room
    )


@helper
def whereabouts(world: np.void, plan: np.void, j: int, substep: int) -> tuple[np.ndarray, float]:
    """A pose, and how far from it a thing that the robot leaves alone can be after `substep` substeps."""
    if world["awake"][j] and plan["drift"][j] < np.inf:
        return plan["path"][j, substep], 0.0
    return world["pose"][j], plan["drift"][j]
