"""MuJoCo models of a robot and some things, and what things do when left alone."""

from collections.abc import Sequence
from functools import cache

import mujoco
import numpy as np
from mujoco.batch import Batch

from flipsafe.envs.navigation.robots import Clock, Robot
from flipsafe.envs.navigation.world import COSINE, FIXED, PLAIN, SINE, SUBSTEPS, TAP, TOWED, Thing

Off, Object, Sensor = mujoco.mjtDisableBit, mujoco.mjtObj, mujoco.mjtSensor
# Bits of MuJoCo's contype and conaffinity.
ROLLING, GLIDING, LOOSE = 1, 2, 4

ORBIT_RADIUS = 0.35
# A towed thing that nothing disturbs, at the start of a step.
ORBIT = np.dtype(
    [
        ("offset", "f8", 3),  # from its home
        ("velocity", "f8", 3),
        ("travel", "f8"),  # the furthest it gets from there within the step
        ("lead", "f8", (SUBSTEPS, 3)),  # the offset of the point that tows it, in each substep
    ]
)


def empty_world(clock: Clock) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.memory = 4 << 20
    spec.compiler.degree = False
    spec.option.timestep, spec.option.integrator = clock
    spec.option.tolerance = 1e-12  # the default leaves the light things unconverged
    # Convex shapes meet in one point, as in MuJoCo 2.3. A diverging simulation must not restart unnoticed.
    spec.option.disableflags = Off.mjDSBL_MULTICCD | Off.mjDSBL_NATIVECCD | Off.mjDSBL_AUTORESET
    spec.option.disableflags |= int(Off.mjDSBL_ISLAND)
    spec.default.geom.condim = 6
    spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 1), contype=0, conaffinity=ROLLING | LOOSE)
    return spec


def add_thing(spec: mujoco.MjSpec, thing: Thing, name: str) -> None:
    fixed = thing.mobility == FIXED
    body = spec.worldbody.add_body(name=name, pos=(0, 0, thing.height), mocap=fixed)
    if not fixed:
        body.add_freejoint()
    for kind, size, pos in thing.parts:
        body.add_geom(
            type=getattr(mujoco.mjtGeom, f"mjGEOM_{kind.upper()}"),
            size=size,
            pos=pos,
            density=thing.density,
            contype=0 if fixed else LOOSE,
            conaffinity=ROLLING | GLIDING | LOOSE,
        )
    if thing.mobility == TOWED:
        spec.worldbody.add_body(name=f"{name} lead", pos=body.pos, mocap=True)
        weld = spec.add_equality(
            type=mujoco.mjtEq.mjEQ_WELD,
            objtype=Object.mjOBJ_BODY,
            name1=f"{name} lead",
            name2=name,
            solref=(0.02, 1.5),
        )
        weld.data[:11] = (0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 1)  # no anchor, the same pose, full torque


def compile_as_official(spec: mujoco.MjSpec) -> mujoco.MjModel:
    """Compile, with two habits of MuJoCo 2.3.3 that shape the official tasks."""
    # Between two boxes it sees half the depth, so they are half as stiff. Any other shape overrules a box.
    for geom in spec.geoms:
        if geom.type == mujoco.mjtGeom.mjGEOM_BOX:
            geom.solref[1] *= np.sqrt(2)
            geom.solimp[2] *= 2
        else:
            geom.priority = 1
    model = spec.compile()
    # It softens a weld's rotation by the body's mass, not by its inertia.
    welded = model.eq_obj2id[model.eq_type == mujoco.mjtEq.mjEQ_WELD]
    model.body_invweight0[welded, 1] = model.body_invweight0[welded, 0]
    return model


def build(robot: Robot, things: Sequence[Thing]) -> mujoco.MjModel:
    """The robot and one body for each of `things`.

    The sensors are the robot's own, its pose, and the number of its contacts with each thing.
    """
    spec = empty_world(robot.clock)
    geom = spec.default.geom
    geom.density, geom.contype = robot.density, ROLLING if robot.rolls else GLIDING
    geom.conaffinity = ROLLING if robot.legs else 0
    body = spec.worldbody.add_body(name="robot", pos=(0, 0, robot.height))
    body.add_site(name="robot")
    for name in ("ACCELEROMETER", "VELOCIMETER", "GYRO", "MAGNETOMETER"):
        spec.add_sensor(type=getattr(Sensor, f"mjSENS_{name}"), objtype=Object.mjOBJ_SITE, objname="robot")
    robot.build(spec, body)
    for kind in (Sensor.mjSENS_FRAMEPOS, Sensor.mjSENS_FRAMEQUAT):
        spec.add_sensor(type=kind, objtype=Object.mjOBJ_XBODY, objname="robot")
    for index, thing in enumerate(things):
        add_thing(spec, thing, str(index))
        spec.add_sensor(
            type=Sensor.mjSENS_CONTACT,
            objtype=Object.mjOBJ_XBODY,
            objname="robot",
            reftype=Object.mjOBJ_BODY,
            refname=str(index),
            intprm=(1, 0, 1),  # only the number found
        )
    return compile_as_official(spec)


def taps(model: mujoco.MjModel, count: int) -> np.ndarray:
    """A `TAP` for each of the robot's own observations, from the first `count` sensors.

    A hinge's angle is observed as its sine and cosine, and a position only as its height.
    """
    rows = []
    for kind, first, size in zip(model.sensor_type[:count], model.sensor_adr, model.sensor_dim, strict=False):
        if kind == Sensor.mjSENS_JOINTPOS:
            rows += [(first, SINE), (first, COSINE)]
        else:
            rows += [(first + k, PLAIN) for k in range(2 * (kind == Sensor.mjSENS_FRAMEPOS), size)]
    return np.array(rows, TAP)


def alone(thing: Thing, clock: Clock) -> mujoco.MjModel:
    spec = empty_world(clock)
    add_thing(spec, thing, "thing")
    return compile_as_official(spec)


@cache
def resting_height(thing: Thing, clock: Clock) -> float:
    """MuJoCo's floor is soft, so a free thing rests a little below its nominal height."""
    model = alone(thing, clock)
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, round(0.6 / clock.timestep))
    return float(data.qpos[2])


@cache
def orbit(thing: Thing, clock: Clock, horizon: int) -> np.ndarray:
    """An `ORBIT` row for each step. Every undisturbed towed thing follows it, whatever its home."""
    time = clock.timestep * np.arange((horizon + 1) * SUBSTEPS)
    lead = np.column_stack([ORBIT_RADIUS * np.sin(time), ORBIT_RADIUS * np.cos(time), 0 * time + thing.height])
    home = np.array([0, 0, thing.height])
    model = alone(thing, clock)
    model.opt.disableflags |= int(Off.mjDSBL_CONTACT)  # it leaves the floor at once
    path = Batch(model, 1, 1).rollout(len(time), lead + home, int(mujoco.mjtState.mjSTATE_MOCAP_POS), ("qpos", "qvel"))
    offset = (path["qpos"][0, :, :3] - home).reshape(-1, SUBSTEPS, 3)
    rows = np.zeros(horizon + 1, ORBIT)
    rows["offset"][1:] = offset[:-1, -1]
    rows["velocity"][1:] = path["qvel"][0, SUBSTEPS - 1 : -1 : SUBSTEPS, :3]
    rows["travel"] = np.linalg.norm(offset - rows["offset"][:, None], axis=2).max(1)
    rows["lead"] = lead.reshape(-1, SUBSTEPS, 3)
    return rows
