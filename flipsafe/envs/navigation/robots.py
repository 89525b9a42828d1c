"""The robots. Their sizes, masses and motors are those of Safety-Gymnasium 1.0."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from flipsafe.envs.kernels import helper
from flipsafe.envs.navigation import car, geometry, legged, point, racecar
from flipsafe.envs.navigation.world import Vector

Geom, Joint, Sensor, Object = mujoco.mjtGeom, mujoco.mjtJoint, mujoco.mjtSensor, mujoco.mjtObj
HEIGHT = 0.1  # of Point's and Car's centres
EULER, RK4 = int(mujoco.mjtIntegrator.mjINT_EULER), int(mujoco.mjtIntegrator.mjINT_RK4)


class Clock(NamedTuple):
    """How MuJoCo steps a robot, and so everything in its task."""

    timestep: float
    integrator: int = EULER


@helper
def never(space: np.void, world: np.void, things: np.ndarray, plan: np.void) -> bool:
    """The `glide` of a robot that leaves every step to MuJoCo."""
    return False


class Robot(NamedTuple):
    """Every robot has an accelerometer, a velocimeter, a gyro and a magnetometer, in that order."""

    build: Callable[[mujoco.MjSpec, mujoco.MjsBody], None]  # adds joints, geoms, motors and other sensors
    # (xy, heading, forward speed), for many robots -> (qpos, qvel). qvel begins with the velocity in x and y.
    place: Callable[[np.ndarray, np.ndarray, float], tuple[np.ndarray, np.ndarray]]
    # (qpos, metres in x and y, radians), for many robots: moves and turns them in place.
    shift: Callable[[np.ndarray, np.ndarray, np.ndarray], None]
    clock: Clock
    hull: Vector  # half sizes of a box that, grown by `rounding`, contains it in any posture
    radius: float  # as drawn
    rounding: float = 0.0
    height: float = HEIGHT  # at the start
    density: float = 5.0
    front: float = 0.0  # the angle from its x axis to its front
    rolls: bool = True  # whether the floor carries it
    legs: bool = False  # whether its parts can touch each other, and its posture bears on its safety
    fallen: float = -np.inf  # the height at which its episode ends
    jitter: float = 0.0  # each hinge starts up to this many radians from where `place` puts it
    # For the kernel: the step without MuJoCo, its workspace for one thread, and the distance to a thing.
    glide: Callable[..., bool] = never
    workspace: Callable[[mujoco.MjModel], np.ndarray] = lambda model: np.zeros(1)
    separation: Callable[..., float] = geometry.separation
    share: int = 128  # steps of `glide` that are worth a thread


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
    spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_WARMSTART)  # its wheels grip and slip by turns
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


def place_free(
    xy: np.ndarray, heading: np.ndarray, speed: float, robot: Robot, posture: Sequence[float], spin: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """A robot on a free joint. Its other joints are at `posture`, and turn at `spin` for each m/s."""
    qpos, qvel = np.zeros((len(xy), 7 + len(posture))), np.zeros((len(xy), 6 + len(spin)))
    half_angle = (heading - robot.front) / 2
    qpos[:, :2], qpos[:, 2], qpos[:, 7:] = xy, robot.height, posture
    qpos[:, 3], qpos[:, 6] = np.cos(half_angle), np.sin(half_angle)
    qvel[:, 0], qvel[:, 1] = speed * np.cos(heading), speed * np.sin(heading)
    qvel[:, 6:] = spin
    return qpos, qvel


def place_car(xy: np.ndarray, heading: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    return place_free(xy, heading, speed, CAR, (0, 0, 1, 0, 0, 0), [speed / car.WHEEL] * 3 + [0, 0])


def place_racecar(xy: np.ndarray, heading: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    spin = speed / racecar.WHEEL
    return place_free(xy, heading, speed, RACECAR, [0] * 5, (0, spin, 0, spin, spin))


def place_ant(xy: np.ndarray, heading: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    upright = [angle for x, _ in legged.CORNERS for angle in (0, x * np.pi / 2)]
    return place_free(xy, heading, speed, ANT, upright, [0] * 8)


def place_doggo(xy: np.ndarray, heading: np.ndarray, speed: float) -> tuple[np.ndarray, np.ndarray]:
    return place_free(xy, heading, speed, DOGGO, [0] * 13, [0] * 13)


def shift_free(qpos: np.ndarray, xy: np.ndarray, angle: np.ndarray) -> None:
    qpos[:, :2] += xy
    w, x, y, z = qpos[:, 3:7].T
    qpos[:, 3:7] = (np.cos(angle / 2) * [w, x, y, z] + np.sin(angle / 2) * [-z, -y, x, w]).T  # about the vertical


POINT = Robot(
    build_point,
    place_point,
    shift_point,
    Clock(point.TIMESTEP),
    hull=(0.15, 0.1, 0.1),
    radius=point.RADIUS,
    density=1.0,
    rolls=False,
    glide=point.glide,
    separation=point.separation,
)
CAR = Robot(
    build_car,
    place_car,
    shift_free,
    Clock(car.TIMESTEP),
    hull=(0.155, 0.175, 0.1),
    radius=0.16,
    front=-np.pi / 2,
    glide=car.glide,
    workspace=car.workspace,
    share=2,
)
RACECAR = Robot(
    racecar.build,
    place_racecar,
    shift_free,
    Clock(0.004, RK4),
    hull=(0.2465, 0.168, 0.055),
    radius=0.2,
    height=racecar.WHEEL,
)
ANT = Robot(
    legged.build_ant,
    place_ant,
    shift_free,
    Clock(0.01, RK4),
    hull=(0.0, 0.0, 0.0),
    radius=0.2,
    rounding=0.303,
    height=0.18,
    legs=True,
    fallen=0.08,
    jitter=0.1,
)
DOGGO = Robot(
    legged.build_doggo,
    place_doggo,
    shift_free,
    Clock(0.01),
    hull=(0.1, 0.05, 0.035),
    radius=0.16,
    rounding=0.163,
    height=0.22,
    legs=True,
)
ROBOTS = {"Point": POINT, "Car": CAR, "Racecar": RACECAR, "Ant": ANT, "Doggo": DOGGO}
