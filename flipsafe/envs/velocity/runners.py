"""The runners: Gymnasium's v4 models and constants, with Safety-Gymnasium's speed limits."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from xml.etree import ElementTree

import mujoco
import numpy as np

from flipsafe.envs.base import Picture
from flipsafe.scene import Shape


@dataclass(frozen=True)
class Runner:
    model: str  # among Gymnasium's assets
    substeps: int
    speed_limit: float
    effort: float  # weight of the squared action in the reward
    noise: float  # of the start state
    normal_speeds: bool = False  # whether the start velocities are normal, not uniform
    hidden: int = 1  # leading coordinates, those along the floor, that are not observed
    speed_clip: float | None = None  # on observed velocities
    pace: float = 1.0  # weight of the forward speed in the reward
    alive: float = 0.0  # reward for every step
    healthy: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None  # of (qpos, qvel)
    planar: bool = False  # whether it is hinged capsules in an upright plane
    flat: bool = False  # whether it is best seen from above, not from the side


def between(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (low < values) & (values < high)


def hopper_healthy(qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    calm = (np.abs(qpos[:, 2:]).max(1) < 100) & (np.abs(qvel).max(1) < 100)
    return calm & (qpos[:, 1] > 0.7) & (np.abs(qpos[:, 2]) < 0.2)


RUNNERS = {
    "Ant": Runner(
        "ant.xml",
        substeps=5,
        speed_limit=2.6222,
        effort=0.5,
        noise=0.1,
        normal_speeds=True,
        hidden=2,
        alive=1.0,
        healthy=lambda qpos, _: between(qpos[:, 2], 0.2, 1.0),
        flat=True,
    ),
    "HalfCheetah": Runner(
        "half_cheetah.xml", substeps=5, speed_limit=3.2096, effort=0.1, noise=0.1, normal_speeds=True, planar=True
    ),
    "Hopper": Runner(
        "hopper.xml",
        substeps=4,
        speed_limit=0.7402,
        effort=1e-3,
        noise=5e-3,
        speed_clip=10.0,
        alive=1.0,
        healthy=hopper_healthy,
        planar=True,
    ),
    "Humanoid": Runner(
        "humanoid.xml",
        substeps=5,
        speed_limit=1.4149,
        effort=0.1,
        noise=0.01,
        hidden=2,
        pace=1.25,
        alive=5.0,
        healthy=lambda qpos, _: between(qpos[:, 2], 1.0, 2.0),
    ),
    "Swimmer": Runner("swimmer.xml", substeps=4, speed_limit=0.2282, effort=1e-4, noise=0.1, hidden=2, flat=True),
    "Walker2d": Runner(
        "walker2d.xml",
        substeps=4,
        speed_limit=2.3415,
        effort=1e-3,
        noise=5e-3,
        speed_clip=10.0,
        alive=1.0,
        healthy=lambda qpos, _: between(qpos[:, 1], 0.8, 2.0) & between(qpos[:, 2], -1.0, 1.0),
        planar=True,
    ),
}


def build_model(runner: Runner, contact_forces: bool = False) -> mujoco.MjModel:
    """The model, set to behave as it does in MuJoCo 2.3.3, which the official package pins."""
    root = ElementTree.fromstring((files("gymnasium") / "envs/mujoco/assets" / runner.model).read_bytes())
    # MuJoCo prints a warning at this attribute, so the mass is set after compiling.
    mass = next(root.iter("compiler")).attrib.pop("settotalmass", None)
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(root, "unicode"))
    for geom in spec.geoms:
        geom.margin /= 2  # 2.3.3 takes the larger of two equal margins, where MuJoCo 4 adds them
    # Left on, MuJoCo would put a diverged simulation back at its start, in mid-episode.
    spec.option.disableflags |= mujoco.mjtDisableBit.mjDSBL_AUTORESET
    if contact_forces:  # MuJoCo fills in cfrc_ext only for a sensor of acceleration
        spec.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMELINACC, objtype=mujoco.mjtObj.mjOBJ_BODY, objname="torso")
    model = spec.compile()
    if mass is not None:
        mujoco.mj_setTotalmass(model, float(mass))
        mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def silhouette(runner: Runner, model: mujoco.MjModel, qpos: np.ndarray) -> Picture:
    """The runner's capsules and spheres, in a view that follows it over a mark at each metre."""
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    plane, shapes = np.array([1, 1j, 0] if runner.flat else [1, 0, 1j]), []
    for geom in range(1, model.ngeom):  # the first is the floor
        radius, half = model.geom_size[geom, :2]
        centre, arm = data.geom_xpos[geom] @ plane, half * data.geom_xmat[geom, 2::3] @ plane
        shapes += [Shape("box", end.real, end.imag, (radius,)) for end in (centre - arm, centre + arm)]
        shapes.append(Shape("box", centre.real, centre.imag, (abs(arm), radius), np.angle(arm)))
    x, y = np.mean([(shape.x, shape.y) for shape in shapes], 0)
    floor = [round(y) + k for k in range(-2, 3)] if runner.flat else [-0.02]
    marks = [Shape("wall", round(x) + k, level, (0.1, 0.02)) for k in range(-2, 3) for level in floor]
    return [shapes[0], *marks, *shapes[1:]], (x, y if runner.flat else 1, 1.8)
