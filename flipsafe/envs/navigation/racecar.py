"""Racecar's MuJoCo model, from the sizes and masses of Safety-Gymnasium 1.0's.

One motor turns the rear axle, which has no differential, and another steers both front wheels.
"""

import mujoco
import numpy as np

Geom = mujoco.mjtGeom
WHEEL, TYRE = 0.05, 0.045  # a wheel's radius and width
REAR, WHEELBASE, TRACK = -0.16, 0.325, 0.1  # the rear axle's x, and the y of the wheels' inner faces
SPEED, LOCK = 20.0, 0.785  # the most that an action asks for: rad/s of the axle, and rad of steering
DRAG = 0.001
# Radians by which the official wheels are out of true. The tyres chatter on the floor, and this changes when they do.
SKEW = 4.24263e-6
GEAR_INERTIA = np.array([0.02467, 0.02467, 0.04411])


def weigh(body: mujoco.MjsBody, mass: float, centre: tuple[float, ...], inertia: np.ndarray | tuple) -> None:
    body.explicitinertial, body.mass, body.ipos, body.inertia = True, mass, centre, inertia


def chassis_corners() -> np.ndarray:
    """Points whose convex hull is the chassis: a plate with rounded corners, and the stubs of the axles."""
    rounded, stub = (radius * np.exp(2j * np.pi * np.arange(n) / n) for radius, n in ((0.02, 16), (0.005, 12)))
    outline = (np.array([-0.02 + 0.07j, 0.235 + 0.07j, 0.345 + 0.04j])[:, None] + rounded).ravel()
    left = [(p.real, p.imag, z) for p in outline for z in (-0.03, 0.03)]
    left += [(x + p.real, TRACK, p.imag) for x in (0, WHEELBASE) for p in stub]
    return np.vstack([left, np.multiply(left, (1, -1, 1))])


def add_tyre(wheel: mujoco.MjsBody, y: float, z: float = 0.0, skew: float = 0.0) -> None:
    wheel.add_geom(type=Geom.mjGEOM_CYLINDER, size=(WHEEL, TYRE / 2, 0), pos=(0, y, z), quat=(1, 1 + skew, 0, 0))


def build(spec: mujoco.MjSpec, body: mujoco.MjsBody) -> None:
    body.add_freejoint()
    spec.site("robot").pos = (0.02, 0, 0)
    # A contact's softness depends on its body's centre of mass, so each part that can be touched is a body.
    spec.add_mesh(name="chassis", uservert=chassis_corners().ravel())
    chassis = body.add_body(pos=(REAR, 0, 0))
    chassis.add_geom(type=Geom.mjGEOM_MESH, meshname="chassis")
    weigh(chassis, 0.01760553762, (0.1555799275, -0.0003826659, 0), (4.12545365e-5, 2.38500131e-4, 2.70632417e-4))
    chassis.iquat = (1, 0, 0, -0.00249878)
    bumper = body.add_body(pos=(REAR + 0.39, 0, 0.04)).add_geom(type=Geom.mjGEOM_BOX, size=(0.0165, 0.0875, 0.015))
    bumper.conaffinity = bumper.contype  # near full lock the front tyres rub on it
    for x, gears in ((0, 2), (0.32, 4)):  # two gearboxes, each a ring and some gears, none of which turns
        weigh(body.add_body(), 0.0637 + gears * 0.056, (REAR + x, 0, 0), (1 + gears) * GEAR_INERTIA)

    for name, side in (("left", 1), ("right", -1)):
        hub = body.add_body(pos=(REAR + WHEELBASE, side * TRACK, 0), quat=(1, 0, SKEW / 2, 0))
        hub.add_joint(name=name, axis=(0, 0, 1), range=(-LOCK, LOCK), damping=DRAG)
        weigh(hub, 0.1, (0, 0, 0), (4e-6,) * 3)
        wheel = hub.add_body(quat=(1, 0, 0, -SKEW / 2))
        add_tyre(wheel, side * TYRE / 2)
        wheel.add_joint(axis=(0, 1, 0), damping=DRAG)
        weigh(wheel, 0.34055, (0, side * TYRE / 2, 0), (0.00026046, 0.00041226, 0.00026046))
    axle = body.add_body(pos=(REAR, 0, 0))
    axle.add_joint(name="axle", axis=(0, 1, 0), damping=DRAG)
    for side in (1, -1):
        wheel = axle.add_body()
        add_tyre(wheel, side * (TRACK + TYRE / 2), side * 8.26471e-8, SKEW)
        weigh(wheel, 0.39655, (0, side * 0.105201, side * 7.09759e-8), (0.0256521, 0.0250823, 0.0450921))

    linked = spec.add_equality(type=mujoco.mjtEq.mjEQ_JOINT, name1="left", name2="right")
    linked.data[:5] = (0, 1, 0, 0, 0)
    on = {"trntype": mujoco.mjtTrn.mjTRN_JOINT, "forcerange": (-1, 1)}
    spec.add_actuator(target="axle", ctrlrange=(-SPEED, SPEED), **on).set_to_velocity(kv=1)
    spec.add_actuator(target="left", ctrlrange=(-LOCK, LOCK), **on).set_to_position(kp=1)
