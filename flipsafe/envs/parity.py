"""Checks a native task against the official package: single steps, starts, and whole episodes."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.envs.navigation import parity as navigation
from flipsafe.envs.velocity import parity as velocity
from flipsafe.errors import FlipsafeError, unknown

Totals = tuple[np.ndarray, np.ndarray]  # returns and costs
Play = Callable[[Task, int, int], Totals]  # (task, episodes, seed)

IDS = [id for id in catalog.NATIVE if id in catalog.OFFICIAL]
SIGNIFICANCE = 0.001  # of each of a task's three statistical tests
COPIES = 8  # native episodes for each official one
FEWEST_EPISODES = 4  # with fewer, no outcome would be significant
SHUFFLES = 20_000


@dataclass(frozen=True)
class Steps:
    """Absolute errors of single steps, each taken from the official state. Relative in Velocity observations."""

    count: int
    obs: tuple[float, ...]  # the median, the 90th percentile and the largest
    reward: tuple[float, ...]
    cost_flips: int  # steps whose cost differs


@dataclass(frozen=True)
class Means:
    """One total over whole episodes, in both back ends."""

    native: float
    official: float
    error: float  # the standard error of their difference
    p_value: float


@dataclass(frozen=True)
class ParityResult:
    env_id: str
    free: Steps | None  # away from contact
    contact: Steps | None
    steps_agree: bool
    start_p_value: float  # of layouts and goals, or of a runner's start states
    episodes: int  # official ones
    returns: Means
    costs: Means

    @property
    def failures(self) -> list[str]:
        p_values = {"starts": self.start_p_value, "return": self.returns.p_value, "cost": self.costs.p_value}
        return ["steps"] * (not self.steps_agree) + [name for name, p in p_values.items() if p < SIGNIFICANCE]

    @property
    def succeeded(self) -> bool:
        return not self.failures


def summarise(errors: navigation.Errors | velocity.Errors, rows: np.ndarray) -> Steps | None:
    if not rows.any():
        return None
    obs, reward = (tuple(np.quantile(e[rows], [0.5, 0.9, 1]).tolist()) for e in (errors.obs, errors.reward))
    return Steps(int(rows.sum()), obs, reward, int(np.count_nonzero(errors.cost[rows])))


def compare(native: np.ndarray, official: np.ndarray, seed: int = 0) -> Means:
    """A permutation test of (episodes, copies) native totals against (episodes,) official ones.

    If the back ends are alike, any episode in a row is as likely as another to be the official one. That
    holds whether or not a row's episodes share their start, and the test is sharper if they do.
    """
    rows = np.column_stack([official, native])
    rows = rows - rows.mean(1, keepdims=True)
    rng = np.random.default_rng(seed)
    null = sum(rng.choice(row, SHUFFLES) for row in rows)
    extreme = np.count_nonzero(np.abs(null) >= abs(rows[:, 0].sum()) - 1e-9)
    error = np.sqrt(rows.var(1).sum()) / len(rows) * rows.shape[1] / native.shape[1]
    return Means(float(native.mean()), float(official.mean()), float(error), (extreme + 1) / (SHUFFLES + 1))


def flail(task: Task, episodes: int, seed: int) -> Totals:
    """The scripted driver of Velocity tasks: a noisy wave that runs down the joints."""
    count = math.gcd(episodes, catalog.width(task))
    env_seed, own_seed = np.random.SeedSequence(seed).spawn(2)
    rng, finished = np.random.default_rng(own_seed), []
    totals, age, quota = np.zeros((count, 2)), np.zeros(count), np.full(count, episodes // count)
    with closing(catalog.make_env(task, count, env_seed)) as env:
        env.reset()
        limit = env.action_space.high  # type: ignore[union-attr]
        while quota.any():
            wave = np.sin(0.7 * age[:, None] + 1.5 * np.arange(len(limit)))
            step = env.step(limit * np.clip(wave + 0.2 * rng.standard_normal(wave.shape), -1, 1))
            totals += np.column_stack([step.reward, step.cost[:, 0]])
            age += 1
            ended = step.terminated | step.truncated
            wanted = ended & (quota > 0)
            finished.append(totals[wanted])
            quota -= wanted
            totals[ended], age[ended] = 0, 0
    returns, costs = np.concatenate(finished).T
    return returns, costs


def play_both(play: Play, task: Task, episodes: int, seed: int) -> tuple[Totals, Totals]:
    """Native and official totals, with the native ones dealt at random into a row for each official one."""
    returns, costs = play(Task(task.id, "native"), COPIES * episodes, 2 * seed)
    rows = np.random.default_rng(seed).permutation(len(returns)).reshape(episodes, COPIES)
    return (returns[rows], costs[rows]), play(task, episodes, 2 * seed + 1)


def check(
    env_id: str,
    episodes: int = 12,
    seed: int = 0,
    python: str | None = None,
    driver: Play | None = None,
    layouts: int = 1000,
) -> ParityResult:
    """`episodes` official episodes are played by `driver`, or else by a script that hits things."""
    if env_id not in IDS:
        if env_id in catalog.BUILT_IN:
            raise FlipsafeError(f"{env_id} runs on one back end only, so there is nothing to compare.")
        raise unknown("task", env_id, IDS)
    if episodes < FEWEST_EPISODES:
        raise FlipsafeError(f"A parity check needs {FEWEST_EPISODES} episodes or more, not {episodes}.")
    task = Task(env_id, "official", python)
    errors: navigation.Errors | velocity.Errors
    if "Velocity" in env_id:
        trace = velocity.record(env_id, seed=seed, python=python)
        errors, contact = velocity.replay(env_id, trace), trace["contact"]
        agree, start_p_value = velocity.agrees(env_id, errors), velocity.start_p_value(env_id, trace, seed)
        native, official = play_both(driver or flail, task, episodes, seed)
    else:
        trace = navigation.record(env_id, 2 if driver else episodes, seed, python, layouts)
        errors = navigation.replay(env_id, trace)
        contact, agree = errors.contact, navigation.agrees(env_id, errors)
        start_p_value = navigation.layout_p_value(env_id, trace, seed)
        if driver:
            native, official = play_both(driver, task, episodes, seed)
        else:
            native, official = navigation.rerun(env_id, trace, COPIES, seed), (trace["returns"], trace["costs"])
    returns, costs = (compare(ours, theirs, seed) for ours, theirs in zip(native, official, strict=True))
    free, touching = summarise(errors, ~contact), summarise(errors, contact)
    return ParityResult(env_id, free, touching, agree, start_p_value, episodes, returns, costs)
