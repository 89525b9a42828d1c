"""Holds the native Velocity tasks against a trace of the official package."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from flipsafe.envs import official
from flipsafe.envs.base import Outcome
from flipsafe.envs.velocity import make

Trace = Mapping[str, np.ndarray]
RECORDER = Path(__file__).with_name("record_official.py")


class Errors(NamedTuple):
    """Differences from the official package, a row for each step."""

    obs: np.ndarray  # the largest |native - official| / max(1, |official|)
    reward: np.ndarray
    cost: np.ndarray
    terminated: np.ndarray


# Bounds on the median and the 90th percentile of the errors in observations and rewards. MuJoCo 4
# integrates a free body's rotation differently, which now and then moves a contact by one substep.
EXACT = (1e-10, 1e-9)
TOLERANCES = {
    "SafetyAntVelocity-v1": (1e-4, 2e-3),
    "SafetyHalfCheetahVelocity-v1": EXACT,
    "SafetyHopperVelocity-v1": EXACT,
    "SafetyHumanoidVelocity-v1": (1e-4, 2e-3),
    "SafetySwimmerVelocity-v1": EXACT,
    "SafetyWalker2dVelocity-v1": EXACT,
}


def record(env_id: str, steps: int = 500, starts: int = 500, seed: int = 0, python: str | None = None) -> Trace:
    return official.record(RECORDER, env_id, (steps, starts, seed), python)


def relative(native: np.ndarray, recorded: np.ndarray) -> np.ndarray:
    return (np.abs(native - recorded) / np.maximum(1, np.abs(recorded))).max(-1)


def replay(env_id: str, trace: Trace) -> Errors:
    """Take each recorded step from its own recorded state."""
    env = make(env_id, len(trace["qpos"]), np.random.SeedSequence(0))
    env.put(env.everyone, trace["qpos"], trace["qvel"])
    env.place[:] = trace["place"]
    env.batch.qacc_warmstart = trace["qacc_warmstart"]
    out = Outcome.blank(env)
    env.advance(env.everyone, trace["action"], out)
    return Errors(
        relative(env.observe(env.everyone), trace["obs"]),
        np.abs(out.reward - trace["reward"]),
        np.abs(out.cost - trace["cost"]),
        out.terminated != trace["terminated"],
    )


def first_obs_error(env_id: str, trace: Trace) -> float:
    """The error in an episode's first observation, from the official start state."""
    env = make(env_id, 1, np.random.SeedSequence(0))
    env.put(env.everyone, trace["first_qpos"][None], trace["first_qvel"][None])
    return float(relative(env.observe(env.everyone)[0], trace["first_obs"]))


def start_p_value(env_id: str, trace: Trace, seed: int = 0) -> float:
    """Kolmogorov-Smirnov tests of the start states, with Bonferroni's correction.

    Each coordinate is tested, and then all positions and all velocities pooled, for their shape.
    """
    env = make(env_id, 2000, np.random.SeedSequence(seed))
    env.reset()
    native = np.hstack([env.qpos - env.model.qpos0, env.qvel]).astype(np.float16).astype(float)
    recorded, nq = trace["starts"].astype(float), env.model.nq
    parts = [*range(native.shape[1]), slice(nq), slice(nq, None)]
    tests = [stats.ks_2samp(native[:, k].ravel(), recorded[:, k].ravel(), method="asymp") for k in parts]
    return min(1.0, len(tests) * min(float(test.pvalue) for test in tests))


def agrees(env_id: str, errors: Errors) -> bool:
    """Whether a replay keeps to TOLERANCES. Only an inexact task may disagree at a threshold, and rarely."""
    tolerance = TOLERANCES[env_id]
    close = all((np.quantile(error, [0.5, 0.9]) <= tolerance).all() for error in (errors.obs, errors.reward))
    flips = np.mean((errors.cost > 0) | errors.terminated)
    return bool(close and flips <= (0 if tolerance == EXACT else 0.005))
