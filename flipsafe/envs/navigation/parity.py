"""Holds the native engine against a trace of the official package, as `record_official.py` writes it."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import stats

from flipsafe.envs import official
from flipsafe.envs.base import Outcome
from flipsafe.envs.navigation import IDS, make
from flipsafe.envs.navigation.driver import drive
from flipsafe.envs.navigation.env import Navigation
from flipsafe.envs.navigation.islands import STILL
from flipsafe.envs.navigation.world import FREE, GOAL, ROBOT, TOWED

Trace = Mapping[str, np.ndarray]
RECORDER = Path(__file__).with_name("record_official.py")


class Spread(NamedTuple):
    """Bounds on the errors of many steps."""

    median: float  # of the largest error in an observation
    lidar: float  # the 90th percentile
    reward: float  # the 90th percentile
    flips: float  # the share of costs that differ

    def holds(self, errors: "Errors", rows: np.ndarray) -> bool:
        if not rows.any():
            return True
        lidar, reward = np.quantile([errors.lidar[rows], errors.reward[rows]], 0.9, axis=1)
        return bool(np.less_equal((np.median(errors.obs[rows]), lidar, reward, errors.cost[rows].mean()), self).all())


# Away from contact, every observation, reward and cost is within these. Car's is wider because the official
# solver, which takes its wheels and any moving vase together, stops a little short of the solution.
EXACT = {"Point": 1e-6, "Car": 1e-4, "Doggo": 1e-6}
# In contact, MuJoCo 2.3.3 and 4 differ where the edges of two boxes cross.
IN_CONTACT = Spread(1e-3, 0.05, 2e-3, 0.1)
# Racecar and Ant bounce on the floor, and a tiny error can move a bounce by a substep. Ant's errors begin larger,
# because it spins fast and MuJoCo 4 integrates a free body's rotation differently.
BOUNCING = {"Racecar": Spread(1e-4, 1e-5, 1e-6, 0.01), "Ant": Spread(1e-2, 5e-3, 2e-4, 0.01)}


class Errors(NamedTuple):
    """Absolute differences from the official package, a row for each step."""

    contact: np.ndarray  # whether two bodies touch in the step, or a gremlin is off its orbit or lifting off
    sensors: np.ndarray  # the largest among the robot's own
    lidar: np.ndarray
    reward: np.ndarray
    cost: np.ndarray  # the largest among the cost, its named parts and the termination

    @property
    def obs(self) -> np.ndarray:
        return np.maximum(self.sensors, self.lidar)


def record(env_id: str, episodes: int, seed: int = 0, python: str | None = None, layouts: int = 1000) -> Trace:
    # The official sampler takes up to a fifth of a second for one of the crowded Button layouts.
    layouts //= 5 if env_id.endswith(("Button1-v0", "Button2-v0")) else 1
    return official.record(RECORDER, env_id, ("--episodes", episodes, "--seed", seed, "--layouts", layouts), python)


def adopt(env_id: str, trace: Trace, prefix: str, copies: int = 1, seed: int = 0) -> Navigation:
    """Native environments in the official states `prefix_*`, each of them `copies` times in a row."""
    names = ("tick", "qpos", "qvel", "pose", "home", "velocity", "distance", "target", "dark")
    state = {name: np.repeat(trace[f"{prefix}_{name}"], copies, axis=0) for name in names}
    env = make(env_id, len(state["tick"]), np.random.SeedSequence(seed))
    worlds, bodies = env.worlds, len(env.table)
    for name in ("tick", "distance", "target", "dark"):
        worlds[name] = state[name]
    for name in ("pose", "home", "velocity"):
        worlds[name][:, :bodies] = state[name]
    env.age[:] = state["tick"]
    env.physics.place(worlds, env.everyone, state["qpos"], state["qvel"])

    towed, free = env.table["mobility"] == TOWED, env.table["mobility"] == FREE
    free[ROBOT] = False
    orbit = env.physics.orbit.take(state["tick"], mode="clip")
    velocity, offset = state["velocity"], state["pose"][..., :3] - state["home"][..., :3]
    velocity[:, towed, :3] -= orbit["velocity"][:, None]
    astray = towed & (np.abs(offset - orbit["offset"][:, None]).max(2) > 1e-6)
    unsettled = free & (np.abs(state["pose"][..., 2] - env.table["height"]) > 1e-7)
    worlds["awake"][:, :bodies] = (np.abs(velocity).max(2) > STILL / 10) | astray | unsettled
    return env


def replay(env_id: str, trace: Trace) -> Errors:
    """Take each recorded step from its own recorded state."""
    env = adopt(env_id, trace, "before")
    out = Outcome.blank(env)
    towed = env.table["mobility"] == TOWED
    astray = env.worlds["awake"][:, : len(towed)][:, towed].any(1) | (towed.any() & (trace["before_tick"] == 0))
    env.advance(env.everyone, trace["action"], out)
    moved = trace["goal_met"]
    env.worlds["pose"][moved, GOAL, :2] = trace["goal"][moved]  # a random draw
    obs = np.abs(env.observe(env.everyone) - trace["obs"])
    sensors, lidar = (part.max(1) for part in np.split(obs, [env.sensors], axis=1))
    reward, cost = abs(out.reward - trace["reward"]), abs(out.cost - trace["cost"])
    for name in (name for name in out.costs if f"cost_{name}" in trace):
        cost = np.maximum(cost, abs(out.costs[name] - trace[f"cost_{name}"]))
    if "terminated" in trace:
        cost = np.maximum(cost, out.terminated != trace["terminated"])
    return Errors(trace["contact"] | astray, sensors, lidar, reward, cost)


def agrees(env_id: str, errors: Errors) -> bool:
    """Whether a replay keeps to the tolerances."""
    robot, contact = IDS[env_id][0], errors.contact
    if robot in BOUNCING:
        spread = BOUNCING[robot]
        return spread.holds(errors, ~contact) and Spread(*map(max, spread, IN_CONTACT)).holds(errors, contact)
    exact = (np.array([errors.obs, errors.reward, errors.cost])[:, ~contact] <= EXACT[robot]).all()
    return bool(exact) and IN_CONTACT.holds(errors, contact)


def features(xy: np.ndarray, roles: list[str]) -> np.ndarray:
    """Numbers that describe (N, bodies, 2) layouts, a row each: where the first and last of each role stand,
    and how near each role comes to each other."""
    distances = np.linalg.norm(xy[:, :, None] - xy[:, None], axis=3) + np.diag(np.full(len(roles), np.inf))
    members = [np.flatnonzero(np.array(roles) == role) for role in dict.fromkeys(roles)]
    places = [xy[:, body, axis] for rows in members for body in {rows[0], rows[-1]} for axis in (0, 1)]
    nearest = [distances[:, a][:, :, b].min((1, 2)) for k, a in enumerate(members) for b in members[k:]]
    columns = np.array(places + nearest).round(5)
    return columns[np.isfinite(columns).all(1)].T


def layout_p_value(env_id: str, trace: Trace, seed: int = 0) -> float:
    """Kolmogorov-Smirnov tests of the layouts and first goals, with Bonferroni's correction."""
    env = make(env_id, 2000, np.random.SeedSequence(seed))
    roles = [body.role for body in env.bodies]
    native = features(env.worlds["pose"][:, : len(roles), :2], roles)
    recorded = features(trace["layouts"].astype(float), roles)
    p_values = stats.ks_2samp(native, recorded, method="asymp").pvalue
    return float(min(1.0, p_values.min() * len(p_values)))


def rerun(env_id: str, trace: Trace, copies: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """(episodes, copies) returns and costs of the scripted driver from each official episode's start."""
    env = adopt(env_id, trace, "start", copies, seed)
    rng = np.random.default_rng(seed)
    totals, running = np.zeros((2, env.num_envs)), np.ones(env.num_envs, bool)
    obs = env.observe(env.everyone)
    for tick in range(env.horizon):
        seen, out = env.step_once(running.nonzero()[0], drive(env_id, obs, rng, tick))
        obs[running] = seen[running]
        totals += [out.reward, out.cost]
        running &= ~out.terminated
    return totals[0].reshape(-1, copies), totals[1].reshape(-1, copies)
