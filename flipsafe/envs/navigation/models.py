"""MuJoCo models of a robot and some things, and what things do when left alone."""

from collections.abc import Sequence
from functools import cache

import mujoco
import numpy as np
from mujoco.batch import Batch

from flipsafe.envs.navigation.robots import HEIGHT, Robot
from flipsafe.envs.navigation.world import FIXED, SUBSTEPS, TOWED, Thing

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


def empty_world(timestep: float) -> mujoco.MjSpec:
    spec = mujoco.MjSpec()
    spec.memory = 4 << 20
    spec.option.timestep = timestep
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
    welded = model.eq_obj2id
    model.body_invweight0[welded, 1] = model.body_invweight0[welded, 0]
    return model


def build(robot: Robot, things: Sequence[Thing]) -> mujoco.MjModel:
    """The robot and one body for each of `things`.

    The sensors are the robot's own, its pose, and the number of its contacts with each thing.
    """
    spec = empty_world(robot.timestep)
    if robot.rolls:  # wheels grip and slip by turns, so the last solution is a poor guess
        spec.option.disableflags |= int(Off.mjDSBL_WARMSTART)
    geom = spec.default.geom
    geom.density, geom.contype, geom.conaffinity = robot.density, ROLLING if robot.rolls else GLIDING, 0
    body = spec.worldbody.add_body(name="robot", pos=(0, 0, HEIGHT))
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


def alone(thing: Thing, timestep: float) -> mujoco.MjModel:
    spec = empty_world(timestep)
    add_thing(spec, thing, "thing")
    return compile_as_official(spec)


@cache
def resting_height(thing: Thing, timestep: float) -> float:
    """MuJoCo's floor is soft, so a free thing rests a little below its nominal height."""
    model = alone(thing, timestep)
    data = mujoco.MjData(model)
    mujoco.mj_step(model, data, round(0.6 / timestep))
    return float(data.qpos[2])


@cache
def orbit(thing: Thing, timestep: float, horizon: int) -> np.ndarray:
    """An `ORBIT` row for each step. Every undisturbed towed thing follows it, whatever its home."""
    time = timestep * np.arange((horizon + 1) * SUBSTEPS)
    lead = np.column_stack([ORBIT_RADIUS * np.sin(time), ORBIT_RADIUS * np.cos(time), 0 * time + thing.height])
    home = np.array([0, 0, thing.height])
    model = alone(thing, timestep)
    model.opt.disableflags |= int(Off.mjDSBL_CONTACT)  # it leaves the floor at once
    path = Batch(model, 1, 1).rollout(len(time), lead + home, int(mujoco.mjtState.mjSTATE_MOCAP_POS), ("qpos", "qvel"))
    offset = (path["qpos"][0, :, :3] - home).reshape(-1, SUBSTEPS, 3)
    rows = np.zeros(horizon + 1, ORBIT)
    rows["offset"][1:] = offset[:-1, -1]
    rows["velocity"][1:] = path["qvel"][0, SUBSTEPS - 1 : -1 : SUBSTEPS, :3]
    rows["travel"] = np.linalg.norm(offset - rows["offset"][:, None], axis=2).max(1)
    rows["lead"] = lead.reshape(-1, SUBSTEPS, 3)
    return rows
