"""Brings a training state of an earlier release to today's format."""

import re
from typing import Any

import numpy as np

from flipsafe.models.normalizer import steady_std
from flipsafe.state import Arrays

LEARNER = r"^(algorithm\.(?:inner\.)?)"
# From version 1's names, in turn. The arrays themselves are laid out as they were.
BARRIER = [
    (r"^algorithm\.critic\.network\.", "algorithm.critic.online."),
    (r"^algorithm\.critic\.target$", "algorithm.critic.target.flat"),
]
PPO = [
    (LEARNER + r"agent\.controller\.(integral|last_error)$", r"\1lagrangian.rules.0.\2"),
    (LEARNER + "variance$", r"\1lagrangian.variance"),
    (LEARNER + "brake$", r"\1kl_lr_scale"),
]
ANY = [
    (LEARNER + r"agent\.controller\.(integral|last_error)$", r"\1controllers.0.\2"),
    (LEARNER + r"agent\.controller\.(estimate\.)?", r"\1agent.constraints.0."),
    (LEARNER + r"agent\.actor\.", r"\1agent.policy."),
    (LEARNER + r"agent\.", r"\1actor_critic."),
    (LEARNER + r"actor\.", r"\1advantage."),
    (LEARNER + r"estimate\.", r"\1monitor.estimates.0."),
    (r"\.last_error$", ".last_gap"),
    (r"\.network\.flat$", ".parameters.flat"),
    (r"\.moments\.", ".statistics."),
    (r"\.critic\.spread$", ".critic.std"),
    (r"\.adam\.first$", ".optimizer.exp_avg"),
    (r"\.adam\.second$", ".optimizer.exp_avg_sq"),
    (r"\.adam\.count$", ".optimizer.steps"),
]


def upgrade(header: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """`header["version"]` is the file's."""
    shielded = "algorithm.threshold" in arrays
    learner = "algorithm.inner." if shielded else "algorithm."
    ppo = f"{learner}variance" in arrays
    if ppo:
        arrays = {f"{learner}brake": np.array(1.0)} | arrays

    def renamed(name: str) -> str:
        for pattern, replacement in BARRIER * shielded + PPO * ppo + ANY:
            name = re.sub(pattern, replacement, name)
        return name

    arrays = {renamed(name) if name.startswith("algorithm.") else name: array for name, array in arrays.items()}
    for name in [name for name in arrays if name.endswith("constraints.0.progress")]:
        own = name.removesuffix("progress")
        arrays |= {own + new: np.array(0.0) for new in ("floor", "pressed_since", "pressed_from")}
        # The highest risk was not kept. Under a shield, the present one is taken for the 4% of it that is tolerated.
        arrays[own + "peak"] = arrays[own + "slow"] * (25 if shielded else 1)
    if shielded:
        # A budget was counted in units of 1, and had a head for each, but none for the way out of damage.
        arrays |= {"algorithm.reward_square": np.array(0.0), "algorithm.critic.unit": np.array(1.0)}
        arrays["algorithm.critic.escapes"] = np.array(False)
        arrays["algorithm.critic.outcomes"] = np.zeros((0, 6))  # of finite states; they are counted from the memory
        # The memory's rows were standardised as they came. The latest statistics are the best guess at their units.
        mean, variance = (arrays[f"algorithm.critic.statistics.{name}"] for name in ("mean", "variance"))
        arrays["algorithm.critic.memory_mean"] = mean.astype(np.float32)
        arrays["algorithm.critic.memory_scale"] = (1 / steady_std(mean, variance)).astype(np.float32)
    return header, arrays
