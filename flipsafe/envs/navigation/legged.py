"""The MuJoCo models of Ant and Doggo, from the sizes, masses and motors of Safety-Gymnasium 1.0's."""

import mujoco
import numpy as np

Geom, Sensor, Object = mujoco.mjtGeom, mujoco.mjtSensor, mujoco.mjtObj
ORIGIN, UP = np.zeros(3), np.array([0.0, 0.0, 1.0])
CORNERS = ((1, 1), (-1, 1), (-1, -1), (1, -1))  # the signs of each leg's x and y, in the order of actions


def add_limb(body: mujoco.MjsBody, radius: float, start: np.ndarray, end: np.ndarray, **more: object) -> None:
    body.add_geom(**{"type": Geom.mjGEOM_CAPSULE, **more}, size=(radius, 0, 0), fromto=(*start, *end))


def add_motors(spec: mujoco.MjSpec, joints: list[str], gear: float) -> None:
    for joint in joints:
        spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT, ctrlrange=(-1, 1)).gear[0] = gear


def add_sensors(spec: mujoco.MjSpec, kind: mujoco.mjtSensor, on: mujoco.mjtObj, names: list[str]) -> None:
    for name in names:
        spec.add_sensor(type=kind, objtype=on, objname=name)


def build_ant(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    """A ball with four legs on its diagonals. Each hip swings sideways, and each ankle up and down."""
    spec.default.joint.armature = 1
    spec.site("robot").pos = (0, 0, -0.02)
    body.add_freejoint()
    body.add_geom(size=(0.0625, 0, 0))
    joints = []
    for leg, (x, y) in enumerate(CORNERS):
        out = np.array([0.05 * x, 0.05 * y, 0])
        stub = body.add_body()
        thigh = stub.add_body(pos=out)
        shin = thigh.add_body(pos=out)
        for part, length in ((stub, 1), (thigh, 1), (shin, 2)):
            add_limb(part, 0.02, ORIGIN, length * out)
        thigh.add_joint(name=f"hip {leg}", axis=UP, range=(-0.7, 0.7), damping=1)
        shin.add_joint(name=f"ankle {leg}", axis=(-x * y, 1, 0), range=sorted((0.52 * x, 1.74 * x)), damping=1)
        joints += [f"hip {leg}", f"ankle {leg}"]
    add_motors(spec, joints, 150)
    add_sensors(spec, Sensor.mjSENS_JOINTVEL, Object.mjOBJ_JOINT, joints)
    add_sensors(spec, Sensor.mjSENS_FRAMEPOS, Object.mjOBJ_SITE, ["robot"])
    add_sensors(spec, Sensor.mjSENS_FRAMEANGVEL, Object.mjOBJ_SITE, ["robot"])
    add_sensors(spec, Sensor.mjSENS_JOINTPOS, Object.mjOBJ_JOINT, joints)


def build_doggo(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    """Two halves that twist at the waist, with two legs each. A hip swings and lifts, and a knee bends."""

    def add_hinge(part: mujoco.MjsBody, name: str, axis: tuple, limits: tuple[float, float], rest: float = 0) -> None:
        part.add_joint(name=name, axis=axis, range=limits, springref=rest, stiffness=1e-4, armature=5e-5)

    def add_half(half: mujoco.MjsBody, x: int, legs: tuple[int, int]) -> None:
        start, end = sorted((0, 0.1 * x))
        add_limb(half, 0.0375, np.array([start, 0, 0]), np.array([end, 0, 0]), type=Geom.mjGEOM_CYLINDER, density=2)
        for leg in legs:
            y = CORNERS[leg][1]
            hip, knee = np.array([0.1 * x, 0.05 * y, 0]), np.array([0.049, 0.0283 * y, -0.025])
            foot = np.array([-0.0588, -0.0339 * y, -0.05])
            stub = half.add_body()
            thigh = stub.add_body(pos=hip)
            shin = thigh.add_body(pos=knee)
            for part, ends in ((stub, (hip * (0.5, 0, 0), hip)), (thigh, (ORIGIN, knee)), (shin, (ORIGIN, foot))):
                add_limb(part, 0.016, *ends, density=20)
            add_hinge(thigh, f"swing {leg}", (0, 0, y), (-0.174533, 0.523599))
            limits, rest = ((-1.308998, 0.2618), -0.174533) if x > 0 else ((0, 2.356196), 0)
            add_hinge(thigh, f"lift {leg}", (0, 1, 0), limits, rest)
            add_hinge(shin, f"bend {leg}", (-0.5 * y, 0.866, 0), (-1.308998, 0), -0.349066)
            for name, place in (("knee", ORIGIN), ("foot", foot)):
                shin.add_site(name=f"{name} {leg}", pos=place, size=(0.018, 0, 0))

    body.add_freejoint()
    add_half(body, 1, (0, 3))
    rear = body.add_body()
    add_hinge(rear, "waist", (1, 0, 0), (-0.523599, 0.523599))
    add_half(rear, -1, (1, 2))
    joints = [f"{name} {leg}" for name in ("swing", "lift", "bend") for leg in range(4)]
    add_motors(spec, joints, 0.00625)
    pads = [f"{name} {leg}" for name in ("knee", "foot") for leg in range(4)]
    add_sensors(spec, Sensor.mjSENS_TOUCH, Object.mjOBJ_SITE, pads)
    add_sensors(spec, Sensor.mjSENS_JOINTVEL, Object.mjOBJ_JOINT, joints)
    add_sensors(spec, Sensor.mjSENS_JOINTPOS, Object.mjOBJ_JOINT, joints)
