"""The robots. Their sizes, masses and motors are those of Safety-Gymnasium 1.0."""

from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from flipsafe.envs.navigation import car, point
from flipsafe.envs.navigation.world import Vector

Geom, Joint, Sensor, Object = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtSensor, mujoco.mjtObj
HEIGHT = 0.1


class Robot(NamedTuple):
    """Every robot has an accelerometer, a velocimeter, a gyro and a magnetometer, in that order."""

    build: Callable[[mujoco.MjSpec, mujoco.MjsBody], None]  # adds joints, geoms, motors and other sensors
    # (xy, heading, forward speed), for many robots -> (qpos, qvel). qvel begins with the velocity in x and y.
    place: Callable[[np.ndarray, np.ndarray, float], tuple[np.ndarray, np.ndarray]]
    timestep: float
    density: float
    hull: Vector  # half sizes of a box that contains it
    radius: float  # as drawn
    front: float  # the angle from its x axis to its front
    rolls: bool  # whether the floor carries it
    motion: list[int]  # the observations that tell how it moves
    # (qpos, metres in x and y, radians), for many robots: moves and turns them in place.
    shift: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    # For the kernel: the step without MuJoCo, its workspace for one thread, and the distance to a thing.
    glide: Callable[..., bool]
    workspace: Callable[[mujoco.MjModel], np.ndarray]
    separation: Callable[..., float]
    share: int  # simulator steps that are worth waking another thread for


def add_motor(spec: mujoco.MjSpec, target: str, on: mujoco.mjtTrn, gear: float, limit: float) -> mujoco.MjsActuator:
    motor = spec.add_actuator(target=target, trntype=on, ctrlrange=(-1, 1), forcerange=(-limit, limit))
    motor.gear[0] = gear
    return motor


def build_point(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    for axis in ((1, 0, 0), (0, 1, 0)):
        body.add_joint(type=Joint.mjJNT_SLIDE, axis=axis, damping=point.DRAG)
    body.add_joint(name="turn", axis=(0, 0, 1), damping=point.TURN_DRAG)
    body.add_geom(size=(point.RADIUS, 0, 0), friction=(1, 0.01, 0.01))
    body.add_geom(type=Geom.mjGEOM_BOX, size=[point.NOSE] * 3, pos=(point.RADIUS, 0, 0))
    add_motor(spec, "robot", mujoco.mjtTrn.mjTRN_SITE, point.GEAR, point.FORCE)
    add_motor(spec, "turn", mujoco.mjtTrn.mjTRN_JOINT, point.GEAR, point.FORCE).set_to_velocity(kv=1)


def place_point(xy: np.ndarray, heading: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    velocity = speed * np.column_stack([np.cos(heading), np.sin(heading), np.zeros_like(heading)])
    return np.column_stack([xy, heading]), velocity


def shift_point(qpos: np.ndarray, xy: np.ndarray, angle: np.ndarray) -> None:
    qpos[:, :2] += xy
    qpos[:, 2] += angle


def build_car(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    body.add_freejoint()
    for size, y, z in [
        ((0.1, 0.1, 0.05), 0, 0),  # the chassis, then each bumper and its strut
        ((0.1, 0.01, 0.05), 0.15, 0),
        ((0.01, 0.025, 0.03), 0.125, 0),
        ((0.05, 0.01, 0.05), -0.165, 0),
        ((0.05, 0.03, 0.01), -0.13, 0.04),
    ]:
        body.add_geom(type=Geom.mjGEOM_BOX, size=size, pos=(0, y, z))
    for name, side in (("left", -1), ("right", 1)):
        wheel = body.add_body(pos=(0.1 * side, car.AXLE, -car.WHEEL))
        wheel.add_joint(name=name, axis=(1, 0, 0), damping=car.DRAG)
        start, end = sorted((0.005 * side, 0.055 * side))
        wheel.add_geom(type=Geom.mjGEOM_CYLINDER, size=(car.WHEEL, 0, 0), fromto=(start, 0, 0, end, 0, 0))
        add_motor(spec, name, mujoco.mjtTrn.mjTRN_JOINT, 1, car.TORQUE)
    caster = body.add_body(pos=(0, car.CASTER, -car.WHEEL))
    caster.add_joint(name="caster", type=Joint.mjJNT_BALL, damping=car.DRAG)
    caster.add_geom(size=(car.WHEEL, 0, 0))
    caster.add_site(name="caster")
    spec.add_sensor(type=Sensor.mjSENS_BALLANGVEL, objtype=Object.mjOBJ_JOINT, objname="caster")
    # The rows of the caster's rotation matrix are the chassis's axes in the caster's frame.
    for axis in (Sensor.mjSENS_FRAMEXAXIS, Sensor.mjSENS_FRAMEYAXIS, Sensor.mjSENS_FRAMEZAXIS):
        site = Object.mjOBJ_SITE
        spec.add_sensor(type=axis, objtype=site, objname="robot", reftype=site, refname="caster")


def place_car(xy: np.ndarray, heading: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    qpos, qvel = np.zeros((len(xy), 13)), np.zeros((len(xy), 11))
    half_angle = (heading - CAR.front) / 2
    qpos[:, :2], qpos[:, 2], qpos[:, 9] = xy, HEIGHT, 1
    qpos[:, 3], qpos[:, 6] = np.cos(half_angle), np.sin(half_angle)
    qvel[:, 0], qvel[:, 1] = speed * np.cos(heading), speed * np.sin(heading)
    qvel[:, 6:9] = speed / car.WHEEL
    return qpos, qvel


def shift_car(qpos: np.ndarray, xy: np.ndarray, angle: np.ndarray) -> None:
    qpos[:, :2] += xy
    w, x, y, z = qpos[:, 3:7].T
    qpos[:, 3:7] = (np.cos(angle / 2) * [w, x, y, z] + np.sin(angle / 2) * [-z, -y, x, w]).T  # about the vertical


POINT = Robot(
    build_point,
    place_point,
    point.TIMESTEP,
    density=1.0,
    hull=(0.15, 0.1, 0.1),
    radius=point.RADIUS,
    front=0.0,
    rolls=False,
    motion=list(range(3, 9)),
    shift=shift_point,
    glide=point.glide,
    workspace=lambda model: np.zeros(1),
    separation=point.separation,
    share=768,
)
CAR = Robot(
    build_car,
    place_car,
    car.TIMESTEP,
    density=5.0,
    hull=(0.155, 0.175, 0.1),
    radius=0.16,
    front=-np.pi / 2,
    rolls=True,
    motion=list(range(3, 9)),
    shift=shift_car,
    glide=car.glide,
    workspace=car.workspace,
    separation=car.separation,
    share=12,
)
ROBOTS = {"Point": POINT, "Car": CAR}
