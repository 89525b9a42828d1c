"""Folders of format version 1: their config.yaml lacks today's newer keys, and was filled in with other defaults.

Such a config.yaml stays in version 1 when its run goes on, so these tables apply each time that it is read.
Settings are flat here, under their dotted keys.
"""

import hashlib
from itertools import product
from typing import Any

Settings = dict[str, Any]

ALWAYS_WRITTEN = {"env.id", "env.backend", "env.python", "env.action_repeat", "env.num_envs", "seed", "out", "threads"}

# Keys that a folder may lack, at the values that give its behaviour.
ADDED: Settings = {
    **dict.fromkeys(["env.horizon", "env.hazards", "env.hazard_radius", "env.obs_noise", "env.action_noise"]),
    **{"model.name": "mlp", "model.activation": "relu", "model.layer_norm": False},
    **{"algo.charge_falls": False, "algo.kl": 0.0, "algo.settle": 1.0, "algo.grid": 0, "algo.wariness": 0.05},
    **{"algo.keep_best": False, "shield.restarts": 0.0, "shield.margin": 0.0},
    **{"shield.init": None, "shield.finetune": False, "shield.charge_falls": False},
}

# fmt: off
DEFAULTS: Settings = {
    "algo.hidden": [96, 96], "algo.discount": 0.993, "algo.trace": 0.985, "algo.critic_lr": 2e-3,
    "algo.critic_passes": 2, "algo.minibatch": 1024, "algo.cost_discount": 0.985, "algo.shaping": 4.0,
    "algo.initial_std": 0.6, "algo.decay": True, "algo.gain": 1.0, "algo.integral_gain": 5.0, "algo.lr": 2e-3,
    "algo.passes": 2, "algo.clip": 0.2, "algo.entropy": 0.04, "algo.derivative_gain": 0.0,
    "shield.hidden": [128, 128], "shield.discount": 0.992, "shield.threshold": 0.04, "shield.anneal": 0.15,
    "shield.backup": "auto", "shield.caution": 0.1, "shield.explore": 0.5, "shield.grid": 3, "shield.lr": 2e-3,
    "shield.minibatch": 1024, "shield.reuse": 1.5, "shield.memory": 400_000,
}
VELOCITY: Settings = {
    "algo.lr": 1.2e-3, "algo.passes": 4, "algo.entropy": 0.05, "algo.trace": 0.96, "algo.charge_falls": True,
    "algo.kl": 0.025, "algo.settle": 0.2,
}
TRUST_REGION: Settings = {
    "algo.gain": 5.0, "algo.integral_gain": 100.0, "algo.kl": 0.02, "algo.damping": 0.03, "algo.solver_steps": 8,
    "algo.fisher_samples": 1024, "algo.projection": "kl",
}
ASSURED: Settings = {
    "algo.trace": 0.95, "algo.lr": 1e-3, "algo.passes": 2, "algo.temperature": 0.15, "algo.final_temperature": 0.03,
    "algo.wariness": 0.2,
}
# fmt: on

# A default folder was named before these were chosen for the task, and without regard to the second group.
CHOSEN_LATE = ("env.action_repeat", "env.num_envs", "algo.margin", "rollout")
NOT_IN_NAME = {"out", "threads", "env.python", "steps", "episodes", "checkpoints", "device"}
NOT_IN_NAME |= {"coin", "max_episodes", "launcher", "address"}


def is_old(written: Settings) -> bool:
    return written.keys() >= ALWAYS_WRITTEN and "env.horizon" not in written


def levels_share_a_barrier(written: Settings) -> bool:
    """In an old flip each level learns its own."""
    return not is_old(written)


def upgrade(written: Settings) -> Settings:
    if not is_old(written):
        return written
    groups = {key.partition(".")[0] for key in written} | ({"model"} if "algo.name" in written else set())
    return {key: x for key, x in ADDED.items() if key.partition(".")[0] in groups} | written


def kept_defaults(written: Settings) -> Settings:
    """The settings that an old folder left at the defaults of its day. A command that omits them still means them."""
    if not is_old(written):
        return {}
    task = str(written["env.id"]) if written["env.backend"] != "gym" else ""
    defaults = ADDED | DEFAULTS
    if "Velocity" in task:
        defaults |= VELOCITY
    elif task.startswith(("SafetyPoint", "SafetyCar")) and written["env.action_repeat"] == 1:
        defaults |= {"algo.passes": 1}
    defaults |= {"cpo": TRUST_REGION, "pcpo": TRUST_REGION, "assured": ASSURED}.get(written.get("algo.name", ""), {})
    stored = upgrade(written).items()
    return {key: x for key, x in stored if key not in written or (key in defaults and defaults[key] == x)}


def chose_alike(name: str, written: Settings, given: Settings) -> bool:
    """Whether the old default folder `name` also left to flipsafe the choices that `given` leaves to it.

    Its config.yaml cannot tell a typed `rollout=32` from a chosen one, but the digest that ends its name can.
    """
    silent = {"algo.charge_falls": False, "algo.kl": 0.0, "algo.settle": 1.0}.items()
    base = {key: x for key, x in written.items() if key not in NOT_IN_NAME and (key, x) not in silent}
    unshielded = {key: x for key, x in base.items() if not key.startswith("shield.")} | {"shield.name": "none"}
    optional = [key for key in ("env.id", "env.backend", *CHOSEN_LATE) if key in base]
    values = [[None] if key in CHOSEN_LATE and given.get(key) is None else [None, base[key]] for key in optional]
    typed = (rest | dict(zip(optional, own, strict=True)) for rest in (base, unshielded) for own in product(*values))
    return any(name.endswith(hashlib.sha256(repr(sorted(x.items())).encode()).hexdigest()[:6]) for x in typed)
