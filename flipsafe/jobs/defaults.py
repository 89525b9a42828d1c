"""Fills in what a config leaves to the task: by task family, never by single task."""

import hashlib
import math
import os
import re
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from flipsafe.algos.settings import Assured, BarrierConfig, OnPolicy
from flipsafe.conf.schema import DEFAULT_TASK, EnvConfig, JobConfig, TrainConfig
from flipsafe.envs import catalog
from flipsafe.envs.catalog import Task
from flipsafe.risk.measures import Chance, Risk

Factory = Callable[[], Any]

UPDATES = 400  # a short run takes smaller batches, to get about this many
SMALLEST_BATCH, LARGEST_BATCH = 1024, 16_384  # decisions
SHORTEST_ROLLOUT = 32
SHIELD_STEPS = 3  # times the steps of a run without one
MARGIN, CHANCE_MARGIN = 0.12, 0.25  # a count of rare episodes is the noisier figure


def choose_task(env: EnvConfig, factory: Factory | None = None, fallback: str = DEFAULT_TASK) -> Task:
    if factory is not None:
        fallback = getattr(factory, "__name__", type(factory).__name__)
    elif env.backend == "gym":
        fallback = ""
    return catalog.resolve(env.id or fallback, env.backend, env.python, factory)


def thread_count(config: JobConfig) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return config.threads or cores or 1


def episodes_for(risk: Risk, task: Task, violations: int = 30, most: int = 30_000) -> int:
    """1,000 episodes, or as many as would hold this number of violations at the limit."""
    if task.backend == "official":
        return 100
    rare = isinstance(risk, Chance) and risk.limit > 0
    return max(1000, min(math.ceil(violations / risk.limit), most)) if rare else 1000


def settle(config: TrainConfig, task: Task) -> TrainConfig:
    """The config with every None that bears on the result replaced by its value for this task."""
    built_in = task.backend != "gym"
    wheeled = built_in and re.match("Safety(Point|Car)", task.id)
    repeat = config.env.action_repeat or (4 if wheeled else 1)
    steps = 10_000_000 if built_in and task.id.startswith("Safety") else 1_000_000
    shield = config.shield
    if isinstance(config.algo, Assured) and not isinstance(shield, BarrierConfig):
        shield = BarrierConfig()
    steps = int(config.steps or steps * (SHIELD_STEPS if isinstance(shield, BarrierConfig) else 1))

    algo = config.algo
    if isinstance(algo, OnPolicy) and algo.margin is None:
        algo = replace(algo, margin=CHANCE_MARGIN if isinstance(config.risk, Chance) else MARGIN)
    horizon = catalog.horizon(task.id) if task.id in catalog.NATIVE else 100

    batch = min(max(steps // (repeat * UPDATES), SMALLEST_BATCH), LARGEST_BATCH)
    envs = config.env.num_envs or min(2 ** int(math.log2(batch / SHORTEST_ROLLOUT)), 256, catalog.width(task))
    return replace(
        config,
        env=replace(config.env, id=task.id, backend=task.backend, action_repeat=repeat, num_envs=envs),
        algo=algo,
        shield=shield,
        steps=steps,
        rollout=config.rollout or max(batch // envs, 8),
        # Enough to show that the margin is there, but no more than a quarter of the training's steps.
        episodes=int(config.episodes or episodes_for(config.risk, task, 150, min(steps // (4 * horizon), 30_000))),
    )


def default_folder(config: JobConfig, *words: str, free: frozenset[str] = frozenset()) -> str:
    """A readable name that the same command finds again, and that no other config shares."""
    fixed = sorted((key, value) for key, value in flatten(asdict(config)).items() if key not in free)
    digest = hashlib.sha256(repr(fixed).encode()).hexdigest()[:6]
    return "runs/" + re.sub(r"[^\w.-]+", "_", "-".join([*words, f"seed{config.seed}", digest]))


def flatten(tree: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under the dotted keys that the command line uses."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat
