"""A planar runner's constants, read from its MuJoCo model. A point (x, z) of its plane is the number x + iz."""

from itertools import combinations

import mujoco
import numpy as np

# A constraint's give: the ends and the width of its impedance curve, then its spring and its damper.
GIVE = [(name, "f8") for name in ("low", "high", "width", "spring", "damper")]
LINK = np.dtype(
    [
        ("parent", "i8"),
        ("pivot", "c16"),  # from the parent's pivot, in the rest pose, like all offsets here
        ("centre", "c16"),  # of mass, from its own pivot
        ("sign", "f8"),  # +1 if its joint turns it from x towards z
        *[(name, "f8") for name in ("mass", "inertia", "rest", "stiffness", "damping", "armature", "gear")],
        ("motor", "i8"),
        ("range", "f8", 2),
        ("softness", "f8"),  # of the limit: its regulariser at an impedance of 1/2
        *GIVE,
    ]
)
CAPSULE = np.dtype(
    [
        ("link", "i8"),
        ("centre", "c16"),
        ("axis", "c16"),
        *[(name, "f8") for name in ("half", "radius", "margin", "friction", "softness")],
        ("meets", "i8"),  # a bit for each later capsule that it can collide with
        *GIVE,
    ]
)


def flat(vectors: np.ndarray) -> np.ndarray:
    return vectors[..., 0] + 1j * vectors[..., 2]


def links(model: mujoco.MjModel) -> np.ndarray:
    """A row for each body. Two slides carry the first, and each has one hinge."""
    data, table = mujoco.MjData(model), np.zeros(model.nbody - 1, LINK)
    mujoco.mj_forward(model, data)
    pivots = flat(data.xanchor[2:])
    table["parent"] = model.body_parentid[1:] - 1
    table["pivot"] = pivots - np.r_[1j * model.qpos0[1], pivots][table["parent"] + 1]
    table["centre"], table["sign"] = flat(data.xipos[1:]) - pivots, -data.xaxis[2:, 1]
    table["mass"] = model.body_mass[1:]
    table["inertia"] = (data.ximat[1:, 3:6] ** 2 * model.body_inertia[1:]).sum(1)
    table["rest"], table["stiffness"] = model.qpos0[2:], model.jnt_stiffness[2:]
    table["damping"], table["armature"] = model.dof_damping[2:], model.dof_armature[2:]
    driven = model.actuator_trnid[:, 0] - 2
    table["motor"][driven], table["gear"][driven] = np.arange(model.nu), model.actuator_gear[:, 0]
    table["range"] = np.where(model.jnt_limited[2:, None], model.jnt_range[2:], [-np.inf, np.inf])
    table["softness"] = model.dof_invweight0[2:]
    for link, solimp, solref in zip(table, model.jnt_solimp[2:], model.jnt_solref[2:], strict=True):
        set_give(link, solimp, solref)
    return table


def capsules(model: mujoco.MjModel) -> np.ndarray:
    """A row for each geom but the floor, with the contact that MuJoCo makes when it is sunk into the floor."""
    data, table = mujoco.MjData(model), np.zeros(model.ngeom - 1, CAPSULE)
    data.qpos[1] -= 5
    mujoco.mj_forward(model, data)
    bodies = model.geom_bodyid[1:]
    table["link"] = bodies - 1
    table["centre"] = flat(data.geom_xpos[1:] - data.xanchor[bodies + 1])
    table["axis"] = flat(data.geom_xmat[1:].reshape(-1, 3, 3)[:, :, 2])
    table["radius"], table["half"] = model.geom_size[1:, :2].T
    for contact in data.contact:
        capsule, friction = table[contact.geom[1] - 1], contact.friction[0]
        capsule["margin"], capsule["friction"] = contact.includemargin, friction
        capsule["softness"] = 2 * friction**2 * (1 + friction**2) * model.body_invweight0[capsule["link"] + 1, 0]
        set_give(capsule, contact.solimp, contact.solref)
    kind, affinity = model.geom_contype[1:], model.geom_conaffinity[1:]
    for a, b in combinations(range(len(table)), 2):
        joined = bodies[a] in (bodies[b], model.body_parentid[bodies[b]])
        if not joined and (kind[a] & affinity[b] or kind[b] & affinity[a]):
            table["meets"][a] |= 1 << b
    return table


def set_give(row: np.void, solimp: np.ndarray, solref: np.ndarray) -> None:
    row["low"], row["high"], row["width"] = max(solimp[0], mujoco.mjMINIMP), solimp[1], solimp[2]
    row["spring"], row["damper"] = (solimp[1] * solref[0] * solref[1]) ** -2, 2 / (solimp[1] * solref[0])
